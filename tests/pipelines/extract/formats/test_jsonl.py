import json
import math

import pytest
from hypothesis import given
from hypothesis import strategies as st
from reading import points, read_one, values
from support import as_file, write

from runlake.pipelines.extract.errors import NotALog, Unreadable
from runlake.pipelines.extract.formats.jsonl import reader as jsonl

RECORDS = [{"step": 1, "loss": 2.5}, {"step": 2, "loss": 1.5}, {"step": 3, "loss": 0.5}]
VALUES = {"step": [1, 2, 3], "loss": [2.5, 1.5, 0.5]}


def lines(records):
    return "".join(json.dumps(record) + "\n" for record in records)


def read_log(folder, content, name="log.json"):
    return read_one(jsonl, folder / name, content)


@given(extras=st.lists(st.dictionaries(st.sampled_from(["a", "NaN", "b c"]), st.floats()), min_size=1, max_size=8))
def test_any_lines_are_read_exactly(tmp_path_factory, extras):
    records = [{"step": step, "loss": 1.0} | extra for step, extra in enumerate(extras)]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(jsonl, "_PIECE_BYTES", 60)
        log = read_log(tmp_path_factory.getbasetemp(), lines(records), "log.txt")
    found = {(key, row, repr(value)) for key, cells in points(log).items() for row, value in cells.items()}
    assert found == {(key, row, repr(float(v))) for row, record in enumerate(records) for key, v in record.items()}
    assert log.lines.tolist() == list(range(1, len(records) + 1))


@pytest.mark.parametrize("layout", [lines, json.dumps, lambda records: json.dumps(records, indent=1)])
def test_a_cut_at_any_byte_gives_the_whole_records_and_no_reject(tmp_path, layout):
    records = [*RECORDS[:2], {"step": 3, "loss": -math.inf, "ok": False, "note": "é"}]
    content = layout(records)
    for size in range(content.index("}") + 2, len(content) + 1):
        log = read_log(tmp_path, content[:size])
        whole = records[: content.count("}", 0, size)]
        assert (values(log)["loss"], log.file.rejects) == ([record["loss"] for record in whole], [])


SHAPES = {
    "lines": lines(RECORDS),
    "blank lines": lines(RECORDS).replace("\n", "\r\n\r\n"),
    "commas": lines(RECORDS).replace("\n", ",\n"),
    "comment": "# first try\n" + lines(RECORDS),
    "two on a line": lines(RECORDS).replace("\n", "", 1),
    "no line ends": lines(RECORDS).replace("\n", ""),
    "indented": "".join(json.dumps(record, indent=2) + "\n" for record in RECORDS),
    "array": json.dumps(RECORDS),
    "array of lines": "[\n" + lines(RECORDS).replace("\n", ",\n") + "]",
    "array in an object": '{"history": [\n' + ",\n".join(map(json.dumps, RECORDS)) + "]}",
    "lists": json.dumps(VALUES) + "\n",
    "lists in an object": json.dumps({"history": VALUES}, indent=2),
    "lists under a comment": f"// first try\n{json.dumps(VALUES)}\n",
    "lists in a fence": f"```json\n{json.dumps(VALUES)}\n```\n",
    "lines in a fence": f"```json\n{lines(RECORDS)}```\n",
    "printed lists": repr(VALUES),
    "pandas": json.dumps({key: dict(enumerate(items)) for key, items in VALUES.items()}),
    "steps as keys": json.dumps({"loss": {"1": 2.5, "2": 1.5, "3": 0.5}}),
    "records by step": json.dumps({f"step_{record['step']}": {"loss": record["loss"]} for record in RECORDS}),
    "table bars": "".join(f"| {json.dumps(record)} | |\n" for record in RECORDS),
    "line numbers": "".join(f"{record['step']} {json.dumps(record)}\n" for record in RECORDS),
}


@pytest.mark.parametrize("name", ["log.json", "log.txt"])
@pytest.mark.parametrize("content", SHAPES.values(), ids=SHAPES)
def test_every_layout_gives_the_same_values(tmp_path, content, name):
    log = read_log(tmp_path, content, name)
    assert (values(log), log.file.rejects) == (VALUES, [])


def test_bad_lines_are_rejected_with_their_numbers(tmp_path):
    content = lines(RECORDS[:2]) + '{"step": 3, "lo{"step": 3}\nKilled\n\n[1]\n' + lines([{"step": 4, "loss": "x"}] * 2)
    log = read_log(tmp_path, content)
    assert values(log) == {"step": [1, 2, 4, 4], "loss": [2.5, 1.5]}
    assert [reject.line for reject in log.file.rejects] == [3, 4, 6, 7, 8]


def test_a_long_preamble_or_long_lines_hide_no_log(tmp_path):
    assert values(read_log(tmp_path, "seed: 1\n" * 100 + lines(RECORDS * 4), "log.txt"))["step"] == [1, 2, 3] * 4
    assert values(read_log(tmp_path, lines({"note": "x" * 70_000} | record for record in RECORDS))) == VALUES


def test_settings_beside_the_series_are_params(tmp_path):
    log = read_log(tmp_path, lines([{"lr": 0.1, "epochs": 3, "loss": "mse"}, *RECORDS]))
    assert (values(log), log.params) == (VALUES, {"lr": 0.1, "epochs": 3, "loss": "mse"})
    log = read_log(tmp_path, json.dumps({"config": {"sizes": [1, 2, 3]}, "layers": [8, 4], "loss": [3, 2, 1]}))
    assert (values(log), log.params) == ({"loss": [3, 2, 1]}, {"config.sizes": "[1, 2, 3]", "layers": "[8, 4]"})


def test_lists_are_never_put_on_another_lists_steps(tmp_path):
    document = {"train": {"step": [1, 2], "loss": [4, 3]}, "val": {"step": [5, 9], "loss": [2, 1]}, "acc": [0.5]}
    log = read_log(tmp_path, json.dumps(document))
    assert points(log) == {"step": {0: 1, 1: 2, 2: 5, 3: 9}, "train.loss": {0: 4, 1: 3}, "val.loss": {2: 2, 3: 1}}
    assert [reject.key for reject in log.file.rejects] == ["acc"]


def test_each_phase_may_have_its_own_list_of_steps(tmp_path):
    log = read_log(tmp_path, json.dumps({"steps": [1, 2], "loss": [4, 3], "eval_steps": [2], "val_loss": [5]}))
    assert points(log) == {"steps": {0: 1, 1: 2, 2: 2}, "loss": {0: 4, 1: 3}, "val_loss": {2: 5}}


def test_named_lists_of_records(tmp_path):
    log = read_log(tmp_path, json.dumps({"train": RECORDS[:1], "val": RECORDS[1:2]}))
    assert values(log) == {"step": [1, 2], "train.loss": [2.5], "val.loss": [1.5]}


def test_a_cut_document_of_lists_is_refused(tmp_path):
    with pytest.raises(Unreadable, match="ends mid-value"):
        read_log(tmp_path, '{"loss": [3.0, 2.')


def test_mmengine_validation_is_at_the_preceding_training_step(tmp_path):
    content = lines(
        [
            {"loss": 2.0, "data_time": 0.1, "epoch": 1, "iter": 50, "step": 50},
            {"accuracy/top1": 70.0, "data_time": 0.2, "step": 1},
            {"loss": 1.0, "data_time": 0.3, "epoch": 2, "iter": 100, "step": 100},
            {"accuracy/top1": 80.0, "data_time": 0.4, "step": 110},
        ]
    )
    log = read_log(tmp_path / "vis_data", content, "scalars.json")
    assert (values(log)["step"], log.log_dir) == ([50, 50, 100, 110], str(tmp_path))
    splits = {(column.key, column.split) for column in log.numbers if column.key not in ("step", "epoch")}
    assert splits == {("loss", None), ("data_time", None), ("data_time", "eval"), ("accuracy/top1", "eval")}
    copy = as_file(write(tmp_path / "vis_data" / "20240101_120000.json", content))
    assert len(list(jsonl.read(copy))) == 1
    copy.neighbours = [log.file, copy]
    with pytest.raises(NotALog, match="repeats scalars"):
        list(jsonl.read(copy))


def test_mmcv_validation_is_at_the_preceding_batch(tmp_path):
    train = {"mode": "train", "epoch": 1, "iter": 50, "data_time": 0.1, "loss": 1.0}
    log = read_log(tmp_path, lines([{"seed": 1}, train, {"mode": "val", "epoch": 1, "iter": 625, "bbox_mAP": 0.3}]))
    assert (values(log)["iter"], log.params) == ([50, 50], {"seed": 1})


def test_llama_factory_accuracy_is_the_rewards(tmp_path):
    log = read_log(tmp_path, lines([{"current_steps": 1, "loss": 1.0, "accuracy": 0.5}]), "trainer_log.jsonl")
    assert [column.name for column in log.numbers if column.key == "accuracy"] == ["rewards/accuracies"]


def test_ms_swifts_closing_line_adds_no_points(tmp_path):
    closing = {"last_model_checkpoint": "out/checkpoint-3", "global_step": 3, "log_history": RECORDS}
    assert values(read_log(tmp_path, lines([*RECORDS, closing]))) == VALUES


OTHERS = {
    "data.jsonl": lines([{"text": "set {'step': 1, 'loss': 2} and go on from there", "id": 1}] * 3),
    "predictions.jsonl": lines([{"label": 1, "pred": 0, "loss": 0.3}] * 3),
    "completions.jsonl": lines([{"step": 1, "prompt": "a", "completion": "b", "reward": 1.0}] * 3),
    "service.log": lines([{"level": "info", "time": 1700000000, "msg": "up"}] * 3),
    "vocab.json": json.dumps({"step": 1, "loss": 2}),
    "tokenizer.json": json.dumps({"added_tokens": [{"id": 0}], "vocab": {"step": 1, "loss": 2}}, indent=2),
    "plan.json": json.dumps({"stages": [{"epochs": 3, "lr": 0.1}], "loss_weights": [1, 2]}),
    "report.json": json.dumps({"0": {"f1-score": 0.5}, "1": {"f1-score": 0.7}}),
    "wandb-summary.json": lines([{"_step": 3, "loss": 0.5}]),
}


@pytest.mark.parametrize("name", OTHERS)
def test_other_json_is_not_a_log(tmp_path, name):
    with pytest.raises(NotALog):
        read_log(tmp_path, OTHERS[name], name)


@pytest.mark.parametrize(
    "content",
    ['step,loss,note\n1,2,"{""a"": 1}"\n', '{"seed": 1}\n' * 3 + "{'loss': 1.0, 'epoch': 1.0}\nDone\n"],
)
def test_tables_and_console_output_are_left_to_their_readers(tmp_path, content):
    assert not jsonl.claims(as_file(write(tmp_path / "log.txt", content)))
