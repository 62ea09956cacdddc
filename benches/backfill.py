"""`import --prometheus` on synthetic dcgm-exporter history: 100 and 1,000 instances for 14 days, scraped each minute."""

import subprocess
import tempfile
from pathlib import Path

from measure import MIGTUNE, cost, cpu_seconds, free_address, server

START, DAYS, JOB_MINUTES = 1_772_323_200, 14, 120
METRICS = {
    "DCGM_FI_PROF_GR_ENGINE_ACTIVE": "0.431207",
    "DCGM_FI_PROF_DRAM_ACTIVE": "0.112034",
    "DCGM_FI_DEV_FB_USED": "3120",
}
SIZES = {"usual": 100, "rest": 900}
CASES = (
    ("100 instances, 14 days", 'part="usual"', DAYS),
    ("1,000 instances, 1.4 days", 'part!=""', DAYS / 10),
    ("1,000 instances, 14 days", 'part!=""', DAYS),
)


def backfill(folder: Path) -> None:
    """Each instance runs one pod after another. One block is written at a time, to bound the text on disk."""
    for start in range(START, START + DAYS * 86_400, JOB_MINUTES * 60):
        with (folder / "block.om").open("w") as out:
            for metric, value in METRICS.items():
                ends = [f" {value} {start + 60 * minute}\n" for minute in range(JOB_MINUTES)]
                for part, count in SIZES.items():
                    for n in range(count):
                        device = (
                            f'UUID="{part}{n // 7}",GPU_I_ID="{n % 7}",GPU_I_PROFILE="1g.5gb",modelName="A100-40GB"'
                        )
                        series = f'{metric}{{{device},part="{part}",pod="{part}{n}-{start}"}}'
                        out.write(series + series.join(ends))
            out.write("# EOF\n")
        create = ["promtool", "tsdb", "create-blocks-from", "openmetrics", "-q", folder / "block.om", folder / "data"]
        subprocess.run([str(word) for word in create], check=True)


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        folder, address = Path(scratch), free_address()
        backfill(folder)
        (folder / "p.yml").write_text("{}")
        prometheus = ["prometheus", f"--config.file={folder}/p.yml", f"--storage.tsdb.path={folder}/data"]
        prometheus += ["--storage.tsdb.retention.time=100y", "--storage.tsdb.max-block-duration=2h"]
        with server([*prometheus, f"--web.listen-address={address}"], f"http://{address}/-/ready") as pid:
            for number, (name, selector, days) in enumerate(CASES):
                before = cpu_seconds(pid)
                span = ["--since", START - 3600, "--until", START + round(days * 86_400) + 3600]
                source = ["--prometheus", f"http://{address}", "--selector", selector, *span]
                ours = cost([MIGTUNE, "import", *source, "--history", folder / f"{number}.db"])
                theirs = cpu_seconds(pid) - before
                print(f"{name}: {ours}; Prometheus: {theirs:.1f} s of CPU; {ours.cpu_s / theirs:.2f}x", flush=True)


if __name__ == "__main__":
    main()
