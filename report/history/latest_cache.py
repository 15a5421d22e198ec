"""Each cluster's newest tables, kept so that a later run can finish publishing them.

This is a cache: a copy that another release wrote and this one cannot read is simply absent.
"""

from collections.abc import Iterable, Iterator

import msgspec
from sqlalchemy import Connection, select

from report import zipping
from report.history.schema import latest
from report.history.sql import batches, upsert
from report.tables.snapshot import SnapshotReport
from report.tables.snapshot.pods import PodRow


def store_latest(connection: Connection, cluster_id: int, present: SnapshotReport) -> None:
    """Two zlib streams: the outline, then the pods. Whoever needs no pods unpacks only the first."""
    outline = msgspec.structs.asdict(present)
    del outline["pods"]
    payload = _packed([msgspec.json.encode(outline)]) + _packed(_pod_pieces(present))
    upsert(connection, latest, [{"cluster_id": cluster_id, "payload": payload}])


def load_latest(connection: Connection, cluster_id: int) -> SnapshotReport | None:
    first = zipping.decompressobj()
    try:
        text = first.decompress(_payload(connection, cluster_id))
        if first.unused_data:
            text = text.removesuffix(b"}") + zipping.decompress(first.unused_data)
        return msgspec.json.decode(text, type=SnapshotReport)
    except (zipping.ZipError, msgspec.DecodeError):
        return None


class _Outline(SnapshotReport, frozen=True, kw_only=True):
    pods: list[PodRow] = msgspec.field(default_factory=list, name="not stored under this name")


def load_latest_without_pods(connection: Connection, cluster_id: int) -> SnapshotReport | None:
    """Without the pods, which would double the job's memory if read back."""
    try:
        return msgspec.json.decode(
            zipping.decompressobj().decompress(_payload(connection, cluster_id)), type=_Outline
        )
    except (zipping.ZipError, msgspec.DecodeError):
        return None


def _payload(connection: Connection, cluster_id: int) -> bytes:
    return connection.scalar(select(latest.c.payload).where(latest.c.cluster_id == cluster_id)) or b""


def _packed(pieces: Iterable[bytes]) -> bytes:
    packer = zipping.compressobj(level=1)
    return b"".join([*map(packer.compress, pieces), packer.flush()])


def _pod_pieces(present: SnapshotReport) -> Iterator[bytes]:
    """What takes the place of the outline's closing brace. In one piece, it could take 100 MB."""
    yield b',"pods":['
    for number, batch in enumerate(batches(present.pods)):
        yield (b"," if number else b"") + msgspec.json.encode(batch)[1:-1]
    yield b"]}"
