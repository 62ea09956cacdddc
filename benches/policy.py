"""The time of one call of Slurm's Lua module, with 10,000 workloads against 10. The runs are synthetic."""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

from measure import MIGTUNE

CALLS, MOST_RATIO = 50_000, 2
SCRIPT = """
slurm = {{log_user = function() end}}
local migtune, jobs = dofile("{module}"), {{}}
for n = 1, {calls} do
  jobs[n] = {{user_name = "u", name = "w" .. n % {workloads}, tres_per_node = "gres:gpu:1", script = "python fit.py"}}
end
collectgarbage("stop")
local started = os.clock()
for _, job in ipairs(jobs) do migtune.submit(job) end
assert(jobs[1].admin_comment)
print(os.clock() - started)
"""


def microseconds(workloads: int, folder: Path) -> float:
    rows = (f"u/w{number},A100-40GB,full,3600,0.005,900,2026-03-01\n" for number in range(workloads))
    runs = "workload,gpu,profile,duration_s,sm_active,memory_used_mib,started_at\n" + "".join(rows)
    nodes = [{"name": f"n{number}", "gpus": [{"instances": ["1g.5gb"] * 7}]} for number in range(100)]
    (folder / "nodes.json").write_text(json.dumps({"nodes": nodes}))
    flags = ["--for", "slurm", "--mode", "apply", "--gpu", "A100-40GB", "--nodes", str(folder / "nodes.json")]
    made = subprocess.run([MIGTUNE, "policy", "-", *flags], input=runs, text=True, capture_output=True, check=True)
    (folder / "migtune.lua").write_text(made.stdout)
    script = SCRIPT.format(module=folder / "migtune.lua", calls=CALLS, workloads=workloads)
    return min(float(subprocess.check_output(["lua5.1", "-e", script])) for _ in range(5)) / CALLS * 1e6


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        few, many = (microseconds(workloads, Path(scratch)) for workloads in (10, 10_000))
    print(f"10 workloads: {few:.1f} µs. 10,000: {many:.1f} µs, {many / few:.2f}x")
    sys.exit(many > MOST_RATIO * few)


if __name__ == "__main__":
    main()
