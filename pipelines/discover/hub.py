"""The Hugging Face Hub, as the part of an fsspec file system that a load uses.

The library's own file system cannot list an owner, and keeps its listings for the life of the process.
"""

import errno
import re
from typing import Any
from urllib.parse import unquote

from huggingface_hub import HfApi, constants, hf_hub_url
from huggingface_hub.hf_api import RepoFile
from huggingface_hub.utils import build_hf_headers, get_session, hf_raise_for_status

_IN_REPOSITORY = re.compile(
    r"(?P<top>(?:(?P<kind>model|dataset|space)s/)?+(?P<id>[^/@]+/[^/@]+)"
    r"(?:@(?P<revision>refs/(?:pr|convert)/[^/]+|[^/]+))?)(?:/(?P<path>.*))?",
    re.DOTALL,
)


class Hub:
    def __init__(self, **_: object) -> None:
        self._api = HfApi()

    @staticmethod
    def _get_kwargs_from_urls(url: str) -> dict[str, object]:
        return {}

    @staticmethod
    def _strip_protocol(url: str) -> str:
        return url.partition("://")[2]

    def ls(self, path: str, detail: bool) -> list[dict[str, Any]]:
        """An owner's models, or all that lies below a folder of a repository."""
        if "/" not in path:
            # The Hub takes an owner's name in any case, and paths must keep the one that was given.
            names = (model.id.partition("/")[2] for model in self._api.list_models(author=path))
            return [{"name": f"{path}/{name}", "type": "directory"} for name in names]
        top, below, repository = _parse(path)
        # Only an expanded listing has times.
        return [
            _info(top, each)
            for each in self._api.list_repo_tree(path_in_repo=below, recursive=True, expand=True, **repository)
        ]

    def info(self, path: str) -> dict[str, Any]:
        top, below, repository = _parse(path) if "/" in path else (path, None, {})
        if not below:
            return {"name": top, "type": "directory"}
        if not (found := self._api.get_paths_info(paths=[below], expand=True, **repository)):
            raise FileNotFoundError(errno.ENOENT, "no such file")
        return _info(top, found[0])

    def cat_file(self, path: str, start: int = 0, end: int | None = None) -> bytes:
        _, below, repository = _parse(path)
        headers = build_hf_headers() | ({} if end is None else {"range": f"bytes={start}-{end - 1}"})
        url = hf_hub_url(filename=below or "", endpoint=self._api.endpoint, **repository)
        response = get_session().get(url, headers=headers, timeout=constants.HF_HUB_DOWNLOAD_TIMEOUT)
        hf_raise_for_status(response)
        return bytes(response.content)


def _parse(path: str) -> tuple[str, str | None, dict[str, Any]]:
    """The repository's part of the path, the rest, and the arguments by which the library names the repository."""
    if not (match := _IN_REPOSITORY.fullmatch(path)):
        raise ValueError("give hf://OWNER, hf://OWNER/MODEL or hf://datasets/OWNER/NAME")
    revision = match["revision"] and unquote(match["revision"])
    return match["top"], match["path"], {"repo_id": match["id"], "repo_type": match["kind"], "revision": revision}


def _info(top: str, entry: Any) -> dict[str, Any]:
    if not isinstance(entry, RepoFile):
        return {"name": f"{top}/{entry.path}", "type": "directory"}
    committed = entry.last_commit and entry.last_commit.date
    return {
        "name": f"{top}/{entry.path}",
        "type": "file",
        "size": entry.size,
        "etag": entry.blob_id,
        "mtime": committed,
    }
