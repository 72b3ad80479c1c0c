"""Packages that declare plug-ins, laid out as an installer would."""

import os
import shutil
import tomllib

from support import ROOT, write

EXAMPLE = ROOT / "examples" / "plugin"


def install(site, name, source, **groups):
    """`groups` gives the names in `source` of the `readers` and the `checks`."""
    write(site / f"{name}.py", source)
    shutil.rmtree(site / "__pycache__", ignore_errors=True)
    write(site / f"{name}-1.0.dist-info" / "METADATA", f"Metadata-Version: 2.1\nName: {name}\nVersion: 1.0\n")
    sections = (
        f"[runlake.{group}]\n" + "".join(f"{each} = {name}:{each}\n" for each in names.split())
        for group, names in groups.items()
    )
    write(site / f"{name}-1.0.dist-info" / "entry_points.txt", "".join(sections))
    return os.environ | {"PYTHONPATH": str(site)}


def install_example(site):
    declared = tomllib.loads((EXAMPLE / "pyproject.toml").read_text())["project"]["entry-points"]
    groups = {
        group.removeprefix("runlake."): " ".join(target.partition(":")[2] for target in entries.values())
        for group, entries in declared.items()
    }
    return install(site, "runlake_example", (EXAMPLE / "runlake_example.py").read_text(), **groups)
