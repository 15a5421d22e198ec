"""The command in a process of its own, to be killed or limited. It starts with its libraries loaded."""

import io
import json
import multiprocessing
import os
import resource
import sys
import tempfile
import time
from pathlib import Path

from report.cli import main
from tests.support.command import Result

_FORKS = multiprocessing.get_context("forkserver")
_FORKS.set_forkserver_preload(
    [
        *("report.cli.jobs", "report.pipeline.latest", "report.cluster.dumps", "report.history.db.s3"),
        *("alembic.command", "boto3", "psycopg", "pytest", "sqlalchemy.dialects.postgresql"),
    ]
)
_DEADLINE_SECONDS = 120


def forked(*arguments, kill_after=None, file_bytes=None, more_memory=None):
    """None if it was killed. `file_bytes` is the largest file that the system lets it write."""
    ours, theirs = _FORKS.Pipe(duplex=False)
    call = (list(map(str, arguments)), dict(os.environ), Path.cwd(), file_bytes, more_memory, theirs)
    process = _FORKS.Process(target=_run, args=call)
    process.start()
    theirs.close()
    try:
        ours.recv()
        if ours.poll(_DEADLINE_SECONDS if kill_after is None else kill_after):
            status, out, err, seconds = ours.recv()
            result = Result(status, out, [json.loads(line) for line in err.splitlines()])
            result.seconds = seconds
            return result
        assert kill_after is not None, "it did not end in time"
        return None
    finally:
        process.kill()
        process.join()
        ours.close()


def _run(arguments, environment, folder, file_bytes, more_memory, parent):
    os.environ.clear()
    os.environ.update(environment | {"TMPDIR": str(folder)})  # A killed run cannot tidy up.
    os.chdir(folder)
    tempfile.tempdir = None
    if file_bytes is not None:
        resource.setrlimit(resource.RLIMIT_FSIZE, (file_bytes, file_bytes))
    if more_memory is not None:
        most = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize() + more_memory
        resource.setrlimit(resource.RLIMIT_AS, (most, most))
    sys.stdout, sys.stderr = io.StringIO(), io.StringIO()
    parent.send("started")
    start = time.monotonic()
    try:
        status = main(arguments)
    except BaseException as error:
        status = f"a traceback: {error!r}"
    parent.send((status, sys.stdout.getvalue(), sys.stderr.getvalue(), time.monotonic() - start))
