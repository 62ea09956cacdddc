#!/usr/bin/env bash
# Follows docs/start-slurm.md, inside slurm.sh. The GPUs are /dev/null under other names, and the jobs' readings are made up.
GUIDE=$REPOSITORY/docs/start-slurm.md
# shellcheck source=tests/product/support/guide.sh
. "$REPOSITORY/tests/product/support/guide.sh"

# What the guide installs is seen only in this mount namespace.
mkdir "$desk/layers"
mount -t tmpfs tmpfs "$desk/layers"
mkdir "$desk"/layers/{upper,work}
mount -t overlay overlay -o "lowerdir=/etc,upperdir=$desk/layers/upper,workdir=$desk/layers/work" /etc
mount --mkdir --bind "$desk" /etc/slurm
mount -t tmpfs tmpfs /usr/local/bin
mount -t tmpfs tmpfs /var/lib

# A stand-in for systemd. It runs a unit's commands with the unit's variables, but without its sandbox. Timers never fire.
run_unit() {
  local key value variable
  set -f +u
  while IFS='=' read -r key value; do
    case $key in
      Environment) export "${value?}" ;;
      EnvironmentFile) [ ! -e "${value#-}" ] || while read -r variable; do export "${variable?}"; done <"${value#-}" ;;
      StateDirectory) mkdir -p "/var/lib/$value" ;;
    esac
  done <"$1"
  if ! grep -q Type=oneshot "$1"; then eval "exec $(grep -oP '^ExecStart=\K.*' "$1")"; fi
  # Unlike systemd, this heeds the failure of a command that is marked with "-".
  eval "$(grep -oP '^ExecStart\w*=-?\K.*' "$1" | sed 's/\$\$/$/g')"
}

systemctl() {
  local unit=/etc/systemd/system/${*: -1}
  [[ $unit == *.* ]] || unit+=.service
  [ -e "$unit" ]
  case $* in
    *.timer) ;;
    enable\ --now*) run_unit "$unit" &>"$desk/serve.log" & server=$! ;;
    disable\ --now*) kill "$server" ;;
    start*) (run_unit "$unit") ;;
    *) return 1 ;;
  esac
}

# Three real jobs. Their records are then given an hour each, and the summary that jobstats would have written.
for n in 0 1 2 3 4 5 6 7; do mknod "$desk/gpu$n" c 1 3; done
slurmd -D -N n1 &>"$desk/slurmd.log" &
eventually sh -c 'sinfo -h | grep idle'
for n in 1 2 3; do sbatch -Q -J sweep --gres=gpu:a100:1 --wrap true; done
sbatch -Q -J no-gpu --wrap true
eventually sh -c 'sacct -nX -o state | grep -c COMPLETED | grep -x 4'
summary=$(echo '{"nodes": {"n1": {"gpu_used_memory": {"0": 1e9}, "gpu_utilization": {"0": 1}}}}' | gzip | base64 -w0)
mariadb --no-defaults --socket="$desk/db.sock" slurm_acct_db -e "update t_job_table set admin_comment = 'JS1:$summary',
  time_submit = time_submit - 7200 * id_job, time_eligible = time_submit, time_start = time_submit, time_end = time_start + 3600"

# Submits the guide's job, and says what it then asks for.
request() {
  local id
  id=$(sbatch --hold --parsable --job-name sweep --gres=gpu:1 --wrap true 2>/dev/null)
  scontrol show job "$id" | grep -oP 'TresPerNode=gres.\K.*'
  scancel "$id"
}

step 1.
step 2.
printed 1g.10gb
step 3.
printed "move to 1g.10gb"
say "CPU jobs in the dump: $(grep -c no-gpu jobs.txt)"
step 4.
printed "The plan changes no node"
sh -n cut.sh
step 5.
eventually shows 5. cat "$desk/step.log"
eventually sh -c 'curl --fail http://127.0.0.1:9480/ | grep root/sweep'
step 6.
eventually shows 6. again sbatch
say "modes: $(stat -c %a /etc/slurm/migtune.lua /etc/migtune/token* /var/lib/migtune/migtune.db | xargs)"
say "advised: $(request)"
step 7.
eventually shows 7. again sbatch
say "applied: $(request)"
step 8.
say "turned off: $(request), with $(again sbatch | grep -c migtune) messages"
eventually sh -c '! curl http://127.0.0.1:9480/'

step Add
eventually sh -c 'curl --fail http://127.0.0.1:9481/metrics | grep migtune_source_up'

# The real condor_history, on a made-up history file.
export CONDOR_CONFIG=ONLY_ENV _CONDOR_HISTORY=$PWD/history
printf '%s\n' 'ClusterId = 1' 'ProcId = 0' 'Owner = "ann"' 'Cmd = "fit"' 'RequestGPUs = 1' 'JobStatus = 4' 'ExitCode = 0' \
  'JobCurrentStartDate = 1772409600' 'CompletionDate = 1772413200' '*** ProcId = 0 ClusterId = 1' >history
step On
printed ann/fit
finish
