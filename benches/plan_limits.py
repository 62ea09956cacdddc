"""The time that large plans take, as a multiple of their time limit. The history is synthetic.

usage: plan_limits.py FOLDER    (with services-runs.csv and services-targets.yaml)
"""

import json
import random
import sys
import tempfile
from pathlib import Path

from measure import MIGTUNE, cost

RUNS, WORKLOADS, NODES, DAYS = 100_000, 2_000, 1_000, 2
MOST_OVER = 1.5


def history() -> str:
    draw = random.Random(1)
    kinds = [(draw.choice([0.01, 0.05, 0.2, 0.9]), draw.choice([3, 8, 15, 30, 60]) * 1000) for _ in range(WORKLOADS)]
    rows = ["workload,gpu,profile,gpu_count,duration_s,sm_active,memory_used_mib,started_at"]
    for _ in range(RUNS):
        number = draw.randrange(WORKLOADS)
        (activity, mib), gpus = kinds[number], 4 if number % 50 == 0 else 1
        seconds, start = draw.uniform(12_000, 15_000), 1_772_409_600 + draw.randrange(DAYS * 86_400)
        rows.append(f"w{number},A100-80GB,full,{gpus},{seconds:.0f},{activity},{mib},{start}")
    return "\n".join(rows)


def report(name: str, arguments: list[object], limit_s: float, most: float) -> bool:
    took = cost([MIGTUNE, "plan", *arguments, "--output", "json"])
    print(f"{name}: {took.wall_s:.1f} s, {took.wall_s / limit_s:.2f}x the limit, {took.peak_mib:.0f} MiB")
    return took.wall_s <= most * limit_s


def main() -> None:
    folder = Path(sys.argv[1])
    services: list[object] = [folder / "services-runs.csv", "--targets", folder / "services-targets.yaml"]
    held = [report("500 services on 350 GPUs", [*services, "--gpus", 350, "--time-limit", "2s"], 2, MOST_OVER)]
    with tempfile.TemporaryDirectory() as scratch:
        runs, nodes = Path(scratch, "runs.csv"), Path(scratch, "nodes.json")
        runs.write_text(history())
        fleet = [{"name": f"n{number}", "gpu": "A100-80GB", "count": 8} for number in range(NODES)]
        nodes.write_text(json.dumps({"nodes": fleet}))
        for goal in ("waits", "gpus"):
            held.append(
                report(f"{RUNS} runs on {NODES} nodes, {goal}", [runs, "--nodes", nodes, "--goal", goal], 10, 1)
            )
    sys.exit(not all(held))


if __name__ == "__main__":
    main()
