"""Simulated trainings that save checkpoints in the ways of real writers, each with the truth about what it saved."""

import random
from typing import NamedTuple

from support import state

SIZE = 2000


class Save(NamedTuple):
    name: str
    loss: float
    complete: bool


class Training(NamedTuple):
    writer: str
    files: dict[str, tuple[float, str]]
    """Each file's seconds since the start, and its text."""
    saves: list[Save]
    """Those on disk, oldest first."""


class Moment(NamedTuple):
    """An evaluation. `step` counts the batches done, and `epoch` and `saves` count from 0."""

    step: int
    epoch: int
    saves: int
    loss: float


def _file(name):
    return name, {name: SIZE}


def _folder(name, *files):
    return name, {f"{name}/{file}": SIZE for file in files}


# Each takes a moment and the number of optimizers. It gives a checkpoint's name, and its files in the order of writing.
_WRITERS = {
    "trainer": lambda at, _: _folder(f"checkpoint-{at.step}", "model.safetensors", "optimizer.pt"),
    "lightning": lambda at, optimizers: _file(f"checkpoints/epoch={at.epoch}-step={at.step * optimizers}.ckpt"),
    "lightning-step": lambda at, optimizers: _file(f"checkpoints/step={at.step * optimizers}.ckpt"),
    "lightning-score": lambda at, _: _file(f"checkpoints/epoch={at.epoch}-val_loss={at.loss:.2f}.ckpt"),
    "accelerate": lambda at, _: _folder(f"checkpoints/checkpoint_{at.saves}", "model.safetensors", "optimizer.bin"),
    "distributed": lambda at, _: _folder(f"checkpoint/step-{at.step}", "__0_0.distcp", "__1_0.distcp", ".metadata"),
    "megatron": lambda at, _: _folder(f"iter_{at.step:07}", *(f"mp_rank_0{n}/model_optim_rng.pt" for n in (0, 1))),
    "orbax": lambda at, _: _folder(f"checkpoints/{at.step}", "_CHECKPOINT_METADATA", "a/d/0f", "commit_success.txt"),
    "epochs-from-0": lambda at, _: _file(f"epoch_{at.epoch}.pth"),
    "epochs-from-1": lambda at, _: _file(f"epoch_{at.epoch + 1}.pth"),
    "bare-epochs": lambda at, _: _file(f"model_{at.epoch + 1}.pt"),
    "keras": lambda at, _: _file(f"model.{at.epoch + 1:02}.keras"),
    "steps": lambda at, _: _file(f"model_step_{at.step}.pt"),
}
WRITERS = tuple(_WRITERS)


def simulate(seed):
    """Train with a random writer, rhythm and rule for keeping checkpoints, and maybe die during the last save."""
    chance = random.Random(seed)
    writer = WRITERS[seed % len(WRITERS)]
    interval, optimizers = chance.choice((4, 10, 25)), chance.choice((1, 1, 2, 3))
    per_epoch = 1 if writer == "keras" else chance.choice((1, 1, 2, 3))
    count, every = per_epoch * chance.randint(1 + 3 // per_epoch, 7), chance.choice((1, 1, 1, 2))
    moments = [
        Moment(interval * (at + 1), at // per_epoch, at // every, round(chance.uniform(0.1, 3), 5))
        for at in range(count)
    ]
    saving = moments[every - 1 :: every]
    by_loss = sorted(saving, key=lambda at: at.loss)
    kept = chance.choice((saving, saving, saving[-3:], by_loss[:3], [*by_loss[:2], saving[-1]]))
    is_cut = saving[-1] in kept and chance.random() < 0.4
    files, saves = {}, {}
    for at in sorted(set(kept)):
        name, parts = _WRITERS[writer](at, optimizers)
        texts = {path: "x" * size for path, size in parts.items()}
        if writer == "trainer":
            history = [{"step": each.step, "eval_loss": each.loss} for each in moments if each <= at]
            texts[f"{name}/trainer_state.json"] = state(history)
        if cut := is_cut and at == saving[-1]:
            # The writers put one file after another. Their closing marks are small, and are there whole or not at all.
            written = list(texts)[: chance.randint(1, max(len(texts) - 1, 1))]
            texts = {path: texts[path] for path in written} | {written[-1]: "x" * chance.randint(1, SIZE * 9 // 10)}
        files |= {path: (60 * at.step + 1, text) for path, text in texts.items()}
        saves.pop(name, None)
        saves[name] = Save(name, at.loss, not cut)
    if writer != "trainer":
        files["metrics.csv"] = 60 * moments[-1].step, _log(writer, moments, first_epoch=chance.randint(0, 1))
    return Training(writer, files, list(saves.values()))


def _log(writer, moments, first_epoch):
    if writer == "keras":
        return "epoch,val_loss\n" + "".join(f"{at.epoch},{at.loss}\n" for at in moments)
    is_lightning = writer.startswith("lightning")
    rows = (f"{at.epoch + first_epoch * (not is_lightning)},{at.step - is_lightning},{at.loss}\n" for at in moments)
    return "epoch,step,val_loss\n" + "".join(rows)
