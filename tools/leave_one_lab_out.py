"""Score each lab's curves with a prior that was fitted without them.

usage: leave_one_lab_out.py SCORE_PREDICTIONS.py MIGTUNE CURVES.csv...
"""

import runpy
import shlex
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any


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
    for scenario in scorer["BARS"]:
        figures = scorer["figures"]([result for result in results if result[0][0] == scenario])
        print(f"{scenario:26}", *(f"{name} {value:5.1f}%" for name, value in figures.items()), sep="  ")


if __name__ == "__main__":
    main()
