"""A warehouse's files in a folder, on a local disk or a shared file system."""

import os
import stat
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from runlake.warehouse.storage import disk
from runlake.warehouse.storage.store import FileStore

if TYPE_CHECKING:
    from filelock import BaseFileLock


@dataclass(frozen=True)
class Folder(FileStore):
    top: Path

    def __str__(self) -> str:
        return str(self.top)

    def path(self, key: str) -> str:
        return str(self.top / key)

    def read(self, key: str, part: range | None = None) -> bytes:
        with (self.top / key).open("rb") as file:
            file.seek(part.start if part else 0)
            return file.read(len(part) if part else -1)

    def entries(self, folder: str = "") -> dict[str, str]:
        try:
            return {name: _signature(self.top / folder / name) for name in os.listdir(self.top / folder)}
        except (FileNotFoundError, NotADirectoryError):
            return {}

    def walk(self, folder: str) -> list[str]:
        keys = []
        with suppress(FileNotFoundError), os.scandir(self.top / folder) as entries:
            for entry in entries:
                key = f"{folder}/{entry.name}"
                keys += self.walk(key) if entry.is_dir() else [key]
        return keys

    def size(self) -> int:
        total = 0
        for folder, _, names in os.walk(self.top):
            for name in names:
                with suppress(FileNotFoundError):  # A load has just removed it.
                    total += os.lstat(os.path.join(folder, name)).st_size
        return total

    def write(self, key: str, content: bytes | memoryview) -> None:
        self._write(self.top / key, content)

    def sync(self, keys: Collection[str]) -> None:
        for folder in {folder for key in keys for folder in Path(key).parents}:
            disk.sync_folder(self.top / folder)

    def replace(self, key: str, content: bytes) -> None:
        with disk.replacing(self.top / key) as draft:
            self._write(draft, content)

    def create(self, key: str, content: bytes) -> None:
        with disk.publishing(self.top / key) as draft:
            self._write(draft, content)
        self.sync([key])

    def delete(self, keys: Collection[str]) -> list[str]:
        refused = []
        for key in keys:
            try:
                (self.top / key).unlink(missing_ok=True)
            except PermissionError:
                refused.append(key)  # Windows will not remove a file that a reader has open. A later load will.
        return refused

    def prepare(self, lock: str) -> "BaseFileLock":
        import filelock

        self.top.mkdir(parents=True, exist_ok=True)
        with suppress(FileExistsError):
            (self.top / lock).touch(exist_ok=False)
            self._share(self.top / lock, 0o060)
        return filelock.FileLock(self.top / lock, thread_local=False, preserve_lock_file=True)

    def _write(self, path: Path, content: bytes | memoryview) -> None:
        self._make_folder(path.parent)
        disk.write_new(path, content)
        self._share(path, 0o060)

    def _make_folder(self, folder: Path) -> None:
        if not folder.is_dir():
            self._make_folder(folder.parent)
            with suppress(FileExistsError):
                folder.mkdir()
                if self.top in folder.parents:
                    self._share(folder, 0o070)

    def _share(self, path: Path, rights: int) -> None:
        """If the warehouse's folder is group-writable, give `path` that group and these permission bits, despite the
        umask.
        """
        top = self.top.stat()
        if top.st_mode & stat.S_IWGRP:
            own = path.stat()
            # Some file systems have no owners, and a user who is not in the group cannot give it a file.
            with suppress(OSError):
                if own.st_gid != top.st_gid:
                    os.chown(path, -1, top.st_gid)
                if own.st_mode & rights != rights:
                    path.chmod(own.st_mode | rights)


def _signature(path: Path) -> str:
    with suppress(OSError):
        status = path.stat()
        return f"{status.st_size} {status.st_mtime_ns}"
    return ""
