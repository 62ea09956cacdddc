"""How well evidence alone names the pods of score_fleet.py's simulated Kubernetes fleet.

usage: score_naming.py CHECKS MIGTUNE    (CHECKS is the folder with score_fleet.py)

The fleet is recorded from Prometheus. Each run then gets its pod's own name back, as if there were no convention
for names, owners or labels, and is imported again.
"""

import csv
import importlib
import io
import subprocess
import sys
import tempfile
from collections import Counter, defaultdict
from pathlib import Path
from typing import Any

LEAST_NAMED, SEEDS = 0.9, (1, 2, 3)


def migtune(*arguments: object, stdin: str = "") -> str:
    command = [sys.argv[2], *map(str, arguments)]
    return subprocess.run(command, input=stdin, stdout=subprocess.PIPE, text=True, check=True).stdout


def stored(history: Path) -> list[dict[str, str]]:
    return list(csv.DictReader(io.StringIO(migtune("history", "export", "--history", history))))


def without_conventions(rows: list[dict[str, str]]) -> str:
    text = io.StringIO()
    table = csv.DictWriter(text, rows[0])
    table.writeheader()
    table.writerows(row | {"workload": row["job_id"], "name_from": "name", "kind": "", "parent_id": ""} for row in rows)
    return text.getvalue()


def score(hours_of_jobs: list[tuple[Any, float]], name_of: dict[str, str]) -> tuple[float, int]:
    """The part of the hours whose true workload is exactly one of migtune's, and how many names cover several."""
    found: defaultdict[object, set[str]] = defaultdict(set)
    for job, _ in hours_of_jobs:
        found[job.workload].update(name_of[pod] for pod in job.ids if pod in name_of)
    users = Counter(name for names in found.values() for name in names)
    exact = {workload for workload, names in found.items() if len(names) == 1 and users[min(names)] == 1}
    named = sum(hours for job, hours in hours_of_jobs if job.workload in exact)
    return named / sum(hours for _, hours in hours_of_jobs), sum(count > 1 for count in users.values())


def main() -> None:
    sys.path.insert(0, sys.argv[1])
    checks, has_held = importlib.import_module("score_fleet"), True
    for seed in SEEDS:
        fleet = checks.Fleet("kubernetes", seed)
        with tempfile.TemporaryDirectory() as scratch:
            recorded, renamed = Path(scratch, "recorded.db"), Path(scratch, "renamed.db")
            with checks.source(fleet, "kubernetes", Path(scratch)) as flags:
                migtune("import", *flags, "--history", recorded)
            migtune("import", "-", "--history", renamed, stdin=without_conventions(stored(recorded)))
            name_of = {row["job_id"]: row["workload"] for row in stored(renamed)}
        named, merged = score([(job, fleet.hours(job)) for job in fleet.past], name_of)
        print(f"seed {seed}: {named:.1%} of the hours rightly named, {merged} names cover several workloads")
        has_held &= named >= LEAST_NAMED and not merged
    sys.exit(not has_held)


if __name__ == "__main__":
    main()
