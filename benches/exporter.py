"""A sampling cycle's CPU time, and memory, on 8 simulated GPUs of 7 instances, beside node_exporter serving the same page."""

import subprocess
import tempfile
import time
from pathlib import Path

from measure import MIGTUNE, ROOT, cpu_seconds, fetch, free_address, resident_mib, server

GPUS, SLICES = 8, 7
JOBS = 100_000
CYCLES, INTERVAL_MS = 50, 200


def write_node(folder: Path, first_pid: int, gpm: int) -> None:
    """Put one process on every instance. All share one folder under the made-up /proc."""
    lines = []
    for gpu in range(GPUS):
        lines.append(f"gpu GPU-{gpu:036} 233010DE 1 {gpm} 300 NVIDIA H100 80GB HBM3")
        for n in range(SLICES):
            pid = first_pid + gpu * SLICES + n
            (folder / f"proc/{pid}").symlink_to("template")
            lines += [f"device {n} {n + 7} MIG-{gpu}-{n} 1g.10gb 16 {n} 900 9984 0.5 1 0.2", f"process {pid} 890 0"]
    (folder / "next").write_text("\n".join(lines))
    (folder / "next").replace(folder / "scenario")


def cpu_ms_per_cycle(pid: int, url: str) -> float:
    """With one scrape in each cycle."""
    before, started = cpu_seconds(pid), time.perf_counter()
    for cycle in range(1, CYCLES + 1):
        fetch(url)
        time.sleep(max(0.0, started + cycle * INTERVAL_MS / 1000 - time.perf_counter()))
    return 1000 * (cpu_seconds(pid) - before) / CYCLES


def cpu_ms_per_second(pid: int) -> float:
    """Over two cycles at the default interval. The scheduler's own count is finer than the clock's ticks."""

    def nanoseconds() -> int:
        return sum(int(file.read_text().split()[0]) for file in Path(f"/proc/{pid}/task").glob("*/schedstat"))

    time.sleep(1)
    before = nanoseconds()
    time.sleep(10)
    return (nanoseconds() - before) / 1e7


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        subprocess.run(["cc", "-shared", "-fPIC", "-o", folder / "nvml.so", ROOT / "tests/stubs/nvml.c"], check=True)
        (folder / "proc/template").mkdir(parents=True)
        (folder / "proc/template/stat").write_text("9 (sim) S 1" + " 0" * 48)
        write_node(folder, 10, gpm=1)
        address, other = free_address(), free_address()
        url, other_url = f"http://{address}/metrics", f"http://{other}/metrics"
        exporter = [MIGTUNE, "exporter", "--listen", address, "--nvml-library", folder / "nvml.so"]
        exporter += ["--proc-root", folder / "proc"]
        env = {"STUB_SCENARIO": str(folder / "scenario")}

        with server([*exporter, "--interval", f"{INTERVAL_MS}ms"], url, env) as pid:
            cpu, memory, page = cpu_ms_per_cycle(pid, url), resident_mib(pid), fetch(url)
        (folder / "page.prom").write_bytes(page)
        peer = ["prometheus-node-exporter", f"--web.listen-address={other}", "--web.disable-exporter-metrics"]
        peer += ["--collector.disable-defaults", "--collector.textfile", f"--collector.textfile.directory={folder}"]
        with server(peer, other_url) as pid:
            assert b"migtune_job_info" in fetch(other_url)
            peer_cpu, peer_memory = cpu_ms_per_cycle(pid, other_url), resident_mib(pid)
        print(f"{len(page.splitlines())} lines; {cpu:.1f} ms of CPU against {peer_cpu:.1f}: {cpu / peer_cpu:.2f}x")
        print(f"{memory:.1f} MiB against {peer_memory:.1f}: {memory / peer_memory:.2f}x")

        with server(exporter, url, env) as pid:
            in_all = cpu_ms_per_second(pid)
        with server([*exporter, "--interval", "1h"], url, env) as pid:
            watching = cpu_ms_per_second(pid)
        print(f"reading memory between cycles: {watching:.1f} ms a second of {in_all:.1f}: {watching / in_all:.2f}x")

        with server([*exporter, "--interval", "5ms"], url, env) as pid:
            for cycle, first_pid in enumerate(range(100, 100 + JOBS, GPUS * SLICES), 1):
                write_node(folder, first_pid, gpm=0)
                assert any(f"/{first_pid}-0".encode() in fetch(url) for _ in range(10_000))
                if cycle % (JOBS // (5 * GPUS * SLICES)) == 0:
                    print(f"after {cycle * GPUS * SLICES} jobs: {resident_mib(pid):.1f} MiB")


if __name__ == "__main__":
    main()
