"""Keep batches of changes as small objects beside a history in S3, so that a watch never moves the history itself."""

import io
from collections.abc import Sequence
from contextlib import AbstractContextManager
from urllib.parse import quote

from report.aws import aws_errors, s3_client
from report.errors import HistoryError
from report.history.db import S3Location
from report.history.db.s3_object import ConditionalObject

_PERMISSIONS = "s3:GetObject, s3:PutObject and s3:DeleteObject there, and s3:ListBucket on the bucket"


class S3BatchStore:
    """A `BatchStore` under `<key>.changes/`."""

    def __init__(self, history: S3Location) -> None:
        self._bucket, self._root = history.bucket, f"{history.key}.changes/"
        with self._errors("reach"):
            self._client = s3_client()

    def numbers(self, cluster: str) -> list[int]:
        prefix = self._prefix(cluster)
        with self._errors("list"):
            pages = self._client.get_paginator("list_objects_v2").paginate(Bucket=self._bucket, Prefix=prefix)
            names = [item["Key"].removeprefix(prefix) for page in pages for item in page.get("Contents", ())]
        return sorted(int(name) for name in names if name.isdecimal())

    def read(self, cluster: str, number: int) -> bytes | None:
        with self._errors("read"):
            content = self._object(cluster, number).open()
            return None if content is None else bytes(content.read())

    def create(self, cluster: str, number: int, payload: bytes) -> bool:
        with self._errors("store"):
            return self._object(cluster, number).put(io.BytesIO(payload))

    def delete(self, cluster: str, numbers: Sequence[int]) -> None:
        with self._errors("delete"):
            for number in numbers:
                self._client.delete_object(Bucket=self._bucket, Key=f"{self._prefix(cluster)}{number}")

    def _prefix(self, cluster: str) -> str:
        return f"{self._root}{quote(cluster, safe='')}/"

    def _object(self, cluster: str, number: int) -> ConditionalObject:
        return ConditionalObject(self._client, self._bucket, f"{self._prefix(cluster)}{number}")

    def _errors(self, verb: str) -> AbstractContextManager[None]:
        action = f"{verb} the watched changes in s3://{self._bucket}/{self._root}"
        return aws_errors(HistoryError, action, needs=_PERMISSIONS)
