"""The time to read a listing of 10,000 nodes, against one of 1,000. The nodes are made up."""

import json
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from measure import MIGTUNE

ROUNDS, MOST_RATIO = 21, 12
EXAMPLE = (Path(__file__).parents[1] / "examples/synthetic-scontrol.txt").read_text()


def scontrol(count: int) -> str:
    records = EXAMPLE.split("\n\n")
    nodes = [record for record in records if record.startswith("NodeName=")]
    copies = [nodes[number % len(nodes)].replace("NodeName=", f"NodeName=n{number}") for number in range(count)]
    return "\n\n".join(copies + records[len(nodes) :])


def kubectl(count: int) -> str:
    def node(number: int) -> dict[str, object]:
        labels = {"nvidia.com/gpu.product": "NVIDIA-A100-SXM4-80GB", "kubernetes.io/hostname": f"n{number}"}
        has = {"cpu": "64", "memory": "500Gi", "nvidia.com/gpu": "2", "nvidia.com/mig-1g.10gb": str(7 * (number % 3))}
        return {"kind": "Node", "metadata": {"name": f"n{number}", "labels": labels}, "status": {"allocatable": has}}

    return json.dumps({"kind": "List", "items": [node(number) for number in range(count)]})


def seconds(file: Path, repeats: int) -> float:
    """The mean time of one read."""
    started = time.perf_counter()
    for _ in range(repeats):
        subprocess.run([MIGTUNE, "site", "--nodes", str(file)], stdout=subprocess.DEVNULL, check=True)
    return (time.perf_counter() - started) / repeats


def ratio(write: Callable[[int], str], folder: Path) -> float:
    """A shared machine's speed drifts, so each large read is held against ten small ones just before it."""
    small, large = folder / "small", folder / "large"
    small.write_text(write(1000))
    large.write_text(write(10_000))
    rounds = [(seconds(small, 10), seconds(large, 1)) for _ in range(ROUNDS)]
    return statistics.median(many / few for few, many in rounds)


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        ratios = {write.__name__: ratio(write, Path(scratch)) for write in (scontrol, kubectl)}
    for name, times in ratios.items():
        print(f"{name}: 10,000 nodes take {times:.1f}x as long as 1,000")
    sys.exit(max(ratios.values()) > MOST_RATIO)


if __name__ == "__main__":
    main()
