"""A warehouse's files under a prefix of an S3 bucket.

It calls botocore itself. s3fs hides which error a conditional put met, and its thread would keep a load from forking.
"""

import errno
import os
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path
from typing import Any

import botocore.session
from botocore import exceptions
from botocore.config import Config
from botocore.parsers import ResponseParserError

from runlake.common import remote
from runlake.errors import TransientWarehouseError, WarehouseError
from runlake.warehouse.storage.store import FileStore

PART_BYTES = 64 << 20

_KEYS_A_REQUEST = 1000
# S3 answers 409 while another conditional put of the same key is under way.
_TRANSIENT_STATUSES = (409, *remote.TRANSIENT_STATUSES)
_TRANSIENT_CODES = ("InternalError", "SlowDown", "ServiceUnavailable", "OperationAborted")
_NETWORK_ERRORS = (
    exceptions.HTTPClientError,
    exceptions.ConnectionError,
    exceptions.IncompleteReadError,
    ResponseParserError,
)


@dataclass(frozen=True)
class Bucket(FileStore):
    name: str
    prefix: str
    """Empty, or else it ends in `/`."""

    is_remote = True

    def __str__(self) -> str:
        return self.path("").rstrip("/")

    def path(self, key: str) -> str:
        return f"s3://{self.name}/{self.prefix}{key}"

    def read(self, key: str, part: range | None = None) -> bytes:
        options = {"Range": f"bytes={part.start}-{part.stop - 1}"} if part else {}
        return bytes(self._request("get_object", key, **options)["Body"])

    def entries(self, folder: str = "") -> dict[str, str]:
        return dict(self._list(f"{folder}/".lstrip("/"), Delimiter="/"))

    def walk(self, folder: str) -> list[str]:
        return [f"{folder}/{name}" for name, _ in self._list(f"{folder}/")]

    def size(self) -> int:
        return sum(each["Size"] for page in self._pages(self.prefix) for each in page.get("Contents", ()))

    def etags(self) -> dict[str, str]:
        """Return the ETag of every file under the prefix, by key."""
        return dict(self._list(""))

    def write(self, key: str, content: bytes | memoryview) -> None:
        self._request("put_object", key, Body=bytes(content))

    def sync(self, keys: Collection[str]) -> None:
        """Do nothing, since an object is durable once S3 has acknowledged the put."""

    def replace(self, key: str, content: bytes) -> None:
        self.write(key, content)

    def create(self, key: str, content: bytes) -> None:
        self._request("put_object", key, Body=content, IfNoneMatch="*")

    def upload(self, key: str, file: Path) -> str:
        """Upload a local file of any size to `key`, replacing any object there, and return the new ETag."""
        if file.stat().st_size <= PART_BYTES:
            return str(self._request("put_object", key, Body=file.read_bytes())["ETag"])
        upload, parts = self._request("create_multipart_upload", key)["UploadId"], []
        try:
            with file.open("rb") as stream:
                for number, part in enumerate(iter(lambda: stream.read(PART_BYTES), b""), 1):
                    sent = self._request("upload_part", key, UploadId=upload, PartNumber=number, Body=part)
                    parts.append({"PartNumber": number, "ETag": sent["ETag"]})
            done = self._request("complete_multipart_upload", key, UploadId=upload, MultipartUpload={"Parts": parts})
        except BaseException:
            self._request("abort_multipart_upload", key, UploadId=upload)
            raise
        return str(done["ETag"])

    def delete(self, keys: Collection[str]) -> list[str]:
        objects, refused = [{"Key": self.prefix + key} for key in keys], []
        for at in range(0, len(objects), _KEYS_A_REQUEST):
            some = {"Objects": objects[at : at + _KEYS_A_REQUEST], "Quiet": True}
            # The answer's status is 200 even if no key was deleted.
            errors = self._request("delete_objects", Delete=some).get("Errors", ())
            refused += [each["Key"].removeprefix(self.prefix) for each in errors if each.get("Code") != "NoSuchKey"]
        return refused

    def prepare(self, lock: str) -> None:
        """Check that the store honours conditional puts, by creating the object `lock` twice.

        A bucket has no real lock.
        """
        try:
            self.create(lock, b"")
            self.create(lock, b"")
        except FileExistsError:
            return
        self.delete([lock])
        raise self._without_conditions()

    def _without_conditions(self) -> WarehouseError:
        return WarehouseError(
            f"The store of {self} does not honour conditional puts (If-None-Match), so two writers could lose "
            "each other's commits. Nothing was written. Upgrade the store, or keep the warehouse in a folder."
        )

    def _list(self, start: str, **options: str) -> Iterator[tuple[str, str]]:
        """Yield each key that begins with `start`, without that prefix, together with its ETag."""
        prefix = self.prefix + start
        for page in self._pages(prefix, **options):
            # Consoles show an empty folder by an object whose key ends in a slash.
            files = (each for each in page.get("Contents", ()) if not each["Key"].endswith("/"))
            yield from ((each["Key"][len(prefix) :], each["ETag"]) for each in files)
            yield from ((each["Prefix"][len(prefix) : -1], "") for each in page.get("CommonPrefixes", ()))

    def _pages(self, prefix: str, **options: str) -> Iterator[Any]:
        while True:
            yield (page := self._request("list_objects_v2", Prefix=prefix, **options))
            if not page["IsTruncated"]:
                return
            options["ContinuationToken"] = page["NextContinuationToken"]

    def _request(self, operation: str, key: str = "", **options: object) -> Any:
        """Call an S3 operation, retrying transient failures, and return the response with its body read into bytes."""
        options |= {"Bucket": self.name} | ({"Key": self.prefix + key} if key else {})
        path = self.path(key).rstrip("/")
        try:
            return remote.with_retries(str(self), partial(self._attempt, operation, path, options))
        except remote.FailedAttempt as error:
            raise TransientWarehouseError(
                f"{path}: {error}. What was committed is safe. Check the store and the network, then try again."
            ) from None

    def _attempt(self, operation: str, path: str, options: dict[str, object]) -> Any:
        try:
            answer = getattr(_client(), operation)(**options)
            if failed := [each for each in answer.get("Errors", ()) if each.get("Code") in _TRANSIENT_CODES]:
                raise remote.FailedAttempt(f"{failed[0]['Key']} was not deleted ({failed[0]['Code']})")
            return answer | {"Body": answer["Body"].read()} if "Body" in answer else answer
        except exceptions.ClientError as error:
            metadata, code = error.response["ResponseMetadata"], error.response["Error"].get("Code")
            status = metadata["HTTPStatusCode"]
            if code == "NoSuchKey":
                raise FileNotFoundError(errno.ENOENT, "No such object", path) from None
            if status == 416:
                return {"Body": b""}  # As when a file is read past its end.
            if status == 412:
                raise FileExistsError(errno.EEXIST, "The object exists", path) from None
            if status == 501 and "IfNoneMatch" in options:
                raise self._without_conditions() from None
            reason = f"{error.response['Error'].get('Message', '').rstrip('.')} ({code})"
            # An answer that was cut short has only its status for a code.
            if status in _TRANSIENT_STATUSES or code in ("RequestTimeout", str(status)):
                raise remote.FailedAttempt(reason, error, metadata.get("HTTPHeaders")) from None
        except (exceptions.BotoCoreError, ResponseParserError, ValueError) as error:
            reason = " ".join(str(error).split())
            if isinstance(error, _NETWORK_ERRORS):
                raise remote.FailedAttempt(reason, error) from None
        raise WarehouseError(
            f"{path}: {reason}. Check the bucket's name, your keys and their rights, and the endpoint."
        )


def client_settings() -> dict[str, str]:
    """Return the keys, region and endpoint that botocore has found, for a library with an S3 client of its own."""
    session, client = _connection()
    keys, endpoint = session.get_credentials().get_frozen_credentials(), client.meta.endpoint_url
    settings = {
        "aws_access_key_id": keys.access_key,
        "aws_secret_access_key": keys.secret_key,
        "aws_session_token": keys.token,
        "aws_region": client.meta.region_name,
        "aws_endpoint_url": endpoint,
    }
    return {name: value for name, value in settings.items() if value}


def _client() -> Any:
    return _connection()[1]


def _connection() -> tuple[Any, Any]:
    """Return botocore's session and its client."""
    return _connect(os.getpid(), frozenset(each for each in os.environ.items() if each[0].startswith("AWS_")))


@cache
def _connect(process: int, settings: object) -> tuple[Any, Any]:
    """Create a botocore session and S3 client.

    The arguments are only the cache's key: a forked worker must not use its parent's connections, and changed `AWS_`
    variables need a new client.
    """
    # botocore's own retries would leave out an answer whose body is cut short.
    config = Config(
        connect_timeout=remote.TIMEOUT_S,
        read_timeout=remote.TIMEOUT_S,
        retries={"total_max_attempts": 1},
        max_pool_connections=32,
    )
    session = botocore.session.get_session()
    return session, session.create_client("s3", config=config)
