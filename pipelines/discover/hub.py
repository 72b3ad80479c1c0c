"""The Hugging Face Hub, as the part of an fsspec file system that a load uses.

The library's own file system cannot list an owner, and keeps its listings for the life of the process.
Its `HfApi` lists without a timeout, and with retries of its own. So the requests are made here, in its session.
"""

import errno
import re
from typing import Any
from urllib.parse import quote, unquote

from huggingface_hub import constants, hf_hub_url
from huggingface_hub.utils import build_hf_headers, get_session, hf_raise_for_status

from runlake.common import remote

_IN_REPOSITORY = re.compile(
    r"(?P<top>(?:(?P<kind>model|dataset|space)s/)?+(?P<id>[^/@]+/[^/@]+)"
    r"(?:@(?P<revision>refs/(?:pr|convert)/[^/]+|[^/]+))?)(?:/(?P<path>.*))?",
    re.DOTALL,
)


class Hub:
    def __init__(self, **_: object) -> None:
        self._pages: dict[str, tuple[list[Any], str | None]] = {}
        """The pages fetched so far, each with its entries and the next URL, so that a retry continues where it failed.
        """

    @staticmethod
    def _get_kwargs_from_urls(url: str) -> dict[str, object]:
        return {}

    @staticmethod
    def _strip_protocol(url: str) -> str:
        return url.partition("://")[2]

    def ls(self, path: str, detail: bool) -> list[dict[str, Any]]:
        """List an owner's models if `path` is an owner, or else everything at any depth below a repository's folder.

        `detail` is part of fsspec's signature, and is ignored.
        """
        if "/" not in path:
            # The Hub takes an owner's name in any case, and paths must keep the one that was given.
            models = self._list(f"{constants.ENDPOINT}/api/models?author={quote(path, safe='')}")
            return [{"name": f"{path}/{model['id'].partition('/')[2]}", "type": "directory"} for model in models]
        top, below, repository = _parse(path)
        folder = f"/{quote(below, safe='')}" if below else ""
        # Only an expanded listing has times.
        entries = self._list(f"{_api_url('tree', repository)}{folder}?recursive=true&expand=true")
        return [_info(top, entry) for entry in entries]

    def info(self, path: str) -> dict[str, Any]:
        top, below, repository = _parse(path) if "/" in path else (path, None, {})
        if not below:
            return {"name": top, "type": "directory"}
        answer = _send("POST", _api_url("paths-info", repository), data={"paths": below, "expand": "true"})
        if not (found := answer.json()):
            raise FileNotFoundError(errno.ENOENT, "no such file")
        return _info(top, found[0])

    def cat_file(self, path: str, start: int = 0, end: int | None = None) -> bytes:
        _, below, repository = _parse(path)
        headers = {} if end is None else {"range": f"bytes={start}-{end - 1}"}
        return bytes(_send("GET", hf_hub_url(filename=below or "", **repository), headers).content)

    def _list(self, first_page: str) -> list[Any]:
        entries, seen = [], set()
        url: str | None = first_page
        while url:
            if url in seen:
                raise ValueError("the pages of its listing go round in a circle")
            seen.add(url)
            if url not in self._pages:
                answer = _send("GET", url)
                self._pages[url] = answer.json(), answer.links.get("next", {}).get("url")
            page, url = self._pages[url]
            entries += page
        return entries


def _send(method: str, url: str, headers: dict[str, str] | None = None, data: dict[str, str] | None = None) -> Any:
    headers = build_hf_headers() | (headers or {})
    answer = get_session().request(method, url, headers=headers, data=data, timeout=remote.TIMEOUT_S)
    hf_raise_for_status(answer)
    return answer


def _api_url(route: str, repository: dict[str, Any]) -> str:
    kind, revision = repository["repo_type"] or "model", quote(repository["revision"] or "main", safe="")
    return f"{constants.ENDPOINT}/api/{kind}s/{quote(repository['repo_id'])}/{route}/{revision}"


def _parse(path: str) -> tuple[str, str | None, dict[str, Any]]:
    """Split a Hub path into its repository prefix, the path within, and `huggingface_hub`'s arguments for the
    repository.
    """
    if not (match := _IN_REPOSITORY.fullmatch(path)):
        raise ValueError("give hf://OWNER, hf://OWNER/MODEL or hf://datasets/OWNER/NAME")
    revision = match["revision"] and unquote(match["revision"])
    return match["top"], match["path"], {"repo_id": match["id"], "repo_type": match["kind"], "revision": revision}


def _info(top: str, entry: dict[str, Any]) -> dict[str, Any]:
    name = f"{top}/{entry['path']}"
    if entry["type"] != "file":
        return {"name": name, "type": "directory"}
    committed = (entry.get("lastCommit") or {}).get("date")
    return {"name": name, "type": "file", "size": entry["size"], "etag": entry["oid"], "mtime": committed}
