"""Lambda's side of a function: the runtime API that awslambdaric calls, and a function URL."""

import base64
import json
import queue
import time
import uuid
from contextlib import contextmanager

from tests.servers.processes import running, wait_until
from tests.servers.serving import serving


class FunctionError(Exception):
    pass


class Function:
    def __init__(self, log):
        self.log, self.process = log, None
        self._events, self._answers = queue.Queue(), queue.Queue()

    def __call__(self, event):
        self._events.put(event)
        wait_until(lambda: not self._answers.empty() or self.process.poll() is not None, "the function")
        assert not self._answers.empty(), f"exit {self.process.returncode}: {self.log.read_text()}"
        outcome, answer = self._answers.get()
        if outcome == "error":
            raise FunctionError(f"{answer['errorType']}: {answer['errorMessage']}")
        return answer

    def answer(self, request, body):
        if request.command == "POST":
            self._answers.put((request.path.rpartition("/")[2], json.loads(body)))
            return 202, {}, b""
        event = self._events.get()
        headers = {
            "Content-Type": "application/json",
            "Lambda-Runtime-Trace-Id": "Root=1-00000000-000000000000000000000000",
            "Lambda-Runtime-Aws-Request-Id": uuid.uuid4(),
            "Lambda-Runtime-Deadline-Ms": int(time.time() + 280) * 1000,
            "Lambda-Runtime-Invoked-Function-Arn": "arn:aws:lambda:us-east-1:123456789012:function:census",
        }
        return 200, headers, json.dumps(event).encode()


@contextmanager
def running_function(python, task, handler, environment, *, log):
    """`task` is the unpacked zip. The process gets no variable but those given."""
    function = Function(log)
    with serving(function.answer) as url:
        own = {"AWS_LAMBDA_RUNTIME_API": url.removeprefix("http://"), "LAMBDA_TASK_ROOT": str(task)}
        command = [python, "-B", "-m", "awslambdaric", handler]
        with running(command, log=log, cwd=task, env=environment | own) as function.process:
            yield function


def function_url(function):
    """Serve `function(event)` as Lambda does, and yield the URL."""

    def answer(request, _body):
        event = {
            "version": "2.0",
            "rawPath": request.path.partition("?")[0],
            "headers": {name.lower(): value for name, value in request.headers.items()},
            "requestContext": {"http": {"method": request.command}},
        }
        reply = function(event)
        return reply["statusCode"], reply["headers"], base64.b64decode(reply["body"])

    return serving(answer)
