"""What the benchmarks share: timing a command, and running a server on loopback."""

import contextlib
import os
import socket
import subprocess
import time
import urllib.error
import urllib.request
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
MIGTUNE = str(ROOT / "target/release/migtune")


@dataclass(frozen=True, order=True)
class Cost:
    wall_s: float
    cpu_s: float
    peak_mib: float


def cost(command: Sequence[object], stdin: str = "") -> Cost:
    """Run a command under GNU time, whose own small process keeps this one's memory out of the peak."""
    timed = ["/usr/bin/time", "-f", "%U %S %M", *map(str, command)]
    started = time.perf_counter()
    done = subprocess.run(timed, input=stdin, text=True, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, check=False)
    wall = time.perf_counter() - started
    if done.returncode:
        raise RuntimeError(done.stderr)
    user, system, peak = map(float, done.stderr.split()[-3:])
    return Cost(wall, user + system, peak / 1024)


def free_address() -> str:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return f"127.0.0.1:{probe.getsockname()[1]}"


def fetch(url: str) -> bytes:
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(url, timeout=120) as reply:
        return bytes(reply.read())


@contextlib.contextmanager
def server(command: Sequence[object], ready_url: str, env: Mapping[str, str] | None = None) -> Iterator[int]:
    """Yield the server's process id once it answers."""
    environment = {**os.environ, **(env or {})}
    with subprocess.Popen([str(word) for word in command], stderr=subprocess.DEVNULL, env=environment) as process:
        try:
            for _ in range(1200):
                with contextlib.suppress(urllib.error.URLError, ConnectionError):
                    fetch(ready_url)
                    break
                time.sleep(0.1)
            yield process.pid
        finally:
            process.terminate()


def resident_mib(pid: int) -> float:
    return int(Path(f"/proc/{pid}/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE") / 2**20


def cpu_seconds(pid: int) -> float:
    user, system = Path(f"/proc/{pid}/stat").read_text().split()[13:15]
    return (int(user) + int(system)) / os.sysconf("SC_CLK_TCK")
