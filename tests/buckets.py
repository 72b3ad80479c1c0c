"""Lets a test treat a bucket as it does a folder, through another client than runlake's own."""

import os
import shutil
import tempfile
from dataclasses import dataclass
from functools import cache
from pathlib import Path, PurePosixPath

import duckdb


@cache
def s3():
    import s3fs

    return s3fs.S3FileSystem(use_listings_cache=False, skip_instance_cache=True)


def new_bucket():
    s3().mkdir(name := f"test-{os.urandom(6).hex()}")
    return S3Path(f"s3://{name}")


@dataclass(frozen=True)
class S3Path:
    """As much of `Path` as the tests use."""

    url: str

    def __str__(self):
        return self.url

    __fspath__ = __str__

    def __truediv__(self, key):
        return S3Path(f"{self.url}/{key}")

    @property
    def name(self):
        return self.url.rpartition("/")[2]

    def relative_to(self, other):
        return PurePosixPath(self.url).relative_to(other.url)

    def rglob(self, pattern):
        return [S3Path(f"s3://{key}") for key in s3().find(self.url) if PurePosixPath(key).match(pattern)]

    def exists(self):
        return s3().exists(self.url)

    def is_file(self):
        return True

    def read_bytes(self):
        return s3().cat_file(self.url)

    def write_bytes(self, content):
        s3().pipe_file(self.url, content)

    def unlink(self):
        s3().rm_file(self.url)


def save(path, content):
    if isinstance(path, Path):
        path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return path


def copy(source, target):
    """As `aws s3 sync` does, in either direction: files only, and without their times."""
    if isinstance(source, Path) and isinstance(target, Path):
        return shutil.copytree(source, target)
    for path in source.rglob("*"):
        if path.is_file():
            save(target / path.relative_to(source).as_posix(), path.read_bytes())
    return target


def open_catalog(root):
    if isinstance(root, Path):
        return duckdb.connect(root / "runlake.duckdb", read_only=True)
    # Attaching it where it lies takes httpfs, which tests/end_to_end/test_bucket.py has.
    with tempfile.TemporaryDirectory() as folder:
        connection = duckdb.connect(save(Path(folder, "lake.duckdb"), (root / "runlake.duckdb").read_bytes()), True)
    connection.register_filesystem(s3())
    return connection
