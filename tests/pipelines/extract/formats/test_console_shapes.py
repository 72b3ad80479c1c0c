"""The mechanism as a whole, from printed text to named points."""

import random
import time
import tracemalloc

import pytest
from support import as_file, load, query, write

from runlake.errors import UsageError
from runlake.pipelines.extract.formats.console import lines, patterns
from runlake.pipelines.extract.read import read_files
from runlake.pipelines.normalize.folder import normalize_logs
from runlake.pipelines.settings import Settings, read_settings


def read(folder, content, name="train.log", **settings):
    file = as_file(write(folder / name, content), **settings)
    return file, [logged.training for logged in normalize_logs(read_files([file]), Settings())[0]]


def curves(folder, content, **settings):
    _, (training,) = read(folder, content, **settings)
    assert not training.replaced
    return {
        f"{name.split}/{name.metric}": dict(zip(curve.step.tolist(), curve.value.tolist(), strict=True))
        for name, curve in training.curves.items()
    }


def twice(template):
    return "".join(template.replace("<e>", str(epoch)) + "\n" for epoch in (1, 2))


def bar(done, total, title="", postfix=""):
    drawn = f"{100 * done // total:3}%|{'█' * (10 * done // total):10}|"
    return f"\r{title}{drawn} {done}/{total} [00:05<00:45, 2.00it/s{postfix}]"


RULE = "-" * 30
BOTH = {1: 0.1, 2: 0.2}
WRITERS = {
    "XGBoost": ("[<e>]\ttrain-rmse:2.5\tvalid-rmse:0.<e>", {"eval/rmse": BOTH}),
    "LightGBM": ("[<e>]\tvalid's auc: 0.<e>", {"eval/auc": BOTH}),
    "CatBoost": ("<e>:\tlearn: 0.<e>\ttest: 2.5\tbest: 2.5 (0)\ttotal: 5ms\tremaining: 9s", {"train/loss": BOTH}),
    "Stable-Baselines3": (
        f"{RULE}\n| rollout/ |  |\n|    ep_rew_mean | -1<e> |\n| time/ |  |\n|    iterations | <e> |\n"
        f"|    total_timesteps | <e>00 |\n| train/ |  |\n|    approx_kl | 0.<e> |\n{RULE}",
        {"train/rollout_ep_rew_mean": {100: -11, 200: -12}, "train/approx_kl": {100: 0.1, 200: 0.2}},
    ),
    "Ultralytics": (
        "  Epoch  GPU_mem  box_loss  cls_loss  dfl_loss  Instances  Size\n"
        + bar(1, 8, "  <e>/9  2.5G  7.5  7.5  7.5  12  640: ")
        + bar(8, 8, "  <e>/9  2.5G  0.<e>  1.5  1.5  12  640: ")
        + bar(2, 2, "\n  Class  Images  Instances  Box(P  R  mAP50  mAP50-95): ")
        + "\n  all  20  30  0.5  0.5  0.<e>  0.25",
        {"train/box_loss": BOTH, "eval/map50": BOTH},
    ),
    "early YOLOv5": (
        "  Epoch  gpu_mem  box  obj  cls  total  targets  img_size\n"
        + bar(8, 8, "  <e>/9  2.5G  0.<e>  1.5  1.5  3.5  12  640: ")
        + bar(2, 2, "\n  Class  Images  Targets  P  R  mAP@.5  mAP@.5:.95: ")
        + "\n  all  20  30  0.5  0.5  0.<e>  0.25",
        {"train/box_loss": BOTH, "eval/map_0_5": BOTH},
    ),
    "seq2seq tutorial": ("0m <e>s (- 5m 3s) (<e>0 <e>%) 0.<e>", {"train/loss": {10: 0.1, 20: 0.2}}),
    "name tutorial": ("<e>0 <e>% (0m <e>s) 0.<e> Abc / Xyz ✓", {"train/loss": {10: 0.1, 20: 0.2}}),
    "ordinals": ("<e>th epoch, loss is 0.<e>", {"train/loss": BOTH}),
    "names, then numbers": (
        "Epoch <e> lr 0.5\nloss1,loss2,acc 0.<e> 1.<e> 0.5",
        {"train/loss1": BOTH, "train/loss2": {1: 1.1, 2: 1.2}},
    ),
    "an evaluation's heading": (
        "iter: <e>00, loss: 2.<e>\n== evaluation at iteration: <e>91 ==\ntest acc: 0.<e>",
        {"test/accuracy": {191: 0.1, 291: 0.2}},
    ),
    "MMEngine": (
        "2030/01/02 03:04:05 - mmengine - INFO - Epoch(train) [<e>][10/25]  lr: 1.0e-03  eta: 0:01:00  loss: 0.<e>\n"
        "2030/01/02 03:04:06 - mmengine - INFO - Epoch(val) [<e>][4/4]    accuracy/top1: 7<e>.5",
        {"train/loss": {10: 0.1, 35: 0.2}, "eval/accuracy_top1": {25: 71.5, 50: 72.5}},
    ),
    "meters": (
        "(main.py 20): INFO Epoch: [<e>][ 5/10]\tLoss 0.<e> (9.5)\nTest: [0/2]\tLoss 8.5 (8.5)\tAcc@1 5.0 (5.0)\n"
        "Test: [1/2]\tLoss 7.5 (1.<e>)\tAcc@1 6.0 (5.5)\n * Acc@1 6<e>.5 Acc@5 90.0",
        {"train/loss": {5: 0.1, 15: 0.2}, "test/loss": {10: 1.1, 20: 1.2}, "test/acc_1": {10: 61.5, 20: 62.5}},
    ),
    "COCO": (
        "Epoch <e> loss 2.5\nIoU metric: segm\n"
        " Average Precision  (AP) @[ IoU=0.50:0.95 | area=   all | maxDets=100 ] = 0.<e>",
        {"eval/segm_ap_0_50_0_95_all_100": BOTH},
    ),
    "Flair": ("EPOCH <e> done: loss 2.5 - lr 0.1 - bad epochs 0\nDEV  : loss 0.<e> - f-score 0.5", {"eval/loss": BOTH}),
    "torchtune": ("Step <e> | loss:0.<e> lr:2e-05 tokens_per_second_per_gpu:310.5", {"train/loss": BOTH}),
    "NeMo": (
        bar(9, 9, "Epoch <e>: ", ", v_num=3, reduced_train_loss=0.<e>, global_step=<e>8.0"),
        {"train/loss": {18: 0.1, 28: 0.2}},
    ),
    "icefall": (
        "2030-01-02 03:04:05,678 INFO [train.py:8] (0/4) Epoch <e>, batch <e>0, loss[loss=0.<e>, over 9.00 frames. ], "
        "tot_loss[loss=1.<e>, over 8000.00 frames. ], batch size: 20, lr: 1.50e-03",
        {"train/loss": {10: 0.1, 20: 0.2}, "train/tot_loss": {10: 1.1, 20: 1.2}},
    ),
    "fairseq": (
        "INFO | train_inner | epoch 00<e>:     50 / 80 loss=0.<e>, ppl=9.5, num_updates=<e>50, lr=0.1\n"
        "INFO | valid | epoch 00<e> | valid on 'valid' subset | loss 1.<e> | num_updates <e>80 | best_loss 1.1",
        {"train/loss": {150: 0.1, 250: 0.2}, "eval/loss": {180: 1.1, 280: 1.2}},
    ),
    "episodes": ("Episode <e>0\tAverage Score: -0.<e>", {"train/average_score": {10: -0.1, 20: -0.2}}),
    "a bar alone": (
        bar(1, 9, "Epoch <e>: ", ", loss=9.5") + bar(9, 9, "Epoch <e>: ", ", loss=0.<e>"),
        {"train/loss": BOTH},
    ),
    "a bar and a line": (
        bar(9, 9, "Epoch <e>: ", ", loss=9.5") + "\nEpoch <e> Train Loss: 0.<e>",
        {"train/loss": BOTH},
    ),
    "glued to a bar": (bar(0, 9) + "[Epoch <e>/2] Loss: 0.<e>", {"train/loss": BOTH}),
    "a line for each metric": (
        " --> STEP: 5/50 -- GLOBAL_STEP: <e>\n   | > loss_mel: 0.<e>  (9.5)\n   | > loss_0: 1.5  (9.5)",
        {"train/loss_mel": BOTH, "train/loss_0": {1: 1.5, 2: 1.5}},
    ),
}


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
    assert curves(tmp_path, ODD, pattern=patterns.suggest("@1 loss~0.125~"))["train/loss"][6] == 0.75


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
