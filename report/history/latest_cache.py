"""Keep each cluster's latest `SnapshotReport`, for fleet reports and for a later run to finish publishing.

The payload is one JSON object, cut in two and stored as two zlib streams, one after the other:

    {"cluster":"east", ... every field but the pods ...}
    ,"pods":[ ... ]}

The second part takes the place of the first one's closing brace. The pods of a large cluster are 100 MB of
JSON, so they are encoded a batch at a time, and a reader that needs no pods never decompresses them.

A payload that cannot be decoded counts as absent, and a fleet then reports its cluster as stale. So a new
field of any struct in the report needs a default, and a released field keeps its stored name.
"""

import zlib
from collections.abc import Iterable, Iterator, Sequence

import msgspec
from isal import isal_zlib
from sqlalchemy import Connection, select

from report.history.schema import latest
from report.history.sql import batches, upsert
from report.tables.snapshot import SnapshotReport
from report.tables.snapshot.pods import PodRow


def store_latest(connection: Connection, cluster_id: int, report: SnapshotReport) -> None:
    """Replace the cluster's latest snapshot report."""
    fields = msgspec.structs.fields(report)
    outline = {field.encode_name: getattr(report, field.name) for field in fields if field.name != "pods"}
    payload = _compress([msgspec.json.encode(outline)]) + _compress(_encode_pods(report.pods))
    upsert(connection, latest, [{"cluster_id": cluster_id, "payload": payload}])


def load_latest(connection: Connection, cluster_id: int) -> SnapshotReport | None:
    """Return the cluster's latest snapshot report, or None if it has none that can be decoded."""
    return _load(connection, cluster_id, include_pods=True)


def load_latest_without_pods(connection: Connection, cluster_id: int) -> SnapshotReport | None:
    """Return the same report with an empty list of pods, which would double the job's memory."""
    return _load(connection, cluster_id, include_pods=False)


def _load(connection: Connection, cluster_id: int, *, include_pods: bool) -> SnapshotReport | None:
    payload = connection.scalar(select(latest.c.payload).where(latest.c.cluster_id == cluster_id))
    if payload is None:
        return None
    first_stream = zlib.decompressobj()
    try:
        text = first_stream.decompress(payload).removesuffix(b"}")
        text += zlib.decompress(first_stream.unused_data) if include_pods else b"".join(_encode_pods([]))
        return msgspec.json.decode(text, type=SnapshotReport)
    except (zlib.error, msgspec.DecodeError):
        return None


def _encode_pods(pods: Sequence[PodRow]) -> Iterator[bytes]:
    """Yield the second part of the payload in pieces."""
    yield b',"pods":['
    separator = b""
    for batch in batches(pods):
        yield separator + msgspec.json.encode(batch)[1:-1]  # Without the batch's own brackets.
        separator = b","
    yield b"]}"


def _compress(pieces: Iterable[bytes]) -> bytes:
    compressor = isal_zlib.compressobj(level=1)  # ISA-L writes zlib's format in a quarter of the time.
    return b"".join([*map(compressor.compress, pieces), compressor.flush()])
