import pytest

from runlake.common.postgres_url import parse_url
from runlake.common.urls import scrub
from runlake.errors import UsageError


@pytest.mark.parametrize(
    ("url", "shown"),
    [
        ("postgresql://me:ses%40me@127.0.0.1:5433/db", "postgresql://me@127.0.0.1:5433/db?schema=runlake"),
        ("postgres://me:ses:a?m#e@[::1]/db?schema=My%20runs", "postgresql://me@[::1]/db?schema=My%20runs"),
        ("postgresql:///db?host=/tmp&password=sesame", "postgresql:///db?schema=runlake"),
    ],
)
def test_a_url_is_shown_without_its_password(url, shown):
    parsed = parse_url(url)
    assert parsed.shown == shown
    assert "ses" not in repr(parsed) + scrub(parsed.for_libpq, parsed.for_libpq)
    assert "schema" not in parsed.for_libpq


@pytest.mark.parametrize(
    "rest",
    [
        "me:open@sesame@127.0.0.1/db",
        "me:open/sesame@127.0.0.1/db",
        "me:12/sesame@127.0.0.1/db",
        "me:%sesame@127.0.0.1/db",
        "me:sesame/db",
        "127.0.0.1?password=open@sesame",
        "127.0.0.1/db?password=open&sesame",
        "127.0.0.1/db?password=open=sesame",
    ],
)
def test_a_url_whose_password_libpq_would_misread_is_refused(rest):
    with pytest.raises(UsageError, match="%40") as caught:
        parse_url(f"postgresql://{rest}")
    assert "sesame" not in str(caught.value)


def test_the_users_own_settings_win_over_the_defaults(monkeypatch):
    monkeypatch.setenv("PGAPPNAME", "mine")
    url = parse_url("postgresql://127.0.0.1/db?connect_timeout=3&keepalives_idle=9&answer_timeout=60")
    assert url.answer_timeout_s == 60
    assert url.for_libpq.partition("?")[2].split("&") == [
        *("connect_timeout=3", "keepalives_idle=9", "keepalives_interval=10", "keepalives_count=3"),
        "client_encoding=UTF8",
    ]
