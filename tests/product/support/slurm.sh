#!/usr/bin/env bash
# Runs a script beside slurmctld and slurmdbd, in the current folder, where nodes.conf has the nodes' lines for slurm.conf.
# Start it as root, in network and PID namespaces of its own: when it ends, so do the daemons.
set -euo pipefail
# MariaDB names its temporary files by its PID, which is the same in every namespace.
export SLURM_CONF=$PWD/slurm.conf TMPDIR=$PWD
host=$(hostname -s)
# Most commands here write only to a log, and would fail without a word.
trap '(($? == 0)) || tail ./*.log >&2' EXIT

await() {
  for _ in $(seq 1200); do
    "$@" &>/dev/null && return
    sleep 0.1
  done
  echo "gave up waiting for: $*" >&2
  return 1
}

# Slurm looks addresses up only if the machine has one besides 127.0.0.1.
ip link set lo up
ip addr add 127.0.0.2/8 dev lo
chmod 755 .
mkdir state spool

mungekey -c -k "$PWD/munge.key"
munged -F -f --key-file="$PWD/munge.key" --socket="$PWD/munge.sock" --pid-file="$PWD/munge.pid" \
  --seed-file="$PWD/munge.seed" &>munge.log &
mariadb-install-db --no-defaults --datadir="$PWD/db" --user=root &>install.log
mariadbd --no-defaults --datadir="$PWD/db" --user=root --socket="$PWD/db.sock" --bind-address=127.0.0.1 \
  --skip-grant-tables &>db.log &
await test -S munge.sock
await mariadb --no-defaults --socket="$PWD/db.sock" -e 'select 1'

cat >slurmdbd.conf <<END
AuthInfo=socket=$PWD/munge.sock
DbdHost=$host
DbdAddr=127.0.0.1
PidFile=$PWD/slurmdbd.pid
StorageType=accounting_storage/mysql
StorageHost=127.0.0.1
END
chmod 600 slurmdbd.conf
cat - nodes.conf >slurm.conf <<END
ClusterName=t
SlurmctldHost=$host(127.0.0.1)
SlurmUser=root
AuthInfo=socket=$PWD/munge.sock
AccountingStorageType=accounting_storage/slurmdbd
AccountingStorageHost=127.0.0.1
AccountingStoragePass=$PWD/munge.sock
StateSaveLocation=$PWD/state
SlurmdSpoolDir=$PWD/spool/%n
SlurmctldPidFile=$PWD/slurmctld.pid
SlurmdPidFile=$PWD/slurmd-%n.pid
SlurmdParameters=config_overrides
ProctrackType=proctrack/linuxproc
JobAcctGatherType=jobacct_gather/linux
SelectType=select/cons_tres
MailProg=/bin/true
END
grep -q PartitionName slurm.conf || echo 'PartitionName=p Nodes=ALL Default=YES' >>slurm.conf

slurmdbd -D &>slurmdbd.log &
await sacctmgr -i add cluster t
slurmctld -D &>slurmctld.log &
await sinfo
export -f await
bash -e "$1"
