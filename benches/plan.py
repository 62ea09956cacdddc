"""GPUs used and time, beside first-fit in arrival order and first-fit decreasing, on demands from Alibaba's trace.

usage: plan.py alibaba_2023_gpu_pods.csv

A pod gets the smallest A100-80GB profile that covers the part of a GPU that it asked for.
"""

import csv
import itertools
import json
import subprocess
import sys
import time
import tomllib
from collections import Counter
from pathlib import Path

from measure import MIGTUNE, ROOT, cost

GPU = "A100-80GB"
SHARES = {"1g.10gb": 1 / 7, "1g.20gb": 1 / 4, "2g.20gb": 2 / 7, "3g.40gb": 1 / 2, "4g.40gb": 4 / 7, "7g.80gb": 1.0}


def placements() -> dict[str, list[int]]:
    """Each profile's possible places, as a bit for each slot."""
    catalog = tomllib.loads((ROOT / "src/hardware/catalog.toml").read_text())
    profiles = next(gpu for gpu in catalog["gpu"] if gpu["name"] == GPU)["profiles"]
    return {p["name"]: [(2 ** p["size"] - 1) << start for start in p["starts"]] for p in profiles}


def first_fit(jobs: list[str]) -> tuple[int, float]:
    places, started = placements(), time.perf_counter()
    gpus: list[int] = []
    first_with_room = dict.fromkeys(SHARES, 0)
    for job in jobs:
        for at in itertools.count(first_with_room[job]):
            gpus += [0] * (at == len(gpus))
            if free := [slots for slots in places[job] if not slots & gpus[at]]:
                gpus[at] |= free[0]
                first_with_room[job] = at
                break
    return len(gpus), time.perf_counter() - started


def main() -> None:
    with Path(sys.argv[1]).open() as file:
        parts = [int(pod["gpu_milli"]) / 1000 for pod in csv.DictReader(file)]
    arrivals = [next(name for name, share in SHARES.items() if share >= part) for part in parts if part < 0.58]
    for size in (8, 100, 1000, 10_000):
        jobs, held = [], 0.0
        for job in itertools.cycle(arrivals):
            if (held := held + SHARES[job]) > size:
                break
            jobs.append(job)
        demand = ",".join(f"{name}={count}" for name, count in Counter(jobs).items())
        command = [MIGTUNE, "plan", "--gpu", GPU, "--gpus", str(2 * size), "--demand", demand, "--output", "json"]
        plan, wall = json.loads(subprocess.check_output(command)), min(cost(command) for _ in range(3)).wall_s
        peers = [first_fit(order) for order in (jobs, sorted(jobs, key=SHARES.__getitem__, reverse=True))]
        assert plan["optimal"] and not plan["unplaced"] and plan["gpus_used"] <= min(used for used, _ in peers)
        print(
            *(f"{used} GPUs in {1000 * seconds:.1f} ms" for used, seconds in [(plan["gpus_used"], wall), *peers]),
            sep="; ",
        )


if __name__ == "__main__":
    main()
