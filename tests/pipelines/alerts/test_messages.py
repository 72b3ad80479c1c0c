"""What a message says, and what each service is really sent. Every request goes to a mock on loopback."""

import re
from functools import partial

import pytest
from receivers import webhook

from runlake.pipelines.alerts.events import Event
from runlake.pipelines.alerts.messages import MAX_CHARACTERS, message
from runlake.pipelines.alerts.receivers import Receiver, service_at
from runlake.pipelines.alerts.services import fits

DISCORD = f"discord://{'1' * 18}/{'a' * 68}"
MARKDOWN = "__init__ **b** `c` ||d|| ~~e~~ [f](https://example.com) :smile: <t:1> \\"


def unlimited(title, body):
    return True


def events_of(kind, count, name="run", said="Something happened."):
    event = "error" if kind == "diverged" else kind
    return [Event(f"{kind}{n}", event, kind, f"{name}{n}", kind, said, f"id{n}") for n in range(count)]


def test_many_events_are_a_short_digest_and_names_ping_nobody():
    name = "@channel <!here> <@U1> <at>a</at>\n\x1b[2J"
    events = events_of("diverged", 5000, name, name * 9)
    title, body, _ = message([*events, *events_of("stalled", 1)], "/a lake", unlimited)
    assert title == "runlake: 5,001 alerts (5,000 diverged, 1 stalled)" and len(body) <= MAX_CHARACTERS
    assert "runlake show id0 -w '/a lake'" in body and "runlake runs --state stalled" in body
    assert not re.search(r"@\w|<[!@]|</?at|\x1b", body + message(events[:1], "/lake", unlimited)[0])


@pytest.mark.parametrize("limit", [2000, 300, 100])
def test_the_gravest_event_comes_first_however_little_room_there_is(limit):
    kinds = "finished", "stopped", "warning", "stalled", "diverged"
    events = [event for kind in kinds for event in events_of(kind, 16)] + events_of("failed", 1, "dead")
    title, body, kind = message(events, "/lake", lambda title, body: len(title + body) <= limit)
    assert title == "runlake: 81 alerts (1 failed, 16 diverged, 16 stalled, 16 warning, …)" and kind == "failure"
    assert body.startswith("dead0: failed") and len(title + body) <= limit


def sent(url, events):
    with webhook() as hook:
        address = f"127.0.0.1:{hook.server_address[1]}"
        service = service_at(url.format(address))
        # Discord's address is fixed, and its URL has no host.
        service.notify_url = f"http://{address}"
        receiver = Receiver("id", "name", [], service)
        assert receiver.send(*message(events, "/lake", receiver.fits)) is None
        [payload] = hook.take()
    return payload


@pytest.mark.parametrize("count", [1, 40])
def test_discord_gets_at_most_2000_characters_and_no_live_markdown(count):
    content = sent(DISCORD, events_of("failed", count, "_" * 140, "# " + MARKDOWN + "*" * 320))["content"]
    assert len(content) <= 2000 and MARKDOWN in re.sub(r"\\(.)", r"\1", content)
    assert not re.search(r"[\\*_`|~\[<#]|://|:smile", re.sub(r"\\.", "", content))


def test_text_is_escaped_once_where_apprise_escapes_it_too():
    [embed] = sent(DISCORD + "?format=markdown", events_of("failed", 1, "a_b", "__init__"))["embeds"]
    assert r"a\_b0" in embed["title"] and "\n" + r"\_\_init\_\_" + "\n" in embed["description"]


def test_mattermost_gets_no_live_markdown_and_a_plain_webhook_no_backslashes():
    events = events_of("failed", 1, said="__init__")
    assert r"\_\_init\_\_" in sent("mmost://{}/token", events)["text"]
    assert "\n__init__\n" in sent("json://{}", events)


@pytest.mark.parametrize("count", [1, 40])
@pytest.mark.parametrize(
    "url",
    [
        f"workflow://127.0.0.1:1/{'a' * 32}/abc",
        f"pover://{'a' * 30}@{'b' * 30}",
        f"tgram://123456789:{'a' * 35}/1",
        f"twilio://AC{'a' * 32}:{'b' * 32}@15550000001/15550000002",
        "slack://T0/B0/abc?blocks=yes",
    ],
)
def test_a_message_is_within_the_limit_after_apprise_has_converted_it(url, count):
    service, chunks = service_at(url), []
    service.send = lambda body, title="", **_: chunks.append((title, body)) or True
    events = events_of("failed", count, "a.b-" * 20, "<1.5> & " * 50)
    assert Receiver("id", "name", [], service).send(*message(events, "/lake", partial(fits, service))) is None
    [(title, body)] = chunks
    assert "failed" in title + body and len(body) <= service.body_maxlen and len(title) <= service.title_maxlen
