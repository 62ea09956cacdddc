#!/usr/bin/env bash
# Takes a site whose jobs ask for `gpu:1` through `plan --output slurm` and back, inside slurm.sh, and says where jobs start
# at each step. The GPUs are /dev/null under other names, and the jobs' times and readings are made up.
# $MIGTUNE is the binary, and sacct.sh is the manual's sacct command.
set -euo pipefail
for n in $(seq 0 29); do mknod "gpu$n" c 1 3; done

# Stands in for AutoDetect=nvml, with one file for each device that slurm.conf gives a node.
detect_devices() {
  local node item name type count first=0
  for node in n1 n2; do
    for item in $(grep -oP "^NodeName=$node .*Gres=\K\S+" slurm.conf | tr , ' '); do
      IFS=: read -r name type count <<<"$item"
      if [ "$name" = gpu ]; then
        echo "NodeName=$node Name=gpu Type=$type File=$PWD/gpu[$first-$((first + count - 1))]"
        first=$((first + count))
      else
        echo "NodeName=$node Name=$name Count=$type"
      fi
    done
  done >gres.conf
}

restart() {
  local pids pid
  pids=$(find . -maxdepth 1 \( -name slurmctld.pid -o -name 'slurmd-*.pid' \) -exec cat {} +)
  scontrol shutdown
  for pid in $pids; do await sh -c "! kill -0 $pid"; done
  detect_devices
  slurmctld -D &>>slurmctld.log &
  await sinfo
  for node in n1 n2; do slurmd -D -N $node &>>"slurmd-$node.log" & done
  await sh -c '! sinfo -hN -o %T | grep -E "unknown|\*"'
}

# usage: start_jobs STEP FLAG..., which starts three jobs at once, and prints each place where one ran.
start_jobs() {
  local step=$1 ids
  shift
  ids=$(for _ in 1 2 3; do sbatch --parsable "$@" --wrap 'sleep 2'; done | paste -sd,)
  await sh -c "[ \$(sacct -nX -j $ids -o state | grep -c COMPLETED) = 3 ]"
  echo "$step: $(sacct -nXP -j "$ids" -o partition,nodelist,alloctres | sed -E 's/[^|]*gres.gpu:([^=]*).*/\1/' | sort -u | xargs)"
}

# usage: run_printed STATE PART, which runs the plan's scontrol command that sets STATE.
run_printed() { eval "$(grep -oP "^#\s+\Kscontrol update .* State=$1.*" "$2")"; }

# Gives each node's line in slurm.conf the Gres= that this file has for the node.
put_gres() {
  local node gres
  grep -oP 'NodeName=\S+ Gres=\S+' "$1" | while read -r node gres; do
    sed -i -E "/^$node /s/Gres=\S+/$gres/" slurm.conf
  done
}

restart
for _ in $(seq 8); do sbatch -Q -J sweep --gres=gpu:1 --wrap true; done
await sh -c 'sacct -nX -o state | grep -c COMPLETED | grep -x 8'
# The eight jobs came at once, and took an hour each on the two GPUs.
summary=$(echo '{"nodes": {"n": {"gpu_used_memory": {"0": 1e9}, "gpu_utilization": {"0": 1}}}}' | gzip | base64 -w0)
mariadb --no-defaults --socket="$PWD/db.sock" slurm_acct_db -e "update t_job_table set admin_comment = 'JS1:$summary',
  time_submit = unix_timestamp() - 36000, time_eligible = time_submit,
  time_start = time_submit + 3600 * ((id_job - 1) div 2), time_end = time_start + 3600"
bash sacct.sh
{ scontrol -a show nodes && scontrol -a show partitions; } >site.txt
plan() { "$MIGTUNE" plan jobs.txt --nodes site.txt --only n2 --output "$1"; }
plan slurm >lines.txt
request=$(plan json | python3 -c 'import json, sys; print(json.load(sys.stdin)["request_changes"][0]["requests"][0]["text"])')
sed '/^# To undo/,/^$/d' lines.txt >forward.txt
sed -n '/^# To undo/,/^$/p' lines.txt >back.txt
start_jobs before --gres=gpu:1

run_printed DRAIN forward.txt
start_jobs drained --gres=gpu:1
put_gres forward.txt
grep -q 'Take n2 out of the Nodes= of p,' forward.txt
sed -i -E '/^(GresTypes|AccountingStorageTRES)=/d; /^PartitionName=p /s/Nodes=ALL/Nodes=n1/' slurm.conf
grep -E '^(GresTypes|AccountingStorageTRES|PartitionName)=' forward.txt >>slurm.conf
restart
run_printed RESUME forward.txt
start_jobs "cut, untyped" --gres=gpu:1
read -ra flags <<<"$(echo "${request//#SBATCH/}" | xargs)"
start_jobs "cut, as planned" "${flags[@]}"
echo "limits: $(sinfo -h -o '%R %l' | xargs)"
echo "shards: $(sinfo -hN -o '%N %G' | grep -c shard)"

run_printed DRAIN back.txt
start_jobs "drained again" --gres=gpu:1
put_gres back.txt
grep -q 'Put n2 back into the Nodes= of p\. Take it out of p-mig' back.txt
sed -i -E '/^PartitionName=p-mig /d; /^PartitionName=p /s/Nodes=n1/Nodes=ALL/' slurm.conf
restart
run_printed RESUME back.txt
start_jobs back --gres=gpu:1
