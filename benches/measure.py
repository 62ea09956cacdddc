"""What the benchmarks share: timing a command, and running a server on loopback."""

import contextlib
import os
import socket
import subprocess
import tempfile
import time
import urllib.error
import urllib.request
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
MIGTUNE = os.environ.get("MIGTUNE_BINARY", str(ROOT / "target/release/migtune"))
REPEATS = 3
TOKEN = "the-token-of-a-benchmark"


@dataclass(frozen=True, order=True)
class Cost:
    wall_s: float
    cpu_s: float
    peak_mib: float

    def __str__(self) -> str:
        return f"{self.wall_s:.2f} s, {self.cpu_s:.2f} s of CPU, {self.peak_mib:.0f} MiB"


@dataclass(frozen=True)
class Server:
    address: str
    pid: int

    @property
    def url(self) -> str:
        return f"http://{self.address}"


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


def least_cost(command: Sequence[object]) -> Cost:
    return min(cost(command) for _ in range(REPEATS))


def free_address() -> str:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return f"127.0.0.1:{probe.getsockname()[1]}"


def fetch(url: str | urllib.request.Request) -> bytes:
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(url, timeout=120) as reply:
        return bytes(reply.read())


def post_runs(url: str, table: str) -> None:
    headers = {"authorization": f"Bearer {TOKEN}", "content-type": "text/csv"}
    fetch(urllib.request.Request(f"{url}/runs", table.encode(), headers))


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


@contextlib.contextmanager
def serving(history: Path | str, nodes: Path | None = None) -> Iterator[Server]:
    """Yield `migtune serve` once it shows its first page."""
    address = free_address()
    with tempfile.NamedTemporaryFile("w") as token:
        token.write(TOKEN)
        token.flush()
        command = [MIGTUNE, "serve", "--listen", address, "--history", history, "--token-file", token.name]
        if nodes:
            command += ["--nodes", nodes]
        with server(command, f"http://{address}/") as pid:
            yield Server(address, pid)


def resident_mib(pid: int) -> float:
    return int(Path(f"/proc/{pid}/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE") / 2**20


def cpu_seconds(pid: int) -> float:
    user, system = Path(f"/proc/{pid}/stat").read_text().split()[13:15]
    return (int(user) + int(system)) / os.sysconf("SC_CLK_TCK")
