"""How soon `serve` answers on the large synthetic site: after a write, beside plans, and for a plan itself."""

import random
import statistics
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from large_site import DAY_S, HEADER, Workload, letters, write_site
from measure import MIGTUNE, cost, fetch, least_cost, post_runs, serving

PAGES = [
    "/job?id=500000",
    "/",
    "/?search=bo",
    "/?search=500000",
    "/usage.html",
    "/usage.csv?by=workload&search=u7",
    "/plan.html",
    "/policy.html",
    "/site.html",
    "/note.html?owner=u7",
    "/recommend?action=move&limit=100&output=csv",
]
USAGE_DAYS = [1, 7, 28]
POLICY_CALLS = 100
WRITES = 3


def seconds_for(url: str) -> float:
    started = time.perf_counter()
    fetch(url)
    return time.perf_counter() - started


def seconds_to_post(url: str, row: str) -> float:
    started = time.perf_counter()
    post_runs(url, HEADER + row)
    return time.perf_counter() - started


def reads_after_a_write(url: str, command_s: float) -> None:
    """Each read is the first after a write of one run."""
    draw = random.Random(1)
    workload = Workload(7, activity=0.05, memory_mib=3000, seconds=3600, partition=0)
    now = int(time.time())
    periods = [f"{route}?since={now - days * DAY_S}" for route in ("/usage", "/usage.html") for days in USAGE_DAYS]
    writes = []
    for route in [*PAGES, *periods, f"/recommend?workload=u7/{letters(7)}&target=2h"]:
        reads = []
        for _ in range(WRITES):
            writes.append(seconds_to_post(url, workload.row(draw.randrange(10**7, 10**8), now - DAY_S, draw)))
            reads.append(seconds_for(url + route))
        print(f"{route}: {statistics.median(reads):.3f} s, {statistics.median(reads) / command_s:.3f}x the command")
    print(f"POST /runs: {statistics.median(writes):.2f} s, {statistics.median(writes) / command_s:.2f}x the command")


def policy_p99_s(url: str) -> float:
    return statistics.quantiles([seconds_for(f"{url}/policy?for=slurm") for _ in range(POLICY_CALLS)], n=100)[-1]


def policy_beside_plans(url: str) -> None:
    idle = policy_p99_s(url)
    done = threading.Event()

    def plan_on(limit_s: int) -> None:
        while not done.is_set():
            fetch(f"{url}/plan?time_limit={limit_s}s")

    with ThreadPoolExecutor(4) as callers:
        plans = [callers.submit(plan_on, limit_s) for limit_s in range(7, 11)]
        loaded = policy_p99_s(url)
        done.set()
    for plan in plans:
        plan.result()
    print(f"/policy's p99: {1000 * loaded:.0f} ms beside four plans, {1000 * idle:.0f} ms idle; {loaded / idle:.1f}x")


def write_beside_similar_names(folder: Path, names: int) -> float:
    """Return the seconds that one more member of a sweep takes to post."""
    draw = random.Random(1)
    member = Workload(0, activity=0.05, memory_mib=3000, seconds=3600, partition=0)
    start = int(time.time()) - DAY_S

    def row(number: int) -> str:
        return member.row(number, start - number, draw).replace(letters(0), f"sweep-{number}", 1)

    runs = folder / "sweep.csv"
    runs.write_text(HEADER + "".join(row(number) for number in range(names)))
    history = folder / f"sweep-{names}.db"
    cost([MIGTUNE, "import", runs, "--history", history])
    with serving(history) as server:
        return statistics.median(seconds_to_post(server.url, row(names + more)) for more in range(WRITES))


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        site = write_site(folder)
        history = folder / "history.db"
        cost([MIGTUNE, "import", site.runs, "--history", history])
        sources = ["--history", history, "--nodes", site.nodes, "--output=json"]
        command_s = least_cost([MIGTUNE, "usage", *sources]).wall_s
        print(f"usage: {command_s:.1f} s. plan: {cost([MIGTUNE, 'plan', *sources]).wall_s - command_s:.1f} s more")
        with serving(history, site.nodes) as server:
            for limit_s in (10, 1):
                print(f"/plan within {limit_s} s: {seconds_for(f'{server.url}/plan?time_limit={limit_s}s'):.1f} s")
            reads_after_a_write(server.url, command_s)
            policy_beside_plans(server.url)
        for names in (500, 50_000):
            print(f"POST /runs beside {names} similar names: {write_beside_similar_names(folder, names):.2f} s")


if __name__ == "__main__":
    main()
