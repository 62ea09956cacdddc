"""`import`, `plan`, `/plan`, `/usage` and `/policy` on a million dated, synthetic runs. Exits 1 if one misses its bar."""

import json
import random
import statistics
import sys
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from measure import MIGTUNE, cost, cpu_seconds, fetch, free_address, server

RUNS, WORKLOADS, NODES, DAYS = 1_000_000, 10_000, 250, 28
DAY_S = 86_400
END = int(time.time())
MOST_IMPORT_MIB, MOST_OVER_LIMIT, MOST_SLOWER_POLICY = 200, 1.2, 3
POLICY_CALLS = 100


def write_site(runs: Path, nodes: Path) -> None:
    """The jobs keep the GPUs nearly full. One node in five has some slices."""
    draw = random.Random(1)
    kinds = [(draw.choice([0.01, 0.05, 0.2, 0.9]), draw.choice([3, 8, 15, 30, 60]) * 1000) for _ in range(WORKLOADS)]
    with runs.open("w") as out:
        out.write("workload,gpu,profile,duration_s,sm_active,memory_used_mib,outcome,started_at\n")
        for _ in range(RUNS):
            number, seconds = draw.randrange(WORKLOADS), draw.randrange(4000, 4600)
            (activity, mib), start = kinds[number], END - seconds - draw.randrange((DAYS - 1) * DAY_S)
            out.write(f"u{number % 200}/w{number},A100-80GB,full,{seconds},{activity},{mib},ok,{start}\n")
    fleet: list[object] = [{"name": f"n{number}", "gpu": "A100-80GB", "count": 8} for number in range(NODES * 4 // 5)]
    cut = [{"instances": ["3g.40gb", "2g.20gb", "1g.10gb", "1g.10gb"]}] * 8
    fleet += [{"name": f"cut{number}", "gpu": "A100-80GB", "gpus": cut} for number in range(NODES // 5)]
    nodes.write_text(json.dumps({"nodes": fleet}))


def seconds_for(url: str) -> float:
    started = time.perf_counter()
    fetch(url)
    return time.perf_counter() - started


def imports_in_little_memory(runs: Path, history: Path) -> bool:
    took = cost([MIGTUNE, "import", runs, "--history", history])
    print(f"import: {took.wall_s:.1f} s, {took.peak_mib:.0f} MiB")
    return took.peak_mib < MOST_IMPORT_MIB


def command_keeps_its_limit(history: Path, nodes: Path) -> bool:
    """`usage` reads, sizes and decides as `plan` does, so its time is that of loading."""
    sources = ["--history", history, "--nodes", nodes, "--output", "json"]
    loading, whole = (cost([MIGTUNE, command, *sources]).wall_s for command in ("usage", "plan"))
    print(f"plan: {whole:.1f} s, of which loading {loading:.1f} s; the rest is {(whole - loading) / 10:.2f}x the limit")
    return whole - loading <= MOST_OVER_LIMIT * 10


def route_keeps_its_limit(url: str, pid: int, limit_s: int) -> bool:
    before = cpu_seconds(pid)
    took = seconds_for(f"{url}/plan?time_limit={limit_s}s")
    print(f"/plan within {limit_s} s: {took / limit_s:.2f}x the limit, {cpu_seconds(pid) - before:.1f} s of CPU")
    return took <= MOST_OVER_LIMIT * limit_s


def report_usage(url: str) -> None:
    whole, day, again = (seconds_for(f"{url}/usage?since={END - days * DAY_S}") for days in (DAYS, 1, 1))
    print(f"/usage: {whole:.2f} s for {DAYS} days; {day / whole:.2f}x that for a day, {again / whole:.2f}x again")


def policy_p99_s(url: str) -> float:
    """The first call is not counted, since it decides the Actions."""
    fetch(f"{url}/policy?for=slurm")
    return statistics.quantiles([seconds_for(f"{url}/policy?for=slurm") for _ in range(POLICY_CALLS)], n=100)[-1]


def policy_stays_quick(url: str) -> bool:
    idle, done = policy_p99_s(url), threading.Event()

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
    return loaded <= MOST_SLOWER_POLICY * idle


def wait_until_idle(pid: int) -> None:
    """A server that has just started makes a plan for its pages."""
    for _ in range(120):
        before = cpu_seconds(pid)
        time.sleep(1)
        if cpu_seconds(pid) - before < 0.05:
            return


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        runs, nodes, history = (Path(scratch, name) for name in ("runs.csv", "nodes.json", "h.db"))
        write_site(runs, nodes)
        held = [imports_in_little_memory(runs, history), command_keeps_its_limit(history, nodes)]
        address = free_address()
        url = f"http://{address}"
        with server([MIGTUNE, "serve", "--listen", address, "--history", history, "--nodes", nodes], url) as pid:
            wait_until_idle(pid)
            held += [route_keeps_its_limit(url, pid, limit_s) for limit_s in (10, 1)]
            report_usage(url)
            held.append(policy_stays_quick(url))
    sys.exit(not all(held))


if __name__ == "__main__":
    main()
