"""Known logs in other prefixes, words, envelopes and noise must give the same points."""

import csv
import io
import json
import random

import pytest
from printed import WRITERS, curves, read, twice

LOOPS = (
    "Epoch <e>/9 train_loss: 0.<e> val_loss: 1.<e>",
    "Epoch <e>\nTrain Loss: 0.<e> | Train Acc: 7<e>%\nVal Loss: 1.<e> | Val Acc: 6<e>%",
    "step <e>00 | loss 0.<e> | lr 1e-0<e>\nval loss 1.<e>",
    "[<e>,  2000] loss: 0.<e>",
    "{'loss': 0.<e>, 'learning_rate': 1e-05, 'epoch': 0.<e>}",
    "{'epoch': <e>, 'train_loss': 0.<e>, 'val_loss': 1.<e>}",
    "Epoch <e>/2\n9/9 - 2s - loss: 0.<e> - val_loss: 1.<e>",
    "iter <e>: loss 0.<e>, time 20.50ms, mfu 30.50%",
    "Epoch <e> 0.<e> train loss 1.<e> val loss",
)
# A progress bar is drawn past the logger, and a line that has a prefix gets no second one.
LOGGED = {name: text for name, (text, _) in WRITERS.items() if "\r" not in text and "INFO" not in text}
KNOWN = LOGGED | {text: text for text in LOOPS}
NAMES = "restore load-forecast best_model checkpoint config test_runner eval.worker loss_study stop args saver".split()  # noqa: SIM905
PREFIXES = (
    "[{name}] ",
    "INFO:{name}:",
    "2030-01-02 03:04:{second},678 - {name} - INFO - ",
    "[2030-01-02 03:04:{second}][{name}][INFO] - ",
    "2030-01-02 03:04:{second}.678 | INFO     | {name}:main:42 - ",
    "\x1b[36m({name} pid=4242)\x1b[0m ",
    "Jan  2 03:04:{second} node7 {name}[4242]: ",
    "{name}-1  | ",
    "[01/02 03:04:{second} {name}]: ",
)
NOISE = (
    "UserWarning: only 2 workers were started",
    "Saving checkpoint to out/model-7.pt",
    "Connection pool is full, 10 requests wait",
)
SOURCE = "import torch\ndef fit(steps):\n    val_loss = 0.0\n    if step == 6:\n        loss = 1.5\n    if step == 9:\n"


def in_json(lines, key):
    return "".join(json.dumps({key: line + "\n", "stream": "stdout"}) + "\n" for line in lines)


def in_csv(lines):
    text = io.StringIO()
    csv.writer(text).writerows([("level", "message"), *(("INFO", line) for line in lines)])
    return text.getvalue()


@pytest.mark.parametrize("known", KNOWN)
def test_any_prefix_and_noise_give_the_same_points(tmp_path, known):
    rng, plain = random.Random(known), twice(KNOWN[known])
    wanted = curves(tmp_path, plain)
    for prefix in PREFIXES:
        name, lines = rng.choice(NAMES), [rng.choice(NOISE), *plain.splitlines(), rng.choice(NOISE)]
        dressed = "".join(f"{prefix.format(name=name, second=10 + at)}{line}\n" for at, line in enumerate(lines))
        dressed = rng.choice(["", SOURCE]) + dressed
        assert read(tmp_path, dressed)[1], dressed
        assert curves(tmp_path, dressed) == wanted, dressed


@pytest.mark.parametrize("loop", LOOPS)
def test_any_envelope_gives_the_same_points(tmp_path, loop):
    rng, plain = random.Random(loop), twice(loop)
    lines = [rng.choice(NOISE), *plain.splitlines()]
    wrapped = {
        "job.log": in_json(lines, rng.choice(["log", "message", "textPayload"])),
        "job.jsonl": in_json(lines, "msg"),
        "job.csv": in_csv(lines),
    }
    for name, content in wrapped.items():
        assert curves(tmp_path, content, name=name) == curves(tmp_path, plain), content
