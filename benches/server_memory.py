"""The most memory that `serve` holds under three heavy loads on loopback, beside what it held before each."""

import contextlib
import json
import socket
import sys
import tempfile
import time
import urllib.error
import urllib.request
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from measure import MIGTUNE, cost, fetch, free_address, server

from history import write_runs

LIMIT_MIB = 1024


def peak_mib(pid: int) -> float:
    line = next(line for line in Path(f"/proc/{pid}/status").read_text().splitlines() if line.startswith("VmHWM"))
    return int(line.split()[1]) / 1024


def unread_plans(address: str) -> None:
    body = json.dumps({"gpu": "A100-80GB", "demand": {"1g.10gb": 200_000}})
    host, port = address.split(":")
    with contextlib.ExitStack() as clients:
        for _ in range(60):
            client = clients.enter_context(socket.create_connection((host, int(port))))
            head = f"POST /plan HTTP/1.1\r\nhost: {address}\r\ncontent-length: {len(body)}\r\n\r\n"
            client.sendall((head + body).encode())
            client.recv(1)
            time.sleep(0.05)


def largest_plan_body(address: str) -> None:
    nodes = [{"name": f"n{number}", "gpu": "A30", "count": 1} for number in range(95_000)]
    body = json.dumps({"gpu": "A30", "demand": {"1g.6gb": 5}, "nodes": nodes}, separators=(",", ":")).encode()
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with direct.open(f"http://{address}/plan", body, timeout=120) as reply:
        reply.read()


def four_reports(address: str) -> None:
    def ask(query: str) -> None:
        # The server may turn away a caller that has waited too long.
        with contextlib.suppress(urllib.error.HTTPError):
            fetch(f"http://{address}/recommend{query}")

    with ThreadPoolExecutor(4) as callers:
        list(callers.map(ask, [f"?target={hours}h" for hours in range(1, 5)]))
        list(callers.map(ask, [""] * 4))


def holds(load: Callable[[str], None], history: Path) -> bool:
    address = free_address()
    with server([MIGTUNE, "serve", "--listen", address, "--history", history], f"http://{address}/") as pid:
        before = peak_mib(pid)
        load(address)
        after = peak_mib(pid)
    print(f"{load.__name__}: {after:.0f} MiB, from {before:.0f}: {after / before:.1f}x")
    return after < LIMIT_MIB


def main() -> int:
    with tempfile.TemporaryDirectory() as scratch:
        runs, history = Path(scratch, "runs.csv"), Path(scratch, "h.db")
        write_runs(runs, 10_000)
        cost([MIGTUNE, "import", runs, "--history", history])
        held = [holds(load, history) for load in (unread_plans, largest_plan_body, four_reports)]
    return 0 if all(held) else 1


if __name__ == "__main__":
    sys.exit(main())
