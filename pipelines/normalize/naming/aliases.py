"""Apply the user's aliases for metrics. They apply to new and stored points alike, and can be undone."""

import itertools
from collections.abc import Mapping
from dataclasses import replace

from runlake.pipelines.model.training import Name, Training
from runlake.pipelines.model.vocabulary import SPLITS, snake
from runlake.pipelines.normalize.naming.names import read_key


def with_aliases(training: Training, aliases: Mapping[str, str]) -> Training:
    """Rename the curves by `aliases`, in place of any aliases that were applied before."""
    earlier = training.metadata.unaliased or {}
    if not aliases and not earlier:
        return training
    keys = {name: curve.origins[0].key for name, curve in (training.replaced | training.curves).items()}
    original = {name: _parse_name(earlier.get(_format_name(name), _format_name(name))) for name in keys}
    aliased = {name: alias for name in keys if (alias := _alias(keys[name], original[name], aliases))}
    renamed: dict[Name, Name] = {}
    taken: set[Name] = set()
    # Where two curves want one name, an alias wins, and the other curve is named after its key.
    wanted = original | aliased
    order = sorted(keys, key=lambda name: (name not in aliased, keys[name].count("_"), keys[name]))
    winners = {wanted[name]: name for name in reversed(order)}
    for name in order:
        target = wanted[name]
        if winners[target] != name:
            own = snake(keys[name]) or "unnamed"
            numbered = (f"{own}_{number}" for number in itertools.count(2))
            names = (Name(target.split, metric) for metric in itertools.chain([own], numbered))
            target = next(each for each in names if each not in winners and each not in taken)
        renamed[name] = target
        taken.add(target)
    unaliased = {
        _format_name(renamed[name]): _format_name(original[name])
        for name in sorted(keys)
        if renamed[name] != original[name]
    }
    if unaliased == earlier and all(name == target for name, target in renamed.items()):
        return training
    return replace(
        training,
        curves={renamed[name]: curve for name, curve in training.curves.items()},
        replaced={renamed[name]: curve for name, curve in training.replaced.items()},
        metadata=training.metadata.changed(unaliased=unaliased or None),
    )


def _alias(key: str, name: Name, aliases: Mapping[str, str]) -> Name | None:
    """Return the name that `aliases` gives a curve, looked up by its logged `key` or its `name`, or None."""
    if name.split == "summary":
        return None
    folded = read_key(key).metric
    for spelling in (key, f"{name.split}/{folded}", _format_name(name), snake(key), folded, name.metric):
        if (alias := aliases.get(spelling)) is not None:
            split, _, metric = alias.partition("/")
            if metric and split in SPLITS:
                return Name(SPLITS[split], snake(metric) or name.metric)
            return Name(name.split, snake(alias) or name.metric)
    return None


def _format_name(name: Name) -> str:
    return "/".join(name)


def _parse_name(label: str) -> Name:
    return Name(*label.split("/", 1))
