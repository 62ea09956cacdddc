"""The baseline for `recommend`: read a runs CSV and fit Amdahl's law to each workload, with the standard library."""

import csv
import statistics
import sys
from collections import defaultdict
from pathlib import Path


def main() -> None:
    points: dict[str, tuple[list[float], list[float]]] = defaultdict(lambda: ([], []))
    with Path(sys.argv[1]).open(newline="") as file:
        for row in csv.DictReader(file):
            inverse_slices, seconds = points[row["workload"]]
            inverse_slices.append(1 / (7 if row["profile"] == "full" else int(row["profile"][0])))
            seconds.append(float(row["duration_s"]))
    for workload, (inverse_slices, seconds) in points.items():
        parallel, serial = statistics.linear_regression(inverse_slices, seconds)
        print(workload, serial, parallel)


if __name__ == "__main__":
    main()
