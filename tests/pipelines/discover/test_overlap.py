import threading

from support import FIXTURES, query

import runlake
from runlake.pipelines.discover import overlap
from runlake.pipelines.discover.walk import discover
from runlake.pipelines.extract.registry import FORMATS


def test_only_slow_calls_move_to_threads_and_results_keep_their_order(monkeypatch):
    def call(item):
        return item, threading.current_thread() is threading.main_thread()

    threads = threading.active_count()
    monkeypatch.setattr(overlap, "SLOW_CALL_S", 60)
    assert list(overlap.overlapped(call, range(3000))) == [(item, True) for item in range(3000)]
    monkeypatch.setattr(overlap, "SLOW_CALL_S", -1)
    assert list(overlap.overlapped(call, range(3000))) == [(item, item % 1032 < 8) for item in range(3000)]
    assert threading.active_count() == threads


def test_slow_storage_gives_the_same_listing_and_points(tmp_path, monkeypatch):
    logs, found = FIXTURES / "team" / "logs", []
    for limit in 60, -1:
        monkeypatch.setattr(overlap, "SLOW_CALL_S", limit)
        runlake.ingest(logs, tmp_path / str(limit))
        found += [(discover([str(logs)], FORMATS), query(tmp_path / str(limit), "from metrics order by all"))]
    assert found[0] == found[1] and len(found[0][0].files) > 20
