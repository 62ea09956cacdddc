"""The time to read a listing of 10,000 nodes, against one of 1,000. The nodes are made up."""

import json
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from measure import MIGTUNE

MOST_RATIO = 12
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


def seconds(write: Callable[[int], str], count: int, file: Path) -> float:
    file.write_text(write(count))
    times = []
    for _ in range(7):
        started = time.perf_counter()
        subprocess.run([MIGTUNE, "site", "--nodes", str(file)], stdout=subprocess.DEVNULL, check=True)
        times.append(time.perf_counter() - started)
    return min(times)


def main() -> None:
    ratios = []
    with tempfile.TemporaryDirectory() as scratch:
        for write in (scontrol, kubectl):
            few, many = (seconds(write, count, Path(scratch) / "listing") for count in (1000, 10_000))
            print(f"{write.__name__}: 1,000 nodes {few:.3f} s, 10,000 nodes {many:.3f} s, {many / few:.1f}x")
            ratios.append(many / few)
    sys.exit(max(ratios) > MOST_RATIO)


if __name__ == "__main__":
    main()
