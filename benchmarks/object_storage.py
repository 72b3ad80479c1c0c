"""A warehouse in a bucket that takes 30 ms a request, and loads on Dask. They need all extras and groups."""

import math
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import logs
from measure import REPEATS, RUNLAKE, Result, prefect_server, ratio, require, seconds
from proxy import Proxy, proxied_s3
from querying import CURVE, LEADERBOARD

import runlake
from runlake.warehouse.storage.manifest import read_snapshot

DELAY_S = 0.03
POINTS_OF_A_RUN = 6080


@contextmanager
def slow_bucket() -> Iterator[tuple[Proxy, str]]:
    import botocore.session

    with proxied_s3() as proxy:
        for name in [name for name in os.environ if name.startswith("AWS_")]:
            del os.environ[name]
        os.environ.update(proxy.environment)
        name = f"benchmark-{os.urandom(4).hex()}"
        botocore.session.get_session().create_client("s3").create_bucket(Bucket=name)
        proxy.delay_s = DELAY_S
        yield proxy, f"s3://{name}"


def requests_and_bytes(scratch: Path) -> Iterator[Result]:
    with slow_bucket() as (proxy, bucket):
        for runs in 1000, 10_000:
            folder, lake = logs.states(runs), f"{bucket}/{runs}"
            for work, arguments, target in (
                ("first load", ("ingest", folder), math.inf),
                ("unchanged load", ("ingest", folder), 20),
                ("`runs`", ("runs",), 20),
                ("leaderboard in SQL", ("sql", LEADERBOARD), 20),
            ):
                proxy.requests.clear()
                took = seconds(RUNLAKE, *arguments, "-w", lake)
                yield Result(f"Requests, {runs:,} runs: {work}", f"{took:.2f} s", len(proxy.requests), target)
        size = sum(file.size for file in read_snapshot(lake).manifest.live)
        proxy.requests.clear()
        took = seconds(RUNLAKE, "sql", CURVE.format(run=4321), "-w", lake, "-o", scratch / "curve.csv")
        require(len((scratch / "curve.csv").read_text().splitlines()) == 1001, "the curve lacks points")
        fetched = sum(each.size for each in proxy.requests)
        measured = f"{fetched / 1e6:.1f} MB / {size / 1e6:.0f} MB, {len(proxy.requests)} requests, {took:.2f} s"
        yield Result("One run's curve, % of 60.8M points' bytes", measured, 100 * fetched / size, 5)


def loads_on_dask(scratch: Path) -> Iterator[Result]:
    """Prefect's server and the cluster are running already, on the same cores."""
    import distributed

    def load(place: object, *options: object, runs: int = 1000) -> float:
        lake = f"{place}/{os.urandom(4).hex()}"
        took = seconds(RUNLAKE, "ingest", logs.states(runs), "-w", lake, *options)
        with runlake.connect(lake) as connection:
            points = connection.execute("select count(*) from metrics").fetchall()
        require(points == [(runs * POINTS_OF_A_RUN,)], f"{lake} has {points} points")
        shutil.rmtree(lake, ignore_errors=True)
        return took

    with (
        slow_bucket() as (_, bucket),
        prefect_server(scratch),
        distributed.LocalCluster(
            n_workers=0, threads_per_worker=1, host="127.0.0.1", dashboard_address=None
        ) as cluster,
    ):
        dask = "--dask", cluster.scheduler_address
        for workers in 1, 2:
            cluster.scale(workers)
            cluster.wait_for_workers(workers)
            load(scratch, *dask)  # A worker imports runlake once.
            ways = {"Dask": (scratch, *dask)}
            if workers == 2:
                ways |= {"Local, to a bucket": (bucket,), "Dask, to a bucket": (bucket, *dask)}
            rounds = [[load(*way) for way in ((scratch, "--workers", workers), *ways.values())] for _ in range(REPEATS)]
            local, *others = zip(*rounds, strict=True)
            for name, times in zip(ways, others, strict=True):
                yield ratio(f"{name} / local, {workers} worker(s)", times, local, math.inf)
        large = [(load(scratch, runs=10_000), load(scratch, *dask, runs=10_000)) for _ in range(REPEATS)]
        local, on_dask = zip(*large, strict=True)
        yield ratio("Dask / local, 2 workers, 10,000 runs", on_dask, local, 1.5)
