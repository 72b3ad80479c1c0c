"""A package that `pyproject.toml` does not list works in the checkout, and is missing from the wheel."""

import tomllib

from support import ROOT


def test_every_package_is_listed_for_the_wheel():
    listed = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["tool"]["setuptools"]["packages"]
    tops = [each.parent for each in ROOT.glob("*/__init__.py")]
    folders = {module.parent.relative_to(ROOT) for top in tops for module in top.rglob("*.py")}
    assert set(listed) == {"runlake", *(".".join(["runlake", *folder.parts]) for folder in folders)}
