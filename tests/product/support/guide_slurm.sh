#!/usr/bin/env bash
# Follows docs/start-slurm.md inside systemd.sh, from the .deb. On the way it upgrades the package, and at the end removes it.
GUIDE=$REPOSITORY/docs/start-slurm.md
# shellcheck source=tests/product/support/guide.sh
. "$REPOSITORY/tests/product/support/guide.sh"
# shellcheck source=tests/product/support/slurm_site.sh
. "$REPOSITORY/tests/product/support/slurm_site.sh"

slurms_files() { find /etc/slurm -printf '%p %T@ %m\n'; }
before=$(slurms_files)
step 1.
[ "$(slurms_files)" = "$before" ]
say "installed, and running: [$(active_units)], enabled: [$(find /etc/systemd/system -name 'migtune*')]"
man -w migtune-plan >/dev/null
step 2.
printed 1g.10gb
say "nodes in the listing: $(grep -c ^NodeName site.txt)"
step 3.
printed "move to 1g.10gb"
say "CPU jobs in the dump: $(grep -c no-gpu jobs.txt)"
step 4.
printed "The plan changes no node"
sh -n cut.sh

# Only the timer starts a renewal here.
step 5.
eventually has_renewed
eventually shows 5. again sbatch
say "sent by the first renewal: $(stored_runs | cut -d, -f1 | uniq -c | xargs)"
say "modes: $(stat -c %a /etc/slurm/migtune.lua /etc/migtune/{token,serve.env} /var/lib/migtune/migtune.db | xargs)"
say "advised: $(request)"
step 6.
printed "needs Slurm 23.02"
eventually shows 6. again sbatch
say "applied: $(request)"

# The timer's next turn is at most four minutes away. So as not to wait for that, the same timer is then made to fire sooner.
next=$(date -d "$(systemctl show migtune-policy.timer -P NextElapseUSecRealtime)" +%s)
((next - $(date +%s) <= 240))
rm /etc/slurm/migtune.lua
mkdir /etc/systemd/system/migtune-policy.timer.d
printf '[Timer]\nOnCalendar=*:*:0/10\n' >/etc/systemd/system/migtune-policy.timer.d/sooner.conf
systemctl daemon-reload
eventually test -e /etc/slurm/migtune.lua
rm -r /etc/systemd/system/migtune-policy.timer.d
systemctl daemon-reload
eventually has_renewed
say "renewed by the timer: $(request)"

# The same files under a later version stand for the next release.
dpkg-deb --raw-extract migtune_*.deb later
sed -i 's/^Version: .*/&+later/' later/DEBIAN/control
dpkg-deb -Znone --build later later.deb >/dev/null
kept() { cat /etc/migtune/* && stored_runs; }
before=$(kept) server=$(systemctl show migtune -P MainPID)
apt-get install ./later.deb &>"$desk/step.log"
[ "$(kept)" = "$before" ]
[ "$(systemctl show migtune -P MainPID)" != "$server" ]
systemctl restart migtune-policy
say "upgraded: $(request), running: [$(active_units)]"

step 7.
say "turned off: $(request), with $(again sbatch | grep -c migtune) messages, running: [$(active_units)]"

# The exporter's sandbox must let it load NVML, and read the variables of another user's process.
MIGTUNE_WORKLOAD=embed setpriv --reuid nobody --regid nogroup --clear-groups sleep 600 &
printf '%s\n' 'gpu GPU-a 20B210DE 0 0 100 NVIDIA A100-SXM4-80GB' 'device -1 0 GPU-a full 108 0 2000 81920 0 0.02 0' \
  "process $! 1990 0" >"$desk/scenario"
install_nvml_stub
step Add
eventually sh -c 'curl --fail http://127.0.0.1:9481/metrics | grep "^migtune_job_info"'
say "exported: $(grep -oP 'workload="\K[^"]*' "$desk/said")"

# The real condor_history, on a made-up history file.
export CONDOR_CONFIG=ONLY_ENV _CONDOR_HISTORY=$PWD/history PATH=$PATH:$REPOSITORY/target/tools/clients/bin
printf '%s\n' 'ClusterId = 1' 'ProcId = 0' 'Owner = "ann"' 'Cmd = "fit"' 'RequestGPUs = 1' 'JobStatus = 4' 'ExitCode = 0' \
  'JobCurrentStartDate = 1772409600' 'CompletionDate = 1772413200' '*** ProcId = 0 ClusterId = 1' >history
step On
printed ann/fit

# The package is removed while the policy applies, and after its timer has been stopped.
sed -i /MIGTUNE_MODE=off/d /etc/migtune/policy.env
systemctl enable --quiet --now migtune migtune-policy.timer
eventually shows 6. again sbatch
systemctl stop migtune-policy.timer
eventually has_renewed
before=$(stored_runs)
apt-get remove -y migtune &>"$desk/step.log"
say "removed: $(request), running: [$(active_units)], left: $(cd /etc/migtune && echo *)"
apt-get purge -y migtune &>"$desk/step.log"
[ ! -e /etc/migtune ]
step 1.
[ "$(stored_runs)" = "$before" ]
say "after a purge and a new install, the history has $(stored_runs | wc -l) runs"
finish
