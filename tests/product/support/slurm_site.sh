#!/usr/bin/env bash
# Sourced after guide.sh, inside systemd.sh. Starts Slurm from Debian's own units, with one working node and 150 that are down.
# The GPUs are /dev/null under other names. Three real jobs are given an hour each, and a made-up summary from jobstats.

# Slurm looks addresses up only if the machine has one besides 127.0.0.1.
ip addr add 127.0.0.2/8 dev lo
for n in 0 1 2 3 4 5 6 7; do mknod "/dev/gpu$n" c 1 3; done
printf '%s\n' 'NodeName=gpu01 Name=gpu Type=a100 File=/dev/gpu0' 'NodeName=gpu01 Name=gpu Type=1g.10gb File=/dev/gpu[1-7]' \
  >/etc/slurm/gres.conf
install -m 600 -o slurm /dev/stdin /etc/slurm/slurmdbd.conf <<END
DbdHost=gpu01
DbdAddr=127.0.0.1
SlurmUser=slurm
StorageType=accounting_storage/mysql
StorageUser=slurm
END
cat >/etc/slurm/slurm.conf <<END
ClusterName=t
SlurmctldHost=gpu01(127.0.0.1)
SlurmUser=slurm
AccountingStorageType=accounting_storage/slurmdbd
AccountingStorageHost=127.0.0.1
AccountingStorageTRES=gres/gpu,gres/gpu:1g.10gb,gres/gpu:a100
StateSaveLocation=/var/lib/slurm/slurmctld
SlurmdSpoolDir=/var/lib/slurm/slurmd
SlurmdParameters=config_overrides
ProctrackType=proctrack/linuxproc
JobAcctGatherType=jobacct_gather/linux
SelectType=select/cons_tres
MailProg=/bin/true
GresTypes=gpu
NodeName=gpu01 NodeAddr=127.0.0.1 CPUs=8 Features=a100-80gb Gres=gpu:a100:1,gpu:1g.10gb:7
NodeName=cpu[1-150] NodeAddr=127.0.0.1 Port=[7101-7250] CPUs=1 State=DOWN
PartitionName=p Nodes=ALL Default=YES
END
systemctl start munge mariadb
mariadb -e 'create user slurm@localhost; grant all on slurm_acct_db.* to slurm@localhost'
systemctl start slurmdbd
eventually sacctmgr -i add cluster t
systemctl start slurmctld slurmd
eventually sh -c 'sinfo -h | grep idle'

for n in 1 2 3; do sbatch -Q -J sweep --gres=gpu:a100:1 --wrap true; done
sbatch -Q -J no-gpu --wrap true
sbatch -Q -J weeks-ago --gres=gpu:a100:1 --wrap true
eventually sh -c 'sacct -nX -o state | grep -c COMPLETED | grep -x 5'
summary=$(echo '{"nodes": {"gpu01": {"gpu_used_memory": {"0": 1e9}, "gpu_utilization": {"0": 1}}}}' | gzip | base64 -w0)
mariadb slurm_acct_db -e "update t_job_table set admin_comment = 'JS1:$summary',
  time_submit = time_submit - if(job_name = 'weeks-ago', 20 * 86400, 7200 * id_job),
  time_eligible = time_submit, time_start = time_submit, time_end = time_start + 3600"

# Submits the guide's job, and says what it then asks for.
request() {
  local id
  id=$(sbatch --hold --parsable --job-name sweep --gres=gpu:1 --wrap true 2>/dev/null)
  scontrol show job "$id" | grep -oP 'TresPerNode=gres.\K.*'
  scancel "$id"
}

stored_runs() { migtune history export --history /var/lib/migtune/migtune.db | tail -n +2; }

active_units() {
  systemctl list-units --state active --plain --no-legend migtune.service migtune-exporter.service migtune-policy.timer |
    cut -d' ' -f1 | xargs
}

# Whether a renewal has ended well, and none is running.
has_renewed() {
  [ "$(systemctl show migtune-policy -P ActiveState)" = inactive ] &&
    curl --fail http://127.0.0.1:9480/policy-status | grep '"jobs_sent_until":[1-9]'
}
