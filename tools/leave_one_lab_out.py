"""Score each lab's curves with a prior that was fitted without them.

usage: leave_one_lab_out.py SCORE_PREDICTIONS.py MIGTUNE CURVES.csv...

Exits 1 if a figure is worse than docs/figures.md says.
"""

import runpy
import shlex
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

# In percent, in the scorer's order: median error, 90th percentile, bound held, missed, savings.
PUBLISHED = {"two runs": (3.2, 17.3, 91.2, 0.9, 87.9), "all but one": (3.1, 15.4, 92.5, 0.3, 95.6)}
HIGHER_IS_BETTER = (False, False, True, False, True)


def worse_figures(scenario: str, figures: dict[str, float]) -> list[str]:
    if scenario not in PUBLISHED:
        return []
    rows = zip(figures.items(), PUBLISHED[scenario], HIGHER_IS_BETTER, strict=True)
    return [
        f"{scenario}: {name} is {value:.1f}%, against {published}%"
        for (name, value), published, is_higher_better in rows
        if (round(value, 1) < published if is_higher_better else round(value, 1) > published)
    ]


def main() -> None:
    scorer, migtune, labs = runpy.run_path(sys.argv[1]), sys.argv[2], [Path(name) for name in sys.argv[3:]]
    results: list[Any] = []
    with tempfile.TemporaryDirectory() as scratch:
        prior, wrapper = Path(scratch, "prior.toml"), Path(scratch, "migtune")
        wrapper.write_text(f'#!/bin/sh\nexec {shlex.quote(migtune)} "$@" --prior {shlex.quote(str(prior))}\n')
        wrapper.chmod(0o700)
        for lab in labs:
            prior.write_bytes(subprocess.check_output([migtune, "fit-prior", *(f for f in labs if f != lab)]))
            curves = scorer["read_curves"](lab)
            cases = [(name, gpu, curve, *rest) for gpu, curve in curves for name, *rest in scorer["scenarios"](curve)]
            results += zip(cases, scorer["ask_migtune"](wrapper, cases), strict=True)
    worse: list[str] = []
    for scenario in scorer["BARS"]:
        figures = scorer["figures"]([result for result in results if result[0][0] == scenario])
        print(f"{scenario:26}", *(f"{name} {value:5.1f}%" for name, value in figures.items()), sep="  ")
        worse += worse_figures(scenario, figures)
    if worse:
        sys.exit("\n".join(worse))


if __name__ == "__main__":
    main()
