"""Run the benchmarks on a quiet machine, and print each figure beside its target.

    uv run --all-extras --no-extra pandas --all-groups benchmarks/run.py [NAME...]

LIVE_RUNS and KILLS in the environment make `week` and `soak` smaller.
Exits with 1 if a target is missed. The logs take 13 GB in the temporary folder, and are kept for the next time.
"""

import subprocess
import sys
import tempfile
from pathlib import Path

import growing
import linking
import loading
import object_storage
import page
import querying
import serving
import soak

HERE = Path(__file__).parent
BENCHMARKS = {
    "start": querying.start_up,
    "states": loading.trainer_states,
    "pandas": loading.json_and_pandas,
    "tables": loading.tables,
    "scale": loading.ten_times_the_runs,
    "runs": loading.cost_of_a_run,
    "queries": querying.sixty_million_points,
    "upkeep": querying.many_small_loads,
    "linking": linking.joins_and_cost,
    "page": page.everything,
    "bucket": object_storage.requests_and_bytes,
    "dask": object_storage.loads_on_dask,
    "network": serving.slow_storage,
    "live": serving.new_lines,
    "commits": serving.constant_commits,
    "week": growing.a_week_of_live_runs,
    "soak": soak.killed_loads_of_live_logs,
}
# These need packages that the project's environment is better without.
SCRIPTS = {
    "tensorboard": ["--with", "tensorboard-data-server==0.7.2", HERE / "tensorboard_scalars.py"],
    "postgres": ["--extra", "postgres", HERE / "postgres_export.py"],
}


def holds(name: str) -> bool:
    if name in SCRIPTS:
        return subprocess.run(["uv", "run", "--quiet", *SCRIPTS[name]]).returncode == 0
    with tempfile.TemporaryDirectory() as scratch:
        results = list(BENCHMARKS[name](Path(scratch)))
    for each in results:
        print(each, flush=True)
    return all(each.holds for each in results)


if __name__ == "__main__":
    known = [*BENCHMARKS, *SCRIPTS]
    if not set(sys.argv[1:]) <= set(known):
        sys.exit(f"{__doc__}\nNames: {', '.join(known)}")
    verdicts = [holds(name) for name in sys.argv[1:] or known]
    sys.exit(not all(verdicts))
