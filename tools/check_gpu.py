"""Check the exporter against nvidia-smi, idle and under load, and watch it for leaks. It changes nothing on the GPU."""

import argparse
import contextlib
import os
import re
import signal
import socket
import subprocess
import sys
import time
import urllib.request
from collections.abc import Iterator
from pathlib import Path
from xml.etree import ElementTree

MIB = 2**20
# A metric, where nvidia-smi's XML has it, its unit there, and how far two readings a moment apart may differ.
BOARD = [
    ("gpu_temperature_celsius", ["temperature/gpu_temp"], 1, 3),
    ("gpu_power_watts", [f"gpu_power_readings/{kind}power_draw" for kind in ("", "average_", "instant_")], 1, 30),
]
MEMORY = [
    ("instance_memory_used_bytes", ["fb_memory_usage/used"], MIB, 64),
    ("instance_memory_total_bytes", ["fb_memory_usage/total"], MIB, 1),
]
MOST_GROWTH_MIB = 20


@contextlib.contextmanager
def running(command: list[str]) -> Iterator[subprocess.Popen[bytes]]:
    with subprocess.Popen(command, stdout=sys.stderr, start_new_session=True) as process:
        try:
            yield process
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGTERM)


def scrape(address: str) -> str:
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with direct.open(f"http://{address}/metrics", timeout=60) as reply:
        return str(reply.read().decode())


def exported(page: str, metric: str, labels: list[str]) -> float | None:
    lines = (line for line in page.splitlines() if line.startswith(f"migtune_{metric}{{"))
    return next((float(line.split()[-1]) for line in lines if all(label in line for label in labels)), None)


def printed(element: ElementTree.Element, paths: list[str]) -> float | None:
    numbers = (re.match(r"[\d.]+", element.findtext(path, "")) for path in paths)
    return next((float(number[0]) for number in numbers if number), None)


def compare(page: str) -> bool:
    """Print each reading beside nvidia-smi's, and say whether there were some and all agree."""
    verdicts = []
    for gpu in ElementTree.fromstring(subprocess.check_output(["nvidia-smi", "-q", "-x"])).iter("gpu"):
        print(f"{gpu.findtext('product_name')}, {gpu.get('id')}")
        readings = [(gpu, row) for row in BOARD]
        readings += [(device, row) for device in gpu.findall("mig_devices/mig_device") or [gpu] for row in MEMORY]
        for element, (metric, paths, unit, tolerance) in readings:
            instance = element.findtext("gpu_instance_id")
            labels = [f'gpu_uuid="{gpu.findtext("uuid")}"', f'gpu_instance="{instance}"' if instance else ""]
            ours, theirs = exported(page, metric, labels), printed(element, paths)
            if theirs is None:
                continue
            verdicts.append(ours is not None and abs(ours / unit - theirs) <= tolerance)
            shown = "absent" if ours is None else f"{ours / unit:.0f}"
            name = metric.replace("_bytes", "_mib") + (f" of instance {instance}" if instance else "")
            print(f"  {'ok' if verdicts[-1] else 'DIFFERS':8}{name}: {shown}; nvidia-smi {theirs:.0f}")
    print(*(line for line in page.splitlines() if re.match(r"migtune_(\w+_active_ratio|source_up)", line)), sep="\n")
    return bool(verdicts) and all(verdicts)


def held(pid: int) -> tuple[int, float]:
    """The fewest descriptors within a second, since a cycle opens some for a moment, and the resident MiB."""
    counts = []
    for _ in range(50):
        counts.append(len(list(Path(f"/proc/{pid}/fd").iterdir())))
        time.sleep(0.02)
    return min(counts), int(Path(f"/proc/{pid}/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE") / MIB


def watch(pid: int, seconds: float) -> bool:
    descriptors, memory = held(pid)
    time.sleep(seconds)
    later_descriptors, later_memory = held(pid)
    is_level = later_descriptors <= descriptors and later_memory <= memory + MOST_GROWTH_MIB
    print(f"  {'ok' if is_level else 'GROWS':8}descriptors: {descriptors}, then {later_descriptors}", end="; ")
    print(f"MiB: {memory:.0f}, then {later_memory:.0f}")
    return is_level


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--migtune", default="migtune", help="the program to check")
    parser.add_argument("--settle", type=float, default=20, help="seconds to wait before each comparison")
    parser.add_argument("--watch", type=float, default=60, help="seconds to watch for leaks, at five cycles a second")
    parser.add_argument("load", nargs="+", help="after --, a command that keeps a GPU steadily busy")
    flags = parser.parse_args()
    with socket.create_server(("127.0.0.1", 0)) as probe:
        address = f"127.0.0.1:{probe.getsockname()[1]}"
    print(subprocess.check_output([flags.migtune, "--version"], text=True), end="")
    with running([flags.migtune, "exporter", "--listen", address, "--interval", "200ms"]) as exporter:
        time.sleep(flags.settle)
        print("\nIdle")
        passed = [compare(scrape(address)), watch(exporter.pid, flags.watch)]
        with running(flags.load) as load:
            time.sleep(flags.settle)
            print("\nUnder load")
            passed += [compare(scrape(address)), watch(exporter.pid, flags.watch), load.poll() is None]
            if not passed[-1]:
                print("  The load ended before the check did; give one that runs longer.")
    print("\nAll agree." if all(passed) else "\nSomething differs. Please attach this report to a bug.")
    return 0 if all(passed) else 1


if __name__ == "__main__":
    sys.exit(main())
