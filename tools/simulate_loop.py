"""Simulate the policy's loop on measured curves: whole-GPU runs with no counters, then up to three trials for each.

usage: simulate_loop.py SCORE_PREDICTIONS.py MIGTUNE CURVES.csv...

The times are measured. The curves have no memory peaks, so every job is given a small one. Exits 1 if short of a bar.
"""

import json
import runpy
import subprocess
import sys
import tempfile
from collections import defaultdict
from pathlib import Path
from typing import Any

TARGET, TRIALS = 1.25, 3
LEAST_SAVINGS, MOST_MISSED = 0.85, 0.01
HEADER = "workload,gpu,profile,duration_s,memory_used_mib,scheduler,policy,started_at\n"
# A workload's seconds on each profile that was measured.
Curve = dict[str, float]


class Cluster:
    """Workloads that were all measured on the same profiles, and a fleet with plenty of each."""

    def __init__(self, migtune: str, folder: Path, gpu: str, curves: list[Curve]) -> None:
        self.migtune, self.folder, self.gpu = migtune, folder, gpu
        self.curves = {f"u/w{number}": curve for number, curve in enumerate(curves)}
        self.profiles, self.day = list(curves[0]), 0
        gpus = [{"instances": [profile]} if profile != "full" else {} for profile in self.profiles]
        nodes = [{"name": f"n{number}", "gpu": gpu, "gpus": gpus} for number in range(len(curves) + 1)]
        (folder / "nodes.json").write_text(json.dumps({"nodes": nodes}))

    def call(self, *arguments: str, stdin: str = "") -> str:
        command = [self.migtune, *arguments, "--history", str(self.folder / "history.db")]
        return subprocess.run(command, input=stdin, text=True, capture_output=True, check=True).stdout

    def run(self, day: int, jobs: dict[str, str], mark: str) -> None:
        self.day = day
        rows = (f"{w},{self.gpu},{p},{self.curves[w][p]},1000,slurm,{mark},2026-03-{day:02}\n" for w, p in jobs.items())
        self.call("import", "-", stdin=HEADER + "".join(rows))

    def policy(self, field: str) -> dict[str, str]:
        flags = [
            "--for",
            "slurm",
            "--mode",
            "apply",
            "--trials",
            f"--until=2026-03-{self.day + 1:02}",
            "--profiles",
            ",".join(self.profiles),
        ]
        reply = self.call("policy", *flags, "--nodes", str(self.folder / "nodes.json"), "--output", "json")
        applied = (entry for entry in json.loads(reply)["entries"] if entry["mode"] == "apply" and entry[field])
        return {entry["workload"]: entry[field]["profile"] for entry in applied}

    def loop(self) -> tuple[list[tuple[Curve, str]], list[float]]:
        """Each curve with the profile that it ends on, and the slowdown of each trial."""
        for day in (1, 2):
            self.run(day, dict.fromkeys(self.curves, "full"), "")
        slowdowns: list[float] = []
        for day in range(3, 3 + TRIALS):
            if trials := self.policy("trial"):
                self.run(day, trials, "trial")
                slowdowns += [self.curves[w][p] / self.curves[w]["full"] for w, p in trials.items()]
        applied = self.policy("slice")
        return [(curve, applied.get(workload, "full")) for workload, curve in self.curves.items()], slowdowns


def by_profiles(scorer: dict[str, Any], files: list[str]) -> dict[tuple[str, ...], list[Curve]]:
    groups: dict[tuple[str, ...], list[Curve]] = defaultdict(list)
    for gpu, sizes in (found for file in files for found in scorer["read_curves"](Path(file))):
        names = [*scorer["PROFILES"][gpu][:-1], "full"]
        curve = {names[size]: seconds for size, (seconds, _) in sorted(sizes.items())}
        groups[gpu, *curve].append(curve)
    return groups


def main() -> None:
    scorer, ends, trials = runpy.run_path(sys.argv[1]), [], []
    for (gpu, *_), curves in by_profiles(scorer, sys.argv[3:]).items():
        with tempfile.TemporaryDirectory() as scratch:
            ended, slowdowns = Cluster(sys.argv[2], Path(scratch), gpu, curves).loop()
        ends += ended
        trials += slowdowns
    share = {
        name: part for names in scorer["PROFILES"].values() for name, part in zip(names, scorer["SHARE"], strict=True)
    }

    def freed(curve: Curve, profile: str) -> float:
        return 1 - share.get(profile, 1) if curve[profile] <= TARGET * curve["full"] else 0.0

    savings = sum(freed(*end) for end in ends) / sum(max(freed(curve, p) for p in curve) for curve, _ in ends)
    missed = sum(curve[profile] > TARGET * curve["full"] for curve, profile in ends) / len(ends)
    late = sorted(slowdown for slowdown in trials if slowdown > TARGET)
    print(f"{len(ends)} workloads: {savings:.1%} of the possible savings, {missed:.1%} miss {TARGET}x")
    print(
        f"{len(late)} of {len(trials)} trials were late: {late[len(late) // 2]:.2f}x at the median, {late[-1]:.2f}x at worst"
    )
    sys.exit(savings < LEAST_SAVINGS or missed > MOST_MISSED)


if __name__ == "__main__":
    main()
