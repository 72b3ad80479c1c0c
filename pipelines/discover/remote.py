"""Presents the folders and files behind a URL as a tree for `walk.py`."""

import errno
import re
import time
from collections import defaultdict
from collections.abc import Iterable
from typing import Literal

from runlake.common.redaction import redact_name
from runlake.common.urls import has_login, without_secrets
from runlake.errors import UsageError
from runlake.pipelines.discover import store
from runlake.pipelines.discover.entries import VirtualEntry, add_entry
from runlake.pipelines.discover.store import Info
from runlake.pipelines.model.listing import Listed, is_on_hub

_BUCKET_STORES = {"s3": "s3", "s3a": "s3", "gs": "gs", "gcs": "gs", "az": "az", "abfs": "abfs"}
"""The stores that list a whole prefix in one pass, and the scheme by which their files are known."""
_MAX_FAILURES_IN_A_ROW = 3
_CHAIN = re.compile(r"\w+::|[^\[]*::\w+://")


class RemoteTree:
    """A URL's files as a `walk.Tree`. Paths begin with `root`, and only `Listed.location` keeps the login and query."""

    def __init__(self, url: str) -> None:
        self._url = url.rstrip("/")
        self.root = root_of(self._url)
        self._is_bucket = store.scheme_of(url) in _BUCKET_STORES
        self._request = store.Requests(_MAX_FAILURES_IN_A_ROW).request
        self._files: dict[str, Info] = {}
        self._entries: defaultdict[str, set[VirtualEntry]] = defaultdict(set)

    def open(self) -> Literal["file", "directory", "absent"]:
        """Find out what the URL names. A bucket's whole prefix is listed now, in one pass."""
        try:
            if self._is_bucket:
                self._add(*self._request(self._url, lambda fs, top: (top, fs.find(top, detail=True).values())))
            elif (info := self._request(self._url, lambda fs, top: fs.info(top)))["type"] == "directory":
                return "directory" if self.entries(self.root) else self._kind_if_empty()
            else:
                size = info["size"]
                size = len(self._request(self._url, lambda fs, top: fs.cat_file(top))) if size is None else size
                self._files[self.root] = info | {"size": size}
        except FileNotFoundError as error:
            if self._is_bucket:
                advice = f"Check its name, and the endpoint ({error.strerror})."
                raise UsageError(f"{self.root}: no such bucket. {advice}") from None
        return "file" if list(self._files) == [self.root] else "directory" if self._files else self._kind_if_empty()

    def entries(self, folder: str) -> list[VirtualEntry]:
        if not self._is_bucket and folder not in self._entries:
            below = folder[len(self.root) :]
            self._add(*self._request(self._url, lambda fs, top: (top, fs.ls(top + below, detail=True))))
        return list(self._entries[folder])

    def describe(self, path: str) -> Listed:
        if (info := self._files.get(path)) is None:
            raise FileNotFoundError(errno.ENOENT, "no such object", path)
        # Where the store gives neither an ETag nor a time, the content hash decides at every load.
        signature = store.signature_of(info) or f"?{time.time_ns()}"
        url = self._url + path[len(self.root) :]
        return Listed(redact_name(path), url, info["size"], store.modified_of(info) or time.time(), signature)

    def _kind_if_empty(self) -> Literal["directory", "absent"]:
        """Classify a URL with no files: a bare bucket is an empty "directory", and a prefix is "absent"."""
        return "absent" if "/" in self.root.partition("://")[2] or is_on_hub(self.root) else "directory"

    def _add(self, top: str, infos: Iterable[Info]) -> None:
        for info in infos:
            path, kind = self.root + info["name"][len(top.rstrip("/")) :], info["type"]
            if kind == "file":
                self._files[path] = info
            else:
                path = path.rstrip("/")
            add_entry(self._entries, self.root, path, kind)


def root_of(url: str) -> str:
    """Return the URL as it is stored and shown: without secrets or a trailing slash, and with a canonical scheme."""
    scheme, _, rest = without_secrets(url).partition("://")
    root = f"{_BUCKET_STORES.get(scheme, scheme)}://{rest}".rstrip("/")
    if _CHAIN.match(url):
        raise UsageError("Chained URLs (`a::b`) are not read. Give the URL of the folder or of the file itself.")
    if not rest:
        raise UsageError(f"{scheme}:// names no bucket or host. Give a URL such as s3://bucket/runs.")
    if (scheme in _BUCKET_STORES or is_on_hub(url)) and has_login(url):
        raise UsageError(f"{root}: this store takes no login in its URL. Put the keys in the environment.")
    return root
