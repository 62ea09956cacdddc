"""How far a plan's replay of today's layouts is from the real waits, on score_site.py's simulated Slurm site.

usage: check_replay.py CHECKS MIGTUNE    (CHECKS is the folder with score_site.py)

The real waits are the simulator's own, and not migtune's reading of them. Exits 1 if a plan is not advised, or if
migtune's figure for what really happened is not the simulator's.
"""

import importlib
import json
import statistics
import sys
import tempfile
from pathlib import Path
from types import ModuleType
from typing import Any

SEEDS = range(1, 10)
MOST_ERROR_OF_OBSERVED = 0.01


def plan_and_real_wait(score_site: ModuleType, seed: int) -> tuple[Any, float]:
    """The default plan after the site's first two weeks, and the mean wait of the jobs that started in them."""
    site = score_site.Site(seed)
    score_site.serve(site, score_site.BEFORE)
    with tempfile.TemporaryDirectory() as folder:
        operator = score_site.Operator(sys.argv[2], site, Path(folder))
        operator.record(0, score_site.BEFORE)
        flags = ["--nodes", "site.txt", "--targets", "targets.yaml", "--output", "json"]
        plan = json.loads(operator.migtune("plan", operator.until, *flags))
    waits = [attempt.start - attempt.submit for attempt in site.placed if attempt.start < score_site.BEFORE]
    return plan, statistics.mean(waits)


def main() -> None:
    sys.path.insert(0, sys.argv[1])
    score_site = importlib.import_module("score_site")
    print("simulated site, mean waits in minutes\nseed   real  as read  replayed  ratio  advice")
    is_short = False
    for seed in SEEDS:
        plan, real = plan_and_real_wait(score_site, seed)
        replay = plan["replay"]
        observed, replayed = replay["observed"]["mean_wait_s"], replay["today"]["mean_wait_s"]
        minutes = f"{real / 60:7.1f}{observed / 60:9.1f}{replayed / 60:10.1f}"
        print(f"{seed:4}{minutes}{replayed / real:7.2f}  {replay['advice']}")
        if replay["advice"] != "apply" or abs(observed / real - 1) > MOST_ERROR_OF_OBSERVED:
            is_short = True
    sys.exit(is_short)


if __name__ == "__main__":
    main()
