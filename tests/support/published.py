"""Whether what was published is whole."""

import csv
import hashlib
import io
import json
from pathlib import PurePosixPath

from tests.support.command import files_under

_BY_ETAG = {}


def published(output, s3=None):
    """Every file by its path, without the drafts of a folder."""
    if not str(output).startswith("s3://"):
        return {name: content for name, content in files_under(output).items() if not name.endswith(".draft")}
    prefix = output.split("/", 3)[3] + "/"
    pages = s3.client.get_paginator("list_objects_v2").paginate(Bucket=s3.bucket, Prefix=prefix)
    tags = {found["Key"]: found["ETag"] for page in pages for found in page.get("Contents", ())}
    for key, tag in tags.items():
        if tag not in _BY_ETAG:
            _BY_ETAG[tag] = s3.client.get_object(Bucket=s3.bucket, Key=key)["Body"].read()
    return {key.removeprefix(prefix): _BY_ETAG[tag] for key, tag in tags.items()}


def half_written(files):
    return [name for name, content in files.items() if not _is_whole(name, content)]


def out_of_step(files):
    """Those that are not what their folder's report.json says, and folders that lack one."""
    wrong = []
    names = (name for name in files if "/" in name and "/replaced/" not in name)
    for folder in {PurePosixPath(name).parent for name in names if name != "withdrawn/index.json"}:
        manifest = json.loads(files.get(f"{folder}/report.json", b"{}"))
        wrong += [] if manifest else [f"{folder}/report.json"]
        for name, promised in manifest.get("files", {}).items():
            if hashlib.sha256(files.get(f"{folder}/{name}", b"")).hexdigest() != promised["sha256"]:
                wrong.append(f"{folder}/{name}")
    return wrong


def _is_whole(name, content):
    if name.endswith(".html"):
        return content.rstrip().endswith(b"</html>")
    if name.endswith(".csv"):
        widths = {len(row) for row in csv.reader(io.StringIO(content.decode(), newline=""))}
        return content.endswith(b"\r\n") and len(widths) == 1
    try:
        json.loads(content)
    except ValueError:
        return False
    return True
