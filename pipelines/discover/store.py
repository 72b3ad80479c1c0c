"""Requests to the store behind a URL, through fsspec, with retries and errors that show no secrets."""

import errno
import threading
from collections.abc import Callable
from functools import cache, partial
from typing import Any, TypeVar

import fsspec

from runlake.common import remote
from runlake.common.urls import scrub, without_secrets
from runlake.errors import TransientError, UsageError
from runlake.pipelines.model.listing import is_on_hub

T = TypeVar("T")
Info = dict[str, Any]
"""An object as fsspec describes it. Only `name`, `size` and `type` are the same for all stores."""

_ETAGS = ("ETag", "etag", "md5Hash")
_TIMES = ("LastModified", "Last-Modified", "last_modified", "mtime", "updated", "modify", "created")
_EXTRAS = {"s3": "s3", "s3a": "s3", "hf": "hf", "http": "http", "https": "http"}


def scheme_of(url: str) -> str:
    return url.partition("://")[0]


def request(url: str, action: Callable[[Any, str], T], cancelled: threading.Event | None = None) -> T:
    """Call `action(filesystem, path)` for the URL's store, retrying transient failures, and return its result.

    Raises `FileNotFoundError` only if the store said so, `OSError` if it refused, and else `TransientError`. Setting
    `cancelled` stops the retries.
    """
    kind, shown = _filesystem_class(url), without_secrets(url)
    # One for all attempts, so that the Hub's listing goes on at the page that failed.
    filesystem = cache(partial(_open, kind, url))

    def attempt() -> T:
        try:
            return action(filesystem(), kind._strip_protocol(url))
        except Exception as error:
            raise _translated(error, url) from None

    try:
        return remote.with_retries(shown, attempt, cancelled)
    except remote.FailedAttempt as error:
        asked = f", and asks for a wait of {error.asked_wait_s:.0f} s" if error.asked_wait_s else ""
        raise TransientError(f"{shown}: {error}{asked}. Check the store and the network, then load again.") from None


class Requests:
    """Makes requests to one store, and fails fast after several failures in a row, instead of retrying each."""

    def __init__(self, max_failures_in_a_row: int) -> None:
        self.cancelled = threading.Event()
        self._limit, self._failures = max_failures_in_a_row, 0

    def request(self, url: str, action: Callable[[Any, str], T]) -> T:
        if self._failures >= self._limit:
            raise TransientError(
                f"{without_secrets(url)}: not requested, since {self._limit} requests in a row had failed. "
                "Check the store and the network, then load again."
            )
        answered = True
        try:
            return request(url, action, self.cancelled)
        except TransientError:
            answered = False
            raise
        finally:
            self._failures = 0 if answered else self._failures + 1


def _open(kind: Any, url: str) -> Any:
    """Make a file system of the fsspec class `kind`, with runlake's timeouts. The user's own fsspec settings win."""
    scheme, options = scheme_of(url), {}
    own = fsspec.config.conf.get(_EXTRAS.get(scheme, scheme), {})
    if scheme.startswith("s3"):
        limits = {"connect_timeout": remote.TIMEOUT_S, "read_timeout": remote.TIMEOUT_S}
        options["config_kwargs"] = limits | {"retries": {"total_max_attempts": 1}} | own.get("config_kwargs", {})
    elif scheme.startswith("http"):
        from aiohttp import ClientTimeout

        timeout = ClientTimeout(sock_connect=remote.TIMEOUT_S, sock_read=remote.TIMEOUT_S)
        options["client_kwargs"] = {"timeout": timeout} | own.get("client_kwargs", {})
    # `fsspec.url_to_fs` would take a `::` in an object's name for a chain of URLs.
    filesystem = kind(use_listings_cache=False, **options, **kind._get_kwargs_from_urls(url))
    if scheme.startswith("s3"):
        filesystem.retries = 1  # Those of s3fs and of botocore would multiply runlake's.
    return filesystem


def _translated(error: Exception, url: str) -> Exception:
    # fsspec's HTTP store reports every failure as a missing file, caused by the real one.
    is_wrapped = scheme_of(url).startswith("http") and isinstance(error, FileNotFoundError)
    cause = (error.__cause__ or error) if is_wrapped else error
    reason = _reason(cause, url)
    if isinstance(cause, FileNotFoundError) or _status(cause) in (404, 410):
        return FileNotFoundError(errno.ENOENT, reason)
    if _is_permanent(cause):
        return OSError(errno.EIO, reason)
    return remote.FailedAttempt(reason, cause, getattr(getattr(cause, "response", cause), "headers", None))


def modified_of(info: Info) -> float | None:
    from dateutil.parser import parse

    value = next((info[name] for name in _TIMES if info.get(name)), None)
    if isinstance(value, str):
        try:
            value = parse(value + "Z" if value.isdecimal() else value)
        except (ValueError, OverflowError):
            return None
    return value if value is None or isinstance(value, int | float) else float(value.timestamp())


def signature_of(info: Info) -> str | None:
    """Return a string that changes with the object's content: its size with its ETag or else its time, or None."""
    version = next((str(info[name]).strip('"') for name in _ETAGS if info.get(name)), None) or modified_of(info)
    return None if version is None else f"{info['size']}:{version}"


def _filesystem_class(url: str) -> Any:
    scheme = scheme_of(url)
    try:
        if is_on_hub(url):
            from runlake.pipelines.discover.hub import Hub

            return Hub
        return fsspec.get_filesystem_class(scheme)
    except ImportError as error:
        advice = f"Install it with: pip install 'runlake[{_EXTRAS[scheme]}]'" if scheme in _EXTRAS else f"{error}."
        raise UsageError(f"{without_secrets(url)}: support for {scheme}:// is not installed. {advice}") from None
    except ValueError:
        raise UsageError(
            f"{without_secrets(url)}: {scheme}:// is no kind of URL that fsspec knows. Check the spelling."
        ) from None


def _status(error: BaseException) -> int | None:
    status = getattr(error, "status", None) or getattr(getattr(error, "response", None), "status_code", None)
    return status if isinstance(status, int) else None


def _is_permanent(error: BaseException) -> bool:
    if status := _status(error):
        return 400 <= status < 500 and status not in remote.TRANSIENT_STATUSES
    # The stores' own errors for missing credentials and bad settings share no base class.
    is_misconfigured = any(
        word in type(error).__name__ for word in ("Credential", "Validation", "Profile", "Auth", "_perm")
    )
    is_invalid = isinstance(error, OSError) and error.errno == errno.EINVAL
    return is_misconfigured or is_invalid or isinstance(error, PermissionError | ValueError | TypeError)


def _reason(error: BaseException, url: str) -> str:
    if status := _status(error):
        advice = ": check the name, and the token in HF_TOKEN" if is_on_hub(url) and status in (401, 403) else ""
        return f"the server answered with status {status}{advice}"
    if remote.is_timeout(error):
        return f"the server gave no answer for {remote.TIMEOUT_S} s"
    return scrub(str(getattr(error, "strerror", None) or error) or type(error).__name__, url).rstrip(".")
