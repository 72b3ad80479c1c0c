"""The mechanism as a whole, from printed text to named points."""

import random
import time
import tracemalloc

import pytest
from printed import BOTH, WRITERS, bar, curves, read, twice
from support import as_file, load, query, write

from runlake.errors import UsageError
from runlake.pipelines.extract.formats.console import lines
from runlake.pipelines.extract.read import read_files
from runlake.pipelines.settings import read_settings


@pytest.mark.parametrize(("template", "wanted"), WRITERS.values(), ids=WRITERS)
def test_writers(tmp_path, template, wanted):
    found = curves(tmp_path, twice(template))
    assert {name: found.get(name, list(found)) for name in wanted} == wanted


def test_a_job_in_its_first_epoch_has_its_last_running_value(tmp_path):
    content = "".join(bar(done, 90, "Epoch 0: ", f", loss=0.{done}") for done in range(1, 8))
    assert curves(tmp_path, content) == {"train/loss": {0: 0.7}}


def test_a_number_that_counts_up_is_a_counter(tmp_path):
    content = "".join(f"Runde {n}0 | loss: 0.{n}\n" for n in (1, 2, 3))
    assert curves(tmp_path, content)["train/loss"] == {10: 0.1, 20: 0.2, 30: 0.3}


def test_an_evaluation_before_its_step_is_told_by_the_round_steps(tmp_path):
    content = "".join(f"val loss: 1.{n}\n" * (n % 4 == 0) + f"step {n} | loss: 2.{n}\n" for n in range(9))
    assert curves(tmp_path, content)["eval/loss"] == {0: 1.0, 4: 1.4, 8: 1.8}


def test_a_test_of_the_best_model_is_a_summary(tmp_path):
    found = curves(tmp_path, twice("Epoch <e> loss 0.<e>") + "Loading the best model\nTest Loss: 0.75\n")
    assert found == {"train/loss": BOTH, "summary/test_loss": {2: 0.75}}


@pytest.mark.parametrize("stamp", ["2030-01-02 03:04:0<e>,250 INFO", "[2030-01-02T05:04:0<e>.25+02:00]"])
def test_the_prefix_is_the_clock(tmp_path, stamp):
    _, (training,) = read(tmp_path, twice(stamp + " step <e> loss 0.<e>"))
    assert training.curves["train", "loss"].wall_time.tolist() == [1893553441.25, 1893553442.25]


def test_a_training_after_the_last_planned_epoch_is_another(tmp_path):
    content = "".join(f"Epoch {n}/6 loss {run}.{n}\n" for run, first in ((1, 1), (2, 2)) for n in range(first, 7))
    assert [len(each.curves["train", "loss"]) for each in read(tmp_path, content)[1]] == [6, 5]


def test_settings_printed_before_each_training_are_no_points(tmp_path):
    content = "".join(f"dropout: 0.{run}\nlr: 0.0{run}\n" + twice(f"step <e> loss {run}.<e>") for run in range(1, 6))
    assert [list(each.curves) for each in read(tmp_path, content)[1]] == [[("train", "loss")]] * 5


@pytest.mark.parametrize("name", ["notes.md", "second_try"])
def test_markdown_and_files_with_no_extension(tmp_path, name):
    lake = load(tmp_path, {name: "# Results\n```\n" + twice("Epoch <e> loss 0.<e>") + "```\n", "LICENSE": "MIT"})
    assert query(lake, "select step, value from metrics order by step") == [(1, 0.1), (2, 0.2)]
    assert query(lake, "select count(*) from files") == [(1,)]


@pytest.mark.parametrize(
    "content",
    [
        "The loss fell to 0.5 in epoch 3, and by epoch 9 the accuracy was 0.9.\nWe then took a step of 0.1.\n",
        "for epoch in range(10):\n    loss = 0.0\n    if step % 100 == 0:\n        print(f'loss {loss:.3f}')\n",
        "".join(f"step {n}/9 done: {n * 11.1:.1f}% elapsed: {n}.5s\n" for n in range(9)),
        "".join(f"Test: [{n}/9]\tLoss 0.{n} (0.5)\n" for n in range(9)),
        "".join(f"| big | 7.{n} | --epoch {n} --avg 4 | wer 3.{n} |\n" for n in range(9)),
        "INFO {'test_loss': 0.5, 'test_runtime': 2.0, 'test_samples_per_second': 8.0}\n",
        "we saw a loss of rain was 0.5 12 of 30 times\nwe saw a bad loss good city 0.5\n",
        "".join(f"[Info] Start training from score 0.0{n}\n" for n in range(9)),
    ],
    ids=["prose", "code", "progress", "evaluation", "models", "prediction", "lone lines", "chatter"],
)
def test_what_is_no_log_gives_no_run_and_no_reject(tmp_path, content):
    file, trainings = read(tmp_path, content)
    assert (file.status, trainings, file.rejects) == ("skipped", [], [])


ODD = "".join(f"@{n} loss~{n / 8}~\n" for n in range(1, 7))


def test_a_log_that_is_not_understood_is_quarantined(tmp_path):
    file, _ = read(tmp_path, ODD)
    assert file.status == "quarantined"
    assert "runlake explain" in file.reason


def test_patterns(tmp_path):
    given = (r"@(?P<step>\d+) loss~(?P<loss>[^~]+)~(?: (?P<acc>\S+))?", r"held out (?P<val_loss>\S+)")
    content = "@1 loss~0.5~\nheld out 0.75\n@2 loss~nan~ 0.25\n@3 loss~oops~\n"
    file, (training,) = read(tmp_path, content, pattern=given)
    found = {name: (curve.step.tolist(), str(curve.value.tolist())) for name, curve in training.curves.items()}
    assert found == {
        ("train", "loss"): ([1, 2], "[0.5, nan]"),
        ("eval", "loss"): ([1], "[0.75]"),
        ("train", "accuracy"): ([2], "[0.25]"),
    }
    assert [(each.line, each.raw) for each in file.rejects] == [(4, "oops")]


def test_the_suggested_pattern_reads_the_file(tmp_path):
    (template,) = read(tmp_path, ODD)[0].templates
    assert curves(tmp_path, ODD, pattern=template.pattern)["train/loss"][6] == 0.75


def test_counts_that_stay_short_and_quoted_braces_are_allowed(tmp_path):
    pattern = r"(?i)^.{0,200}[(]\Q){900}\E\x{41}? it=(?P<step>\d{1,9}) ce=(?P<loss>[[:digit:].]{1,20})"
    assert curves(tmp_path, twice("(){900} it=<e> ce=0.<e>"), pattern=pattern) == {"train/loss": BOTH}


def test_a_pattern_that_matches_nothing_says_so_at_once(tmp_path):
    file, _ = read(tmp_path, "a" * 100_000, pattern="(?P<loss>(?:a+)+)b")
    assert (file.status, "`pattern`" in file.reason) == ("quarantined", True)


@pytest.mark.parametrize(
    ("pattern", "problem"),
    [
        ("(?P<a>", "not valid"),
        (r"(?<=x)(?P<a>1)", "not valid"),
        (r"(\d)(?P<a>1)", "no name"),
        ("loss", "a name of its own"),
        ("(?P<a>(?:a?){1,999})", "limit of 500"),
        ("(?P<a>(?:(?:a?){30}){30})", "limit of 500"),
        ("(?P<a>(?:(?:a?){30}[)(]\\)){30,})", "limit of 500"),
        ("(?P<a>(?:(?:a?){30})(?i){30})", "limit of 500"),
        ("(?P<a>1)" + ".{0,99}" * 6, "limit of 500"),
        ("(?P<a>1)" + "a?" * 600, "limit of 500"),
    ],
)
def test_a_bad_pattern_is_named(tmp_path, pattern, problem):
    write(tmp_path / "runlake.toml", f"[[files]]\nglob = '*'\npattern = ['{pattern}']")
    with pytest.raises(UsageError, match=problem):
        read_settings(tmp_path)


def random_log(rng):
    """A log in a random style, with the points that it holds."""
    prefix = rng.choice(["", "INFO:root:", "2030-01-02 03:04:05,678 - fit - INFO - ", "\x1b[32m[fit.py:12]\x1b[0m "])
    counter = rng.choice(["Epoch {}", "epoch={}", "[Epoch {}/99]", "step {:6}", "Iter: {}", "global_step:{}"])
    link, gap = rng.choice([": ", "=", " ", " = ", ":"]), rng.choice([", ", " | ", "  ", "\t", " - ", "; "])
    style = rng.choice(["{:.4f}", "{:.3e}", "{:9.2f}", "{}"])
    names = {"loss": "train/loss", "val_loss": "eval/loss", "Test Acc": "test/accuracy", "kl_z2": "train/kl_z2"}
    keys = ["loss", *rng.sample(sorted(names.keys() - {"loss"}), rng.randint(0, 3))]
    below = [key for key in keys if key in ("val_loss", "Test Acc") and rng.random() < 0.5]
    content, truth = "Loading 3 shards from /data/v1.2.3\n", {names[key]: {} for key in keys}
    for step in range(1, rng.randint(3, 30)):
        written = {key: style.format(rng.uniform(-1, 9) * 10 ** rng.randint(-1, 2)) for key in keys}
        fields = [key + link + written[key] for key in keys if key not in below]
        content += rng.choice(["", bar(3, 7), bar(7, 7) + "\n"]) + prefix + gap.join([counter.format(step), *fields])
        content += "\n" + "".join(f"{prefix}{key}{link}{written[key]}\n" for key in below)
        content += rng.choice(["", f"Saving checkpoint to out/{step}.pt\n", "UserWarning: only 2 workers\n"])
        for key in keys:
            truth[names[key]][step] = float(written[key])
    return content, truth


@pytest.mark.parametrize("seed", range(60))
def test_random_styles_give_their_numbers_in_blocks_of_any_size(tmp_path, monkeypatch, seed):
    rng = random.Random(seed)
    content, truth = random_log(rng)
    monkeypatch.setattr(lines, "_BLOCK_BYTES", rng.choice([50, 500, 1 << 20]))
    assert curves(tmp_path, content) == truth


@pytest.mark.parametrize("name", WRITERS)
@pytest.mark.slow
def test_no_cut_or_damage_makes_the_reader_fail(tmp_path, name):
    rng, content = random.Random(name), twice(WRITERS[name][0]).encode() * 2
    for _ in range(20):
        start, end = sorted(rng.randrange(len(content)) for _ in range(2))
        junk = rng.choice([b"", b"1e999", b"nan", b"-", b"1.2.3", b"9" * 30, b"\n", b"{'", b"/0"])
        for damaged in (content[:end], content[start:], content[:start] + junk + content[end:]):
            file, _ = read(tmp_path, damaged)
            assert "runlake failed" not in (file.reason or ""), damaged


@pytest.mark.parametrize(
    "piece", ["loss: 1.5 ", "1,", "(", "{'a': ", " ", "1%|", "loss ", "[1] ", "a1", "| ", "- a: 1 "]
)
def test_no_line_takes_long(tmp_path, piece):
    began = time.process_time()
    read(tmp_path, twice("Epoch <e> loss 0.<e>") + "1 " + piece * (19_000 // len(piece)) + "1\n" + piece * 200_000)
    assert time.process_time() - began < 3


@pytest.mark.slow
def test_progress_bars_take_no_memory(tmp_path):
    def peak(epochs):
        bars = "".join(bar(n, 20_000, postfix=f", loss=0.{n}") for n in range(20_000))
        path = write(tmp_path / "job.out", "".join(f"{bars}\nEpoch {n} loss 0.{n}\n" for n in range(epochs)))
        tracemalloc.start()
        (log,) = read_files([as_file(path)])
        size = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert log.entries == epochs
        return size

    assert peak(30) < 1.2 * peak(10)


@pytest.mark.parametrize(
    "template",
    [
        "epoch 1, phase train, step <e>, loss_train, 0.<e>",
        "Step, <e>, Loss, 0.<e>, lr, 0.01",
        "epoch: 0 - step: <e> (total: 40) - loss: 0.<e>",
    ],
)
def test_commas_after_labels_and_totals_in_words(tmp_path, template):
    found = curves(tmp_path, twice(template))
    assert (found["train/loss"], "train/total" in found) == (BOTH, False)


def test_the_batches_of_a_single_epoch_need_no_counter(tmp_path):
    batches = "".join(f"loss: {value}\n" for value in (2.5, 2.25, 1.5, 1.75, 1.25, 0.5))
    found = curves(tmp_path, f"EPOCH: 0\n{batches}avg train loss: 1.625\n")
    assert [2.5, 2.25, 1.5, 1.75, 1.25, 0.5] in [list(curve.values()) for curve in found.values()]


def test_a_banner_before_most_trainings_is_no_metric(tmp_path):
    banners = [f"Driver Version: 1{n}.5, Runtime Version: 9.{n}\n" for n in range(6)]
    # The first training stops in its first epoch, so no epoch goes back after it.
    trainings = ["epoch 1 loss 0.5\n", *[twice("epoch <e> loss 0.<e>")] * 5]
    file = as_file(write(tmp_path / "train.log", "".join(map(str.__add__, banners, trainings))))
    (log,) = read_files([file])
    assert {column.key for column in log.numbers} == {"epoch", "loss"}


def test_a_lone_evaluate_after_keras_is_its_summary(tmp_path):
    fit, evaluate = twice("Epoch <e>/2\n9/9 - 2s - loss: 0.<e>"), "3/3 - 0s - loss: 0.75\n"
    assert curves(tmp_path, fit + evaluate) == {"train/loss": BOTH, "summary/loss": {2: 0.75}}
    assert curves(tmp_path, fit + evaluate + evaluate.replace("75", "5")) == {"train/loss": BOTH}


def test_logs_whose_names_end_in_a_rank_a_date_a_setting_or_a_split(tmp_path):
    names = "a/workerlog.0 a/workerlog.1 b/log_lr0.01 b/log_lr0.1 c/fit.log-20240131 d/job.e4711 e/log.train f/log.py"
    lake = load(
        tmp_path, {name: twice(f"step <e> loss {index}.<e>") for index, name in enumerate(names.split(), start=1)}
    )
    assert query(lake, "select run, final_loss from runs order by run") == [
        ("a", 1.2),
        ("b/log_lr0.01", 3.2),
        ("b/log_lr0.1", 4.2),
        ("c/fit", 5.2),
        ("d/job", 6.2),
        ("e", 7.2),
    ]
