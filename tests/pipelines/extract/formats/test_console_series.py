"""Series that share a template, and scores whose words alone would lose them."""

import pytest
from printed import bar, curves, read
from support import load, query

LOW = {1: 0.9, 2: 0.8, 3: 0.7, 4: 0.6, 5: 0.5}
HIGH = {1: 5.9, 2: 5.8, 3: 5.7, 4: 5.6, 5: 5.5}


def loop(template):
    lines = (template.replace("<e>", str(at)).replace("<low>", str(LOW[at])) for at in LOW)
    return "".join(line.replace("<high>", str(HIGH[at])) + "\n" for at, line in zip(HIGH, lines, strict=True))


def doubts(folder, text):
    return [(doubt.kind, doubt.fix) for doubt in read(folder, text)[0].doubts]


@pytest.mark.parametrize(
    "template", ["Epoch <e> loss <low>\nEpoch <e> loss <high>", "Epoch <e>\nloss <low>\nloss <high>"]
)
def test_the_second_of_two_like_lines_is_taken_for_the_validation(tmp_path, template):
    assert curves(tmp_path, loop(template)) == {"train/loss": LOW, "eval/loss": HIGH}
    assert doubts(tmp_path, loop(template)) == [("guessed_split", {"split": "train"})]


def test_a_second_pass_through_the_batches_is_taken_for_the_validation(tmp_path):
    text = loop("Epoch <e> [10/20] loss 2.5\nEpoch <e> [20/20] loss <low>\nEpoch <e> [2/2] loss <high>")
    found = curves(tmp_path, text)
    assert found["eval/loss"] == {20 * epoch: value for epoch, value in HIGH.items()}
    assert (len(found["train/loss"]), doubts(tmp_path, text)) == (10, [("guessed_split", {"split": "train"})])


def test_two_samples_of_one_series_in_each_epoch_stay_one_series(tmp_path):
    text = "".join(f"Epoch {at // 2} loss {2 - at / 10:.2f}\n" for at in range(12))
    assert {name: len(points) for name, points in curves(tmp_path, text).items()} == {"train/loss": 12}


@pytest.mark.parametrize(("first", "second", "kinds"), [("G", "D", []), ("small", "large", ["several_runs"])])
def test_lines_that_take_turns_are_named_by_the_words_in_which_they_differ(tmp_path, first, second, kinds):
    text = loop(f"[{first}] epoch <e> loss <low>\n[{second}] epoch <e> loss <high>")
    assert curves(tmp_path, text) == {f"train/{first.lower()}_loss": LOW, f"train/{second.lower()}_loss": HIGH}
    assert [kind for kind, _ in doubts(tmp_path, text)] == kinds


BESIDE_A_LOSS = {
    "Test PSNR <low>\nTest PSNR <high>": {"test/psnr": LOW, "test/psnr_2": HIGH},
    "Early stopping counter 0/5, val loss <high>": {"eval/loss": HIGH},
    "Checkpoint evaluation: val acc <low>": {"eval/accuracy": LOW},
    "Best val acc: <high>, val acc: <low>": {"eval/best_acc": HIGH, "eval/accuracy": LOW},
    "td_error: <high>": {"train/td_error": HIGH},
    "mean dice <low>": {"eval/mean_dice": LOW},
    "accuracy <low>": {"train/accuracy": LOW},
    "val loss <high>\naccuracy <low>": {"eval/loss": HIGH, "eval/accuracy": LOW},
    "dice <low>\nval dice <high>": {"train/dice": LOW, "eval/dice": HIGH},
    "| AP | AP50 |\n|:--:|:--:|\n| <low> | <high> |": {"eval/ap": LOW, "eval/ap50": HIGH},
    "| test loss <high> | test ppl <low>": {"test/loss": HIGH, "test/ppl": LOW},
    "| Phase | Epoch | acc | ndcg |\n| Valid | <e> | <low> | [<low> <high>] |": (
        {"eval/accuracy": LOW, "eval/ndcg_0": LOW, "eval/ndcg_1": HIGH}
    ),
    "val {'acc': <low>, 'f1': <high>, 'matrix': array([[7, 1],\n [2, 8]])}": {"eval/accuracy": LOW, "eval/f1": HIGH},
    "整体测试集上的Loss: <high>": {"test/loss": HIGH},
}


@pytest.mark.parametrize("lines", BESIDE_A_LOSS)
def test_scores_below_a_training_loss(tmp_path, lines):
    assert curves(tmp_path, loop(f"Epoch <e> loss <low>\n{lines}")) == {"train/loss": LOW} | BESIDE_A_LOSS[lines]


def test_one_more_evaluation_after_the_last_epoch_is_a_summary(tmp_path):
    found = curves(tmp_path, loop("Epoch <e> loss <low>\nTest loss <high>") + "Test loss 4.25\n")
    assert found == {"train/loss": LOW, "test/loss": HIGH, "summary/test_loss": {5: 4.25}}


def test_a_closing_line_with_the_keys_of_the_training_is_a_summary(tmp_path):
    found = curves(tmp_path, loop("Epoch <e> loss <low>") + "accuracy: 0.75, loss: 0.25\n")
    assert found == {"train/loss": LOW, "summary/accuracy": {5: 0.75}, "summary/loss": {5: 0.25}}


def test_scores_above_their_step_in_each_block_belong_to_it(tmp_path):
    found = curves(
        tmp_path, loop("***** Eval results *****\n  eval_loss = <high>\n  global_step = <e>\n  loss = <low>")
    )
    assert found == {"train/loss": LOW, "eval/loss": HIGH}


def test_a_bar_that_spans_the_training_gives_a_point_for_each_step(tmp_path):
    drawn = (bar(at, 5, "Steps: ", f", loss={value}") for at in LOW for value in (LOW.get(at - 1, 9.5), LOW[at]))
    assert curves(tmp_path, "".join(drawn) + "\n") == {"train/loss": LOW}


def test_the_split_setting_ends_the_guess_about_a_second_series(tmp_path):
    text = loop("Epoch <e> loss <low>\nEpoch <e> loss <high>")
    assert curves(tmp_path, text, split="train") == {"train/loss": LOW, "train/loss_2": HIGH}
    assert not read(tmp_path, text, split="train")[0].doubts


def test_scores_below_a_decorated_heading_are_read(tmp_path):
    assert curves(tmp_path, loop("==== Epoch <e>/5 ====\nVal PSNR: <high> dB")) == {"eval/psnr": HIGH}


def test_a_number_that_counts_below_each_epochs_heading_is_the_step_whatever_its_word(tmp_path):
    losses = {10 * at: round(9 / at, 3) for at in range(1, 13)}
    lines = (
        f"Epoch {step // 40 + 1}\n" * (step % 40 == 10) + f"krok {step} | loss: {losses[step]}\n" for step in losses
    )
    assert curves(tmp_path, "".join(lines)) == {"train/loss": losses}


def test_numbers_that_move_with_the_epochs_are_doubted_although_no_word_is_known(tmp_path):
    text = "".join(f"Epoch {at} begins\nkept\n> {at * 7 % 5 / 7:.4f} ; {at * 3 % 5 / 9:.4f}\n" for at in range(1, 7))
    lake = load(tmp_path, {"a/train.log": text, "b/train.log": loop("Epoch <e> loss <low>")})
    assert query(lake, "select kind, path like '%a/train.log' from doubts") == [("unread", True)]
