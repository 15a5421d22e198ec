"""Write an object in S3 on the condition that nobody else has written it meanwhile."""

from typing import IO, Any

from botocore.exceptions import ClientError

from report.aws import error_code
from report.errors import HistoryError

_REFUSED = "PreconditionFailed"
_CONFLICT = "ConditionalRequestConflict"  # Another write is under way.


class ConditionalObject:
    """One object, and the version of it that was last read or written. Without one, it is taken to be absent."""

    def __init__(self, client: Any, bucket: str, key: str) -> None:
        self.etag: str | None = None
        self._client = client
        self._address = {"Bucket": bucket, "Key": key}
        self._needs_bare_etag = False

    def open(self) -> Any:
        """Return the object's content as a stream, or None if it does not exist, and note its version."""
        try:
            response = self._client.get_object(**self._address)
        except ClientError as error:
            # Only a plain "no such key" means that it is absent: a 403 may hide years of history.
            if error_code(error) != "NoSuchKey":
                raise
            self.etag = None
            return None
        self.etag = response["ETag"]
        return response["Body"]

    def put(self, content: IO[bytes], **options: str) -> bool:
        """Upload `content`. Return False if another writer came first."""
        failure = self._try_put(content, options)
        if failure == _REFUSED and self.etag and self._is_unchanged():
            # Ceph and DigitalOcean Spaces refuse the right ETag if it is in quotes, as HTTP demands it. Other
            # stores might ignore one without quotes, so that form is sent only after such a refusal.
            self._needs_bare_etag = True
            failure = self._try_put(content, options)
            if failure == _REFUSED and self._is_unchanged():
                raise self.refusal_error()
        return failure is None

    def refusal_error(self) -> HistoryError:
        """Return the error for a store that refuses a write whose condition is met."""
        return HistoryError(
            f"The store behind s3://{self._address['Bucket']} refuses conditional writes although nobody else has "
            "written, so a history cannot be kept there. Keep it on a volume or in PostgreSQL."
        )

    def _try_put(self, content: IO[bytes], options: dict[str, str]) -> str | None:
        """Return None after a write, or else the code with which the store rejected its condition."""
        if self.etag:
            condition = {"IfMatch": self.etag.strip('"') if self._needs_bare_etag else self.etag}
        else:
            condition = {"IfNoneMatch": "*"}
        content.seek(0)
        try:
            response = self._client.put_object(**self._address, **condition, **options, Body=content)
        except ClientError as error:
            if error_code(error) in (_REFUSED, _CONFLICT):
                # A store that answers before it has the content could take our next request for that content.
                self._client.close()
                return error_code(error)
            raise
        self.etag = response.get("ETag")
        return None

    def _is_unchanged(self) -> bool:
        current = ConditionalObject(self._client, *self._address.values())
        if content := current.open():
            content.close()
        return current.etag == self.etag
