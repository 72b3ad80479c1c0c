import gzip
import json
import math

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from reading import points, read_one
from support import EXAMPLES, as_file, state, write

from runlake.pipelines.extract.errors import Unreadable
from runlake.pipelines.extract.formats.trainer import reader as trainer
from runlake.pipelines.extract.parsers import flat_records

HISTORY = [{"epoch": 0.5, "loss": 2.5, "step": 10}, {"epoch": 1.0, "loss": 1.5, "step": 20}]
POINTS = {"epoch": {0: 0.5, 1: 1.0}, "loss": {0: 2.5, 1: 1.5}, "step": {0: 10, 1: 20}}
KEYS = st.sampled_from(["loss", "step", "eval NaN", "-Infinity", 'a"}]', "é", "N"])
HISTORIES = st.lists(st.dictionaries(KEYS, st.floats() | st.integers(-(10**30), 10**30)), max_size=6)


def read_state(folder, content, name="trainer_state.json"):
    return read_one(trainer, folder / name, content)


def read_folder(folder, states):
    files = [as_file(write(folder / name, content)) for name, content in states.items()]
    ordered = sorted(files, key=lambda file: -file.size)
    for file in ordered:
        file.neighbours = ordered
    logs = {file: next(trainer.read(file)) for file in ordered}
    return [logs[file] for file in files]


@settings(max_examples=80)
@given(history=HISTORIES, indent=st.sampled_from([None, 0, 2, "\t"]))
def test_any_history_is_read_exactly_whether_or_not_its_keys_are_known(tmp_path_factory, history, indent):
    wanted = {}
    for row, entry in enumerate(history):
        for key, value in entry.items():
            wanted.setdefault(key, {})[row] = repr(float(value))
    content = json.dumps({"log_history": history, "later": [{"a": [1]}] if indent == 0 else 1}, indent=indent)
    flat_records._decoders.clear()
    for _ in range(2):
        log = read_state(tmp_path_factory.getbasetemp(), content)
        assert {key: {row: repr(value) for row, value in cells.items()} for key, cells in points(log).items()} == wanted
        assert (log.entries, log.file.repairs, log.file.rejects) == (len(history), [], [])


def test_known_keys_take_the_quick_way_with_non_finite_values_too(tmp_path, monkeypatch):
    read_state(tmp_path, state(HISTORY))
    monkeypatch.setattr(trainer.Records, "add", None)
    log = read_state(tmp_path, state([HISTORY[0] | {"loss": math.nan}, {"loss": -math.inf, "step": 30}]))
    assert repr(points(log)) == repr(
        {"epoch": {0: 0.5}, "loss": {0: math.nan, 1: -math.inf}, "step": {0: 10.0, 1: 30.0}}
    )
    assert log.numbers[1].rows is log.numbers[2].rows


@pytest.mark.parametrize("odd", [None, True, "oops", "0.5", "", [1.0], {"a": 1.0}])
def test_earlier_files_do_not_change_how_an_odd_value_is_read(tmp_path, odd):
    content = state([HISTORY[0], HISTORY[1] | {"loss": odd}])
    flat_records._decoders.clear()
    fresh = read_state(tmp_path, content)
    read_state(tmp_path, state(HISTORY))
    again = read_state(tmp_path, content)
    assert (points(again), again.file.rejects) == (points(fresh), fresh.file.rejects)


def test_a_long_history_is_read_in_batches(tmp_path, monkeypatch):
    monkeypatch.setattr(trainer, "_BATCH_BYTES", 10)
    log = read_state(tmp_path, state([*HISTORY, {"late": math.inf, "step": 20}]))
    assert points(log) == POINTS | {"late": {2: math.inf}, "step": {0: 10, 1: 20, 2: 20}}


def test_a_batch_never_ends_within_an_entry(tmp_path, monkeypatch):
    content = state([{"note": "}, {", "parts": [{"a": 1}, {"a": 2}], "loss": n / 2, "step": n} for n in range(1, 9)])
    whole = points(read_state(tmp_path, content))
    monkeypatch.setattr(trainer, "_BATCH_BYTES", 10)
    assert points(read_state(tmp_path, content)) == whole
    assert len(whole["loss"]) == 8


def test_a_state_cut_at_any_byte_is_refused_as_cut(tmp_path):
    content = state([{"loss": -math.inf, "note": "é\n", "ok": True, "lr": 1e-05, "step": 1}], best_metric=None).strip()
    for size in range(1, len(content)):
        line = content.count("\n", 0, size) + 1
        with pytest.raises(Unreadable, match=f"ends mid-value at line {line}\\."):
            read_state(tmp_path, content[:size])


def test_checkpoints_repeat_the_longest_state_of_their_place(tmp_path):
    top, short, other, empty, renamed, elsewhere = read_folder(
        tmp_path,
        {
            "trainer_state.json": state(HISTORY),
            "checkpoint-10/trainer_state.json": state(HISTORY[:1]),
            "checkpoint-1/trainer_state.json": state([HISTORY[0] | {"step": 1}]),
            "checkpoint-0/trainer_state.json": state([]),
            "copy.json": state(HISTORY[:1]),
            "inner/checkpoint-10/trainer_state.json": state(HISTORY[:1]),
        },
    )
    assert (short.repeats, short.entries, short.metadata.last_step) == (top, 0, 10)
    assert (short.log_dir, short.checkpoint) == (str(tmp_path), str(tmp_path / "checkpoint-10"))
    assert (top.log_dir, top.checkpoint, empty.declared) == (None, None, True)
    assert [log.repeats for log in (top, other, empty, renamed, elsewhere)] == [None] * 5


def test_facts_and_params(tmp_path):
    fields = {
        "best_metric": 0.5,
        "best_model_checkpoint": "out/checkpoint-10",
        "best_global_step": 10,
        "num_input_tokens_seen": 2**53 + 1,
        "num_train_epochs": 2**63 - 1,
        "save_steps": "10",
        "stateful_callbacks": {"TrainerControl": {"args": {"should_training_stop": True}}},
        "trial_params": {"optimizer": {"lr": 0.1}},
    }
    log = read_state(tmp_path, state(HISTORY, **fields))
    metadata = log.metadata
    assert (metadata.status, metadata.last_step, metadata.tokens, metadata.save_steps) == (
        "finished",
        20,
        2**53 + 1,
        10,
    )
    assert (metadata.best_metric, metadata.best_step, metadata.best_checkpoint) == (0.5, 10, "out/checkpoint-10")
    assert log.params == {"max_steps": 1000, "save_steps": 10, "optimizer.lr": 0.1}


@pytest.mark.parametrize("wrong", [None, math.nan, -math.inf, "soon", [1], {"a": 1}, True, 10**400])
def test_fields_of_the_wrong_kind_are_unknown(tmp_path, wrong):
    keys = ("global_step", "max_steps", "epoch", "best_metric", "total_flos", "stateful_callbacks")
    log = read_state(tmp_path, state(HISTORY, **dict.fromkeys(keys, wrong)))
    assert (log.metadata, points(log)) == (trainer.RunMetadata(), POINTS)


def test_odd_values(tmp_path):
    history = [
        {"loss": "1.5", "ner": {"f1": 0.5}, "f1": [0.25, "0.75"], "ok": True, "big": -(10**400), "\ud800": 1},
        {"loss": "oops", "note": "a NaN \ud800", "ids": list(range(101)), "a.b": 1, "a": {"b": 2}},
        {"loss": 1.0, "ner": None, "norm": "tensor(2., device='cuda:0')", "step": 1},
    ]
    log = read_state(tmp_path, json.dumps({"log_history": [*history, 7]}))
    assert points(log) == {
        "loss": {0: 1.5, 2: 1},
        "ner.f1": {0: 0.5},
        "f1.0": {0: 0.25},
        "f1.1": {0: 0.75},
        "ok": {0: 1},
        "big": {0: -math.inf},
        "\\ud800": {0: 1},
        "a.b": {1: 1},
        "norm": {2: 2},
        "step": {2: 1},
    }
    assert log.texts["note"].to_pylist() == [None, "a NaN \\ud800", None, None]
    assert [(reject.key, reject.raw) for reject in log.file.rejects] == [
        (None, "7"),
        ("loss", "oops"),
        ("a.b", "2.0"),
        ("ids", None),
    ]


CLEAN = state(HISTORY)
SAVED = {
    "windows": (CLEAN.replace("\n", "\r\n").encode("utf-16"), "utf-16"),
    "gzip": (gzip.compress(CLEAN.encode()), None),
    "key case": (CLEAN.replace("log_history", "Log History").replace("global_step", "globalStep"), None),
    "commas": (CLEAN.replace("20\n", "20,\n").replace("1000", "1000,"), "trailing commas"),
    "comments": ("// best run\n" + CLEAN.replace("2.5,", "2.5, /* it's high */"), "comments"),
    "curly": (CLEAN.replace('":', "”:").replace('"', "“"), "curly quotes"),
    "printed": (repr(json.loads(CLEAN) | {"best_metric": None}), "Python notation"),
    "wrapped": (json.dumps({"state": json.loads(CLEAN)}), None),
    "fenced": (f"My log:\n```json\n{CLEAN}```\n", "code fence"),
}


@pytest.mark.parametrize(("content", "repair"), SAVED.values(), ids=SAVED)
def test_a_state_saved_by_a_person_gives_the_clean_result(tmp_path, content, repair):
    log = read_state(tmp_path, content, "run.txt")
    assert (points(log), log.metadata.last_step, log.file.repairs) == (POINTS, 20, [repair] if repair else [])


@pytest.mark.parametrize(("name", "entries"), [("gaudi-lora", 200), ("sft-scratch", 101), ("wav2vec2-asr", 47)])
def test_web_copies(name, entries):
    file = as_file(EXAMPLES / f"{name}.txt")
    assert trainer.claims(file)
    assert [log.entries for log in trainer.read(file)] == [entries]


def test_a_bare_history_is_claimed_only_if_its_entries_are_the_trainers(tmp_path):
    assert read_state(tmp_path, json.dumps([HISTORY[0] | {"learning_rate": 0.1}]), "history.json").entries == 1
    assert not trainer.claims(as_file(write(tmp_path / "other.json", '[{"step": 1, "loss": 2}]')))
    assert not trainer.claims(as_file(write(tmp_path / "logging.jsonl", '{"loss": 2}\n{"log_history": [{}]}\n')))


@pytest.mark.parametrize(
    ("content", "reason"),
    [
        (CLEAN.replace("2.5,", "2.5"), "not valid JSON at line 7"),
        ('{"model_type": "gpt2"}', "no `log_history`"),
        ('{"log_history": [' + "[" * 100_000, "64 levels"),
        ('{"log_history": [' + '{"a":' * 70 + "1" + "}" * 70 + "]}", "64 levels"),
        (json.dumps({"log_history": [dict.fromkeys(range(50_001), 1)]}), "50,000 metrics"),
    ],
    ids=["damaged", "other", "bomb", "deep", "wide"],
)
def test_refusals_name_the_cause(tmp_path, content, reason):
    with pytest.raises(Unreadable, match=reason):
        read_state(tmp_path, content)
