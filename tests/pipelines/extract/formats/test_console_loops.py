import pytest
from reading import read_one, values
from support import as_file, write

from runlake.pipelines.extract.formats.console import reader as console


def read_output(folder, content):
    return read_one(console, folder / "train.log", content)


def loop(template):
    return "".join(template.replace("<e>", str(epoch)) + "\n" for epoch in (1, 2, 3))


LOOPS = {
    "10:11:12,123 - INFO - Epoch <e>, Loss: 0.<e>, Val Acc: 9<e>%\nBest so far: epoch 1, loss 0.1": (
        {"epoch": 3, "Loss": 0.3, "Val Acc": 93}
    ),
    "epoch=0 step=<e>0 loss=-0.<e> eta 0:01:02": {"epoch": 0, "step": 30, "loss": -0.3},
    "Epoch <e>/9 | train_loss=0.<e> acc=0.5 | val_loss=2 acc=0.4 | lr=1e-03 | 63s": (
        {"epoch": 3, "train_loss": 0.3, "train acc": 0.5, "val_loss": 2, "val acc": 0.4, "lr": 0.001}
        | {"max_epochs": 9}
    ),
    "Epoch <e>/3\n-----\ntrain Loss: 0.<e>\nval Loss: 1.<e>": {
        "epoch": 3,
        "train Loss": 0.3,
        "val Loss": 1.3,
        "max_epochs": 3,
    },
    "Validation results - Epoch: <e> loss: 0.<e>": {"epoch": 3, "Validation loss": 0.3},
    "Fold 2 Epoch <e> loss 0.<e>": {"fold": 2, "epoch": 3, "loss": 0.3},
    "Epoch [<e>/9], Step [50/50], Loss: 0.<e>\nEpoch [<e>/9], Loss: 1.<e>": (
        {"epoch": 3, "step": 150, "Loss": 0.3, "Loss_epoch": 1.3, "max_epochs": 9}
    ),
}


@pytest.mark.parametrize("template", LOOPS)
def test_hand_printed_lines(tmp_path, template):
    log = read_output(tmp_path, loop(template))
    assert {key: numbers[-1] for key, numbers in values(log).items()} == LOOPS[template]


@pytest.mark.parametrize(
    "template",
    [
        "step <e>: packet loss 0.<e>%",
        "step <e> ended without data loss in 3s",
        "Epoch <e> loss: 0,<e>5",
        "Epoch 1 loss: 0.5",
        "Epoch <e> loss: 1,01<e>",
        "step 1.<e>k | loss 0.<e>",
    ],
)
def test_doubtful_hand_printed_lines_are_not_read(tmp_path, template):
    assert not console.claims(as_file(write(tmp_path / "train.log", loop(template))))


def test_an_unknown_word_vetoes_nothing(tmp_path):
    log = read_output(tmp_path, loop("epoch <e> | loss 0.<e>\nepoch <e> | on 'dev' data | loss 1.<e>"))
    assert values(log)["loss"] == [0.1, 0.2, 0.3]
    assert (values(log)["dev loss"], log.file.rejects) == ([1.1, 1.2, 1.3], [])


def placed(log, key, axis="epoch"):
    """The values of `key`, each with the counter of its entry."""
    columns = {
        column.key: dict(zip(column.rows.tolist(), column.values.tolist(), strict=True)) for column in log.numbers
    }
    return [(columns[axis][row], value) for row, value in columns.get(key, {}).items()]


def unread(log):
    return sum(each.times for each in log.file.rejects)


PLACED = [
    ("Train Loss: 0.<e>\nEpoch <e> | Val Loss: 2.5", "Train Loss"),
    ("Train Loss: 2.5\nVal Loss: 0.<e>\nEpoch <e> finished", "Val Loss"),
    ("Epoch: 0<e>\n\tTrain Loss: 2.5 | Train Acc: 7%\n\t Val. Loss: 0.<e> |  Val. Acc: 6%", "Val. Loss"),
    ("Epoch <e>, Loss: 2.5\nValidation Accuracy: 0.<e>", "Validation Accuracy"),
    ("Epoch <e>\nTrain Loss: 2.5 | Val Loss: 1.5 | Acc: 0.<e>", "Acc"),
    ("Epoch <e>\nLR: 0.<e>\nTrain Loss: 2.5", "LR"),
    ("Epoch <e>, Loss: 2.5\nTest set: Average loss: 0.<e>, Accuracy: 9/10 (90%)", "Test Average loss"),
    ("Epoch <e> | Val Loss: 0.<e> (best)", "Val Loss"),
    ("Epoch <e> | Val Loss: 0.<e> <- new best model saved!", "Val Loss"),
    ("Epoch: <e>/3..  Training Loss: 2.5..  Test Loss: 0.<e>.. ", "Test Loss"),
    ("| end of epoch   <e> | time: 9.5s | valid loss  0.<e>", "valid loss"),
    ("{'epoch': <e>, 'train_loss': 2.5, 'val_loss': 0.<e>}", "val_loss"),
    ("Epoch <e> loss: 0.<e> (validation)", "validation loss"),
    ("Epoch <e> loss: 2.5\nValidation\nEpoch <e> loss: 0.<e>", "val loss"),
    ("Train Loss: 0.<e>\nEpoch <e>", "Train Loss"),
    ("Val Loss: 0.<e>\nEpoch <e> | loss 2.5", "Val Loss"),
    ("Epoch <e> | loss 2.5\nValidating\nLoss: 0.<e>\nAccuracy: 0.5", "val Loss"),
    ("Epoch <e> | loss 2.5\nVal Epoch <e> [1/2] loss: 0.<e>", "Val loss"),
    ("Epoch <e> | loss 2.5\nAccuracy of the network on the 100 test images: 0.<e> %", "test Accuracy"),
    ("Epoch <e> | loss 2.5\nSaving the model with val loss 0.<e>", "val loss"),
    ("Epoch <e> | loss 2.5\nEpoch <e>: val_loss improved from 2.5 to 0.<e>", "val_loss"),
    ("Epoch <e> | loss 2.5\nVal loss decreased (2.5 --> 0.<e>). Saving", "Val loss"),
    ("Epoch <e> | loss 2.5\nval acc 0.<e> (best 0.9 at epoch 1)", "val acc"),
    ("Epoch <e> [1/2] Time 1.5 Loss 2.5\nTest: Time 0.5 Loss 0.<e>", "Test Loss"),
    ("Epoch <e> valid (NDCG@5: 0.<e>), test (NDCG@5: 0.5), loss 2.5", "valid NDCG@5"),
    ("Epoch <e> | loss 2.5\nXP: 0.5, XQ 0.<e>, XR 0.5", "XQ"),
    ("epoch <e> recon 0.<e> kl 1.5 loss 2.5", "recon"),
    ("Epoch <e> loss/acc: 2.5/0.<e>", "acc"),
    ("Epoch <e> train loss, acc: 0.<e>, 0.5", "train loss"),
    ("Epoch <e> | Loss (train/val): 2.5 / 0.<e>", "val Loss"),
    ("Epoch <e>: 2.5 loss, 0.<e> accuracy", "accuracy"),
    ("Epoch <e> - Loss - 0.<e>", "Loss"),
    ("('epoch', <e>, 'loss', 0.<e>)", "loss"),
    ("epoch(<e>) loss(0.<e>)", "loss"),
    ("Epoch <e>\nLOSS train 2.5 valid 0.<e>", "valid LOSS"),
    ("Epoch <e> train: {'loss': 2.5} val: {'loss': 0.<e>}", "val loss"),
    ("Loss after <e> epochs: 0.<e>", "Loss"),
    ("current epoch: <e> dice: 0.<e> best dice: 0.9 at epoch: 1", "dice"),
    ("Epoch <e> loss: Tensor(shape=[1], place=Place(cpu), [0.<e>])", "loss"),
    ("E<e> train_loss=0.<e>", "train_loss"),
    ("Epoch <e>, Losses: {'ner': 0.<e>}", "loss ner"),
    ("Epoch <e>\n{'box_loss': 0.<e>,\n 'total_loss': 2.5}", "box_loss"),
    ("Epoch <e>\ntensor(0.<e>, grad_fn=<MeanBackward0>)", "loss"),
    ("Epoch <e>/3 - 12.5s - Train: loss=2.5 - Val: loss=0.<e>", "Val loss"),
    ("Cost after epoch <e>: 0.<e>", "Cost"),
    ("Epoch <e> | train/val loss: 2.5/0.<e>", "val loss"),
    ("Epoch <e> | Loss (val): 0.<e>", "Loss (val)"),
    ("Epoch <e>, Step 9, avg loss so far is 0.<e>", "avg loss"),
    ("[<e>,  2000] loss: 0.<e>", "loss"),
    ("[<e>/4][50/200]\tLoss_D: 0.<e>\tD(x): 0.5", "Loss_D"),
    ("[rank0] Epoch <e> loss 0.<e>", "loss"),
    ("epoch <e>\nloss: 2.5\ntop1: 0.<e>\ntop5: 0.9", "top1"),
]


@pytest.mark.parametrize(("template", "key"), PLACED)
def test_a_number_is_at_its_own_epoch(tmp_path, template, key):
    log = read_output(tmp_path, loop(template))
    assert (placed(log, key), unread(log)) == ([(1, 0.1), (2, 0.2), (3, 0.3)], 0)


@pytest.mark.parametrize(
    ("line", "key"),
    [("val_loss: 0.<e>", "val_loss"), ("Eval at step <e>,500: loss 0.<e>", "Eval loss")],
)
def test_an_evaluation_is_at_the_step_above_it(tmp_path, line, key):
    log = read_output(tmp_path, loop("step <e>,000 | loss 2.5\nstep <e>,500 | loss 2.25\n" + line))
    assert placed(log, key, "step") == [(1500, 0.1), (2500, 0.2), (3500, 0.3)]


@pytest.mark.parametrize(("last", "closing"), [(30, [(30, 0.25)]), (25, [])])
def test_an_evaluation_after_the_last_step_is_there_if_one_was_due(tmp_path, last, closing):
    text = "".join(
        "val loss 0.5\n" * (n % 10 == 0 and n < last) + f"step {n} loss 2.5\n" for n in range(0, last + 1, 5)
    )
    log = read_output(tmp_path, text + "val loss 0.25\n")
    assert placed(log, "val loss", "step") == [(0, 0.5), (10, 0.5), (20, 0.5), *closing]


def test_a_baseline_is_left_out_and_moves_nothing(tmp_path):
    log = read_output(tmp_path, "Val Loss: 9.5\n" + loop("Epoch <e>\nTrain Loss: 2.5\nVal Loss: 0.<e>"))
    assert (placed(log, "Val Loss"), unread(log)) == ([(1, 0.1), (2, 0.2), (3, 0.3)], 1)


@pytest.mark.parametrize(
    ("template", "lines"),
    [
        ("Epoch <e> | loss 0.<e>" + "\nVal Loss: 1.<e>\nVal Loss: 2.<e>" * 2, 12),
        ("Epoch <e> | loss 0.<e>\nVal loss and AUC: 1.<e> 0.5", 3),
        ("Epoch <e> | loss 0.<e>\nSaving the model with loss 0.<e>", 3),
        ("Epoch <e> | loss 0.<e>\nEpoch <e>: loss improved from 2.5 to 0.<e>", 3),
        ("Epoch <e> | loss 0.<e>\nLoading the saved model with val loss 1.<e>", 3),
        ("[rank1] Epoch <e> | loss 1.<e>\n[rank0] Epoch <e> | loss 0.<e>", 3),
    ],
)
def test_a_metric_of_unsure_step_or_name_is_a_reject(tmp_path, template, lines):
    log = read_output(tmp_path, loop(template))
    assert (values(log), unread(log)) == ({"epoch": [1, 2, 3], "loss": [0.1, 0.2, 0.3]}, lines)


def test_a_closing_look_at_the_best_epoch_is_no_resume(tmp_path):
    log = read_output(tmp_path, loop("Epoch <e> | loss 0.<e>") + "Epoch 2 | loss 0.2 (best)\n")
    assert (values(log)["epoch"], unread(log)) == ([1, 2, 3], 1)


FIELDS = {
    "loss 0.5 | time 1.5min": {"time": 90},
    "loss 0.5 | time: 1h 2m 3s": {"time": 3723},
    "loss 0.5 | time 250ms | step_ms 250ms": {"time": 0.25, "step_ms": 250},
    "loss 0.5 | tok/s 12,345 | tokens 1.2M": {"tok/s": 12345, "tokens": 1_200_000},
    "loss 0.5 | mem 900MB": {"mem MB": 900},
    "loss 0.5 G 0.25 H 0.75": {"G": 0.25, "H": 0.75},
    "loss 0.5 | acc 70.0% (7/10) | f1 3/8 (38%)": {"acc": 70, "f1": 37.5},
    "[10/30] loss 0.5": {"step": 70},
    "|  200/  726 batches | loss 0.5": {"step": 1652},
    "[640/2560 (25%)] loss 0.5": {"epoch_progress": 0.25},
    "[ 10/21] eta: 0:01:10 loss: 0.5 (0.75) time: 0.25 data: 0.125": {"step": 52, "time": 0.25, "data_time": 0.125},
}


@pytest.mark.parametrize("fields", FIELDS)
def test_units_and_decorations(tmp_path, fields):
    log = read_output(tmp_path, loop(f"Epoch <e> {fields}"))
    assert {key: numbers[-1] for key, numbers in values(log).items()} == {"epoch": 3, "loss": 0.5} | FIELDS[fields]


def test_a_headings_time_is_taken_once(tmp_path):
    log = read_output(tmp_path, loop("Epoch: <e> | Time: 1m <e>s\nTrain Loss: 0.5\nVal Loss: 0.75"))
    assert placed(log, "Time") == [(1, 61), (2, 62), (3, 63)]


@pytest.mark.parametrize(
    ("counters", "plan"),
    [
        ("Epoch <e> of 10", {"max_epochs": 10}),
        ("step <e>/1,000", {"max_steps": 1000}),
        ("Epoch 1, Step <e>/40", {}),
        ("Round 1, Epoch <e>/5", {}),
    ],
)
def test_only_the_outermost_total_is_the_plan(tmp_path, counters, plan):
    log = read_output(tmp_path, loop(counters + " | loss 0.<e>"))
    assert {key: numbers[-1] for key, numbers in values(log).items() if key.startswith("max_")} == plan
