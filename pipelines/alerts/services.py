"""Fits a message to a notification service: its length limits, and whether it renders plain text as Markdown.

apprise knows each service's limits, but by default sends a longer message unchanged, and the service then refuses it.
"""

import re
from typing import Any

# apprise sends plain text to these as it is, and they render it.
_RENDERING_TEXT = frozenset({"NotifyDiscord", "NotifyMattermost"})
# A colon starts a link (`https://`) or an emoji, and a line can start a list.
_MARKDOWN = re.compile(r"[\\*_~`|\[\]<>#]|:(?=[/\w])|^[-+]|(?<=\d)\.(?= )", re.MULTILINE)
_TITLE_MARKUP = 20
"""The most that apprise puts around a title which it merges into the body."""


def escaped(service: Any, title: str, body: str) -> tuple[str, str]:
    """Escape Markdown in an alert's title and body, so that a chat service such as Discord shows log text as text.

    `service` is an apprise plugin. For one that renders no Markdown, the title and body are returned unchanged.
    """
    if _RENDERING_TEXT.isdisjoint(each.__name__ for each in type(service).__mro__):
        return title, body
    # With `?format=markdown` in the URL, apprise escapes the body itself, but not a separate title.
    is_converted = service.resolve_format("text") == "markdown"
    return (
        title if is_converted and service.title_maxlen <= 0 else _MARKDOWN.sub(r"\\\g<0>", title),
        body if is_converted else _MARKDOWN.sub(r"\\\g<0>", body),
    )


def fits(service: Any, title: str, body: str) -> bool:
    """Return whether a message is within the service's limits once it has been escaped and converted."""
    from apprise import NotifyFormat
    from apprise.conversion import convert_between

    target = service.resolve_format(NotifyFormat.TEXT)

    def converted(text: str) -> int:
        text = convert_between(NotifyFormat.TEXT, target, text)  # type: ignore[no-untyped-call]
        return _length(service.dialect_convert(text, target))

    title, body = escaped(service, title, body)
    if service.title_maxlen <= 0:
        return bool(converted(title) + _TITLE_MARKUP + converted(body) <= service.body_maxlen)
    shared = _length(title) + _TITLE_MARKUP if service.overflow_amalgamate_title else 0
    return bool(_length(title) <= service.title_maxlen and shared + converted(body) <= service.body_maxlen)


def _length(text: str) -> int:
    """Count UTF-16 units, of which an emoji has two. Some services count those."""
    return len(text.encode("utf-16-le", errors="replace")) // 2
