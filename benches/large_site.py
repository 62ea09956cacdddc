"""A synthetic Slurm site for the benchmarks: dated runs that end now, and a listing in which one node in five is cut."""

import random
import string
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

DAY_S = 86_400
DAYS = 27
LONGEST_S = 21_000
NODES = 1_000
HEADER = (
    "workload,gpu,profile,duration_s,sm_active,memory_used_mib,outcome,submitted_at,started_at,"
    "scheduler,job_id,owner,team,partition,gres_type,time_limit_s,name_from,gpu_count,device_readings\n"
)
WHOLE_GPUS = "gpu:a100:8"
SLICES = "gpu:nvidia_a100_3g.40gb:8,gpu:nvidia_a100_2g.20gb:8,gpu:nvidia_a100_1g.10gb:16"


@dataclass(frozen=True)
class Site:
    runs: Path
    nodes: Path


@dataclass(frozen=True)
class Workload:
    number: int
    activity: float
    memory_mib: int
    seconds: int
    partition: int

    def devices(self, draw: random.Random) -> list[str]:
        """One workload in ten takes eight GPUs, and works on one, four or all of them."""
        if self.number % 10:
            return ["", ""]
        working = [
            f"{self.activity * draw.uniform(0.9, 1):.6f}/0.0{draw.randrange(999)}/{self.memory_mib - draw.randrange(50)}"
            for _ in range([1, 4, 8][self.number % 3])
        ]
        return ["8", " ".join(working + ["0/1/416"] * (8 - len(working)))]

    def row(self, job_id: int, started_at: int, draw: random.Random) -> str:
        owner = f"u{self.number % 2000}"
        readings = [round(self.seconds * draw.uniform(0.97, 1.03)), self.activity, self.memory_mib + draw.randrange(50)]
        job = [started_at - draw.randrange(600), started_at, "slurm", job_id, owner, f"t{self.number % 20}"]
        request = [f"p{self.partition}", "a100", DAY_S, "name"]
        cells = [f"{owner}/{letters(self.number)}", "A100-80GB", "full", *readings, "ok", *job, *request]
        cells += self.devices(draw)
        return ",".join(map(str, cells)) + "\n"


def letters(number: int) -> str:
    """Spell a number without digits, so that no two workloads look like members of one sweep."""
    return "".join(string.ascii_lowercase[int(digit)] + "o" for digit in str(number))


def rows(runs: int, workloads: int, partitions: int) -> Iterator[str]:
    """Yield runs in the order of their starts. Every workload has at least one."""
    draw = random.Random(1)
    population = [
        Workload(
            number,
            activity=draw.choice([0.01, 0.05, 0.2, 0.9]),
            memory_mib=1000 * draw.choice([3, 8, 15, 30, 60]),
            # A job on eight GPUs is an eighth as long, so that the site is not overloaded.
            seconds=draw.randrange(2000, 20_000) // (1 if number % 10 else 8),
            partition=number % partitions,
        )
        for number in range(workloads)
    ]
    first_start = int(time.time()) - LONGEST_S - DAYS * DAY_S
    for job in range(runs):
        workload = population[job] if job < workloads else draw.choice(population)
        yield workload.row(job + 1, first_start + job * DAYS * DAY_S // runs, draw)


def listing(partitions: int) -> Iterator[str]:
    """Yield what `scontrol show nodes` and `scontrol show partitions` print. Each partition has some cut nodes."""
    members: list[list[str]] = [[] for _ in range(partitions)]
    for node in range(NODES):
        partition = node // 5 % partitions
        members[partition].append(f"n{node}")
        yield (
            f"NodeName=n{node} CPUTot=128 AvailableFeatures=a100-80gb ActiveFeatures=a100-80gb "
            f"Gres={WHOLE_GPUS if node % 5 else SLICES} RealMemory=1024000 State=IDLE Partitions=p{partition}\n"
        )
    for partition, names in enumerate(members):
        yield (
            f"PartitionName=p{partition} AllowGroups=ALL AllowAccounts=ALL AllowQos=ALL AllocNodes=ALL "
            f"Default={'NO' if partition else 'YES'} QoS=N/A MaxTime=3-00:00:00 Nodes={','.join(names)} "
            f"PriorityTier=1 PreemptMode=OFF State=UP TotalNodes={len(names)}\n"
        )


def write_site(folder: Path, runs: int = 1_000_000, workloads: int = 20_000, partitions: int = 1) -> Site:
    name = f"{runs}-{workloads}-{partitions}"
    site = Site(runs=folder / f"{name}.csv", nodes=folder / f"{name}.txt")
    site.nodes.write_text("".join(listing(partitions)))
    with site.runs.open("w") as out:
        out.write(HEADER)
        out.writelines(rows(runs, workloads, partitions))
    return site
