"""The most memory that `serve` holds on the large synthetic site, under heavy loads on loopback, beside what it held before each."""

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

from large_site import DAY_S, Site, write_site
from measure import MIGTUNE, cost, fetch, serving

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


def four_periods(address: str) -> None:
    def read(days: int) -> None:
        since = int(time.time()) - days * DAY_S
        for route in ("/usage", "/usage.html", "/note.html"):
            fetch(f"http://{address}{route}?since={since}" + ("&owner=u7" if route == "/note.html" else ""))

    with ThreadPoolExecutor(4) as callers:
        list(callers.map(read, [3, 7, 14, 28] * 3))


def holds(load: Callable[[str], None], history: Path, site: Site) -> bool:
    with serving(history, site.nodes) as server:
        before = peak_mib(server.pid)
        load(server.address)
        after = peak_mib(server.pid)
    print(f"{load.__name__}: {after:.0f} MiB, from {before:.0f}: {after / before:.1f}x")
    return after < LIMIT_MIB


def main() -> int:
    with tempfile.TemporaryDirectory() as scratch:
        site = write_site(Path(scratch))
        history = Path(scratch, "history.db")
        cost([MIGTUNE, "import", site.runs, "--history", history])
        held = [holds(load, history, site) for load in (four_periods, unread_plans, largest_plan_body, four_reports)]
    return 0 if all(held) else 1


if __name__ == "__main__":
    sys.exit(main())
