#!/usr/bin/env bash
# Follows docs/start-node.md inside systemd.sh, on two simulated GPUs: the stub of NVML reads them from the file STUB_SCENARIO.
GUIDE=$REPOSITORY/docs/start-node.md
# shellcheck source=tests/product/support/guide.sh
. "$REPOSITORY/tests/product/support/guide.sh"
install_nvml_stub
systemctl set-environment MIGTUNE_INTERVAL=200ms MIGTUNE_RECORD_INTERVAL=1s
export MIGTUNE_INTERVAL=200ms
history=/var/lib/migtune/migtune.db

# usage: gpus [UUID PID], for a process on that device. The first GPU is cut while the file `cut` exists.
cat >/usr/local/bin/gpus <<'END'
#!/bin/bash
busy=$1 pid=$2
device() {
  if [ "$3" = "$busy" ]; then
    printf 'device %s 2000 %s 0 0.02 0\nprocess %s 1990 0\n' "${*:1:6}" "$7" "$pid"
  else
    echo "device ${*:1:6} 4 $7 0 0 0"
  fi
}
{
  if [ -e cut ]; then
    echo "gpu GPU-a 20B210DE 1 0 100 NVIDIA A100-SXM4-80GB"
    device 0 9 MIG-one 1g.10gb 14 0 9728
  else
    echo "gpu GPU-a 20B210DE 0 0 100 NVIDIA A100-SXM4-80GB"
    device -1 0 GPU-a full 108 0 81920
  fi
  echo "gpu GPU-b 20B210DE 0 0 100 NVIDIA A100-SXM4-80GB"
  device -1 0 GPU-b full 108 0 81920
} >"$STUB_SCENARIO.new"
mv "$STUB_SCENARIO.new" "$STUB_SCENARIO"
END

# Stand-ins for the reader's job, and for nvidia-smi.
cat >/usr/local/bin/python <<'END'
#!/bin/bash
gpus "${CUDA_VISIBLE_DEVICES:-GPU-a}" $$
sleep 4
[ -n "${CUDA_VISIBLE_DEVICES:-}" ] || timeout 120 sh -c 'until curl -s http://127.0.0.1:9480/workloads | grep embed; do sleep 0.3; done'
gpus
END
cat >/usr/local/bin/nvidia-smi <<'END'
#!/bin/bash
case $* in *-cgi*) touch cut ;; *-dgi) rm -f cut ;; esac
gpus
END
chmod +x /usr/local/bin/*
gpus

step 1.
eventually shows 1. cat "$desk/step.log"
step 2.
step 3.
printed root/embed
# In place of some days of work: twenty light jobs that queued for the two GPUs.
{
  echo workload,gpu,profile,kind,outcome,duration_s,sm_active,memory_used_mib,submitted_at,started_at
  day=$(date -d '3 days ago' +%s)
  for n in $(seq 0 19); do echo "root/sweep,A100-80GB,full,batch,ok,3600,0.005,900,$day,$((day + 1800 * n))"; done
} | migtune import - --history $history >/dev/null
step 4.
step 5.
say "after the script: $(migtune doctor | grep -c 1g.10gb) slice, and the server is $(systemctl is-active migtune)"
step 6.
eventually shows 6. cat "$desk/step.log"
say "tried: $(migtune history list --history $history | grep root/embed | grep -o 1g.10gb)"
step 7.
say "after going back: $(migtune doctor | grep -c 1g.10gb) slices"
finish
