"""`recommend` and `import` on large synthetic sites, beside baselines. The `duckdb` package and sqlite3 are needed."""

import contextlib
import sqlite3
import subprocess
import sys
import tempfile
from pathlib import Path

from large_site import Site, write_site
from measure import MIGTUNE, Cost, cost, least_cost

DUCKDB = """
import duckdb, sys
duckdb.execute("SET threads = 1")
duckdb.execute('''
    SELECT workload, gpu, profile, count(*), median(duration_s), max(memory_used_mib), avg(sm_active)
    FROM read_csv(?) GROUP BY ALL''', [sys.argv[1]]).fetchall()
"""


def compare(task: str, ours: Cost, baseline_name: str, baseline: Cost) -> None:
    print(f"{task}: {ours}. {baseline_name}: {baseline}. {ours.cpu_s / baseline.cpu_s:.2f}x the CPU", flush=True)


def recommend(site: Site) -> Cost:
    return least_cost([MIGTUNE, "recommend", site.runs, "--nodes", site.nodes, "--output=json"])


def plain_import(history: Path, folder: Path) -> Cost:
    """Load the rows that migtune stored, in a random order, into the same table and indexes with sqlite3."""
    with contextlib.closing(sqlite3.connect(history)) as db:
        schema = [row[0] for row in db.execute("SELECT sql FROM sqlite_master WHERE tbl_name = 'runs' AND sql != ''")]
    dump = folder / "dump.csv"
    with dump.open("w") as out:
        subprocess.run(["sqlite3", "-csv", history, "SELECT * FROM runs ORDER BY random()"], stdout=out, check=True)
    script = ";\n".join([*schema, "PRAGMA cache_size = -65536", f".import --csv {dump} runs\n"])
    return cost(["sqlite3", folder / "plain.db"], script)


def a_million_runs(folder: Path) -> None:
    site = write_site(folder)
    from_file = recommend(site)
    compare("recommend", from_file, "DuckDB", least_cost([sys.executable, "-c", DUCKDB, site.runs]))

    history = folder / "history.db"
    first = cost([MIGTUNE, "import", site.runs, "--history", history])
    compare("import", first, "sqlite3", plain_import(history, folder))
    compare("import again", cost([MIGTUNE, "import", site.runs, "--history", history]), "The first time", first)

    stored = least_cost([MIGTUNE, "recommend", "--history", history, "--nodes", site.nodes, "--output=json"])
    compare("recommend --history", stored, "From the file", from_file)


def other_shapes(folder: Path) -> None:
    usual = recommend(write_site(folder, runs=100_000, workloads=2_000))
    partitioned = recommend(write_site(folder, runs=100_000, workloads=2_000, partitions=200))
    compare("100,000 runs on 200 partitions", partitioned, "On one", usual)
    one_run_each = recommend(write_site(folder, runs=100_000, workloads=100_000))
    compare("100,000 workloads of one run", one_run_each, "2,000 of fifty", usual)


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        a_million_runs(Path(scratch))
        other_shapes(Path(scratch))


if __name__ == "__main__":
    main()
