"""pyproject.toml declares the libraries that the source uses, and no others."""

import ast
import re
import sys
import tomllib

import pytest
from support import ROOT

PYPROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))
DISTRIBUTIONS = {"dateutil": "python-dateutil", "google": "protobuf", "yaml": "pyyaml"}
"""Those that are not named after their module."""
USED_WITHOUT_IMPORT = {
    "pandas",  # DuckDB loads it for `.df()`.
    "s3fs",  # fsspec loads it for an s3:// URL.
}
NOT_LIBRARIES = {*sys.stdlib_module_names, "_typeshed", "runlake"}


def declared():
    project = PYPROJECT["project"]
    lists = project["dependencies"], *project["optional-dependencies"].values()
    return {re.match(r"[\w-]+", requirement)[0] for requirements in lists for requirement in requirements}


def imported_modules():
    """The top-level names, also of imports inside functions."""
    for package in PYPROJECT["tool"]["setuptools"]["packages"]:
        for path in ROOT.joinpath(*package.split(".")[1:]).glob("*.py"):
            for node in ast.walk(ast.parse(path.read_bytes())):
                if isinstance(node, ast.Import):
                    yield from (alias.name.partition(".")[0] for alias in node.names)
                elif isinstance(node, ast.ImportFrom) and not node.level:
                    yield node.module.partition(".")[0]


def used():
    modules = set(imported_modules()) - NOT_LIBRARIES
    return {DISTRIBUTIONS.get(module, module.replace("_", "-")) for module in modules} | USED_WITHOUT_IMPORT


@pytest.mark.slow
def test_every_imported_library_is_declared():
    assert used() - declared() == set()


@pytest.mark.slow
def test_every_declared_library_is_used():
    assert declared() - used() == set()
