"""Scrapes per second and memory on 8 simulated GPUs of 7 instances, beside node_exporter serving the same page."""

import re
import subprocess
import tempfile
from pathlib import Path

from measure import MIGTUNE, ROOT, fetch, free_address, resident_mib, server

GPUS, SLICES = 8, 7
JOBS = 100_000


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


def scrapes_per_second(url: str) -> float:
    report = subprocess.check_output(["wrk", "-t1", "-c4", "-d5s", "-H", "Accept-Encoding: gzip", url], text=True)
    assert "Non-2xx" not in report
    return float(re.findall(r"Requests/sec:\s+(\S+)", report)[0])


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

        with server(exporter, url, env) as pid:
            rate, memory, page = scrapes_per_second(url), resident_mib(pid), fetch(url)
        (folder / "page.prom").write_bytes(page)
        peer = ["prometheus-node-exporter", f"--web.listen-address={other}", "--web.disable-exporter-metrics"]
        peer += ["--collector.disable-defaults", "--collector.textfile", f"--collector.textfile.directory={folder}"]
        with server(peer, other_url) as pid:
            assert b"migtune_job_info" in fetch(other_url)
            peer_rate, peer_memory = scrapes_per_second(other_url), resident_mib(pid)
        print(f"{len(page.splitlines())} lines; {rate:.0f} scrapes/s against {peer_rate:.0f}: {rate / peer_rate:.0f}x")
        print(f"{memory:.1f} MiB against {peer_memory:.1f}: {memory / peer_memory:.2f}x")

        with server([*exporter, "--interval", "5ms"], url, env) as pid:
            for cycle, first_pid in enumerate(range(100, 100 + JOBS, GPUS * SLICES), 1):
                write_node(folder, first_pid, gpm=0)
                assert any(f"/{first_pid}-0".encode() in fetch(url) for _ in range(10_000))
                if cycle % (JOBS // (5 * GPUS * SLICES)) == 0:
                    print(f"after {cycle * GPUS * SLICES} jobs: {resident_mib(pid):.1f} MiB")


if __name__ == "__main__":
    main()
