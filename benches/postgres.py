"""`recommend` on the large synthetic site's runs in PostgreSQL, beside the same runs in a file.

PostgreSQL's `initdb`, `postgres` and `pg_isready` must be on PATH.
"""

import contextlib
import os
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path
from time import sleep

from large_site import write_site
from measure import MIGTUNE, cost, free_address, least_cost


@contextlib.contextmanager
def postgres(folder: Path) -> Iterator[str]:
    """Yield the URL of a new server on loopback."""
    owner = "postgres" if os.geteuid() == 0 else None  # It refuses to run as root.
    host, port = free_address().split(":")
    folder.chmod(0o777)
    create = ["initdb", "--no-sync", "-U", "postgres", "-A", "trust", "-E", "UTF8", "-D", "data"]
    subprocess.run(create, cwd=folder, user=owner, stdout=subprocess.DEVNULL, check=True)
    start = ["postgres", "-D", "data", "-h", host, "-p", port, "-k", ""]
    with subprocess.Popen(start, cwd=folder, user=owner, stderr=subprocess.DEVNULL) as process:
        try:
            while process.poll() is None and subprocess.call(["pg_isready", "-q", "-h", host, "-p", port]):
                sleep(0.1)
            yield f"postgres://postgres@{host}:{port}/postgres"
        finally:
            process.terminate()


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch, postgres(Path(scratch)) as url:
        site = write_site(Path(scratch))
        cost([MIGTUNE, "import", site.runs, "--history", url])
        recommend = [MIGTUNE, "recommend", "--nodes", site.nodes, "--output=json"]
        from_file = least_cost([*recommend, site.runs])
        stored = least_cost([*recommend, "--history", url])
        print(
            f"recommend --history: {stored}. From the file: {from_file}. {stored.cpu_s / from_file.cpu_s:.2f}x the CPU"
        )


if __name__ == "__main__":
    main()
