"""Requests to the store behind a URL, through fsspec, with retries and errors that show no secrets."""

import errno
import time
from collections.abc import Callable
from typing import Any, TypeVar

import fsspec

from runlake.errors import TransientError, UsageError
from runlake.pipelines.model.listing import is_on_hub
from runlake.urls import scrub, without_secrets

RETRY_DELAYS_S = (0.2, 1.0, 3.0)

T = TypeVar("T")
Info = dict[str, Any]
"""An object as fsspec describes it. Only `name`, `size` and `type` are the same for all stores."""

_ETAGS = ("ETag", "etag", "md5Hash")
_TIMES = ("LastModified", "Last-Modified", "last_modified", "mtime", "updated", "modify", "created")
_TRANSIENT_STATUSES = (408, 429)
_EXTRAS = {"s3": "s3", "s3a": "s3", "hf": "hf"}


def scheme_of(url: str) -> str:
    return url.partition("://")[0]


def request(url: str, action: Callable[[Any, str], T]) -> T:
    """`action(filesystem, path)`, retried after a transient failure.

    Raises `FileNotFoundError` only if the store said so, `OSError` if it refused, and else `TransientError`.
    """
    kind, delays = _filesystem_class(url), iter(RETRY_DELAYS_S)
    while True:
        try:
            # `fsspec.url_to_fs` would take a `::` in an object's name for a chain of URLs.
            filesystem = kind(use_listings_cache=False, **kind._get_kwargs_from_urls(url))
            return action(filesystem, kind._strip_protocol(url))
        except Exception as error:
            # fsspec's HTTP store reports every failure as a missing file, caused by the real one.
            is_wrapped = scheme_of(url).startswith("http") and isinstance(error, FileNotFoundError)
            cause = (error.__cause__ or error) if is_wrapped else error
            reason = _reason(cause, url)
            if isinstance(cause, FileNotFoundError) or _status(cause) in (404, 410):
                raise FileNotFoundError(errno.ENOENT, reason) from None
            if _is_permanent(cause):
                raise OSError(errno.EIO, reason) from None
        if (delay := next(delays, None)) is None:
            raise TransientError(f"{without_secrets(url)}: {reason}. Check the store and the network, then load again.")
        time.sleep(delay)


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
    """A text that changes when the object's content does. Times are often whole seconds, so an ETag comes first."""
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
        raise UsageError(f"{without_secrets(url)}: {scheme}:// is no kind of URL that fsspec knows.") from None


def _status(error: BaseException) -> int | None:
    status = getattr(error, "status", None) or getattr(getattr(error, "response", None), "status_code", None)
    return status if isinstance(status, int) else None


def _is_permanent(error: BaseException) -> bool:
    if status := _status(error):
        return 400 <= status < 500 and status not in _TRANSIENT_STATUSES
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
    return scrub(str(getattr(error, "strerror", None) or error) or type(error).__name__, url).rstrip(".")
