#!/bin/sh
# Run as root on each node that changes, once it is drained, in the order of the plan's waves: sh THIS_FILE NODE_NAME
# To go back to today's layout: sh THIS_FILE NODE_NAME back
# An A100 or A30 needs a reset to change its MIG mode. Instances do not survive a reboot.
set -e

# Prints the PIDs that compute on a GPU, or have its device file open. The driver's own daemons always have.
holders() {
  nvidia-smi -i "$1" --query-compute-apps=pid --format=csv,noheader || return
  minor=$(nvidia-smi -i "$1" -q | awk '/Minor Number/ { print $NF }')
  find /proc/[0-9]*/fd -lname "/dev/nvidia$minor" 2>/dev/null | cut -d/ -f3 | while read -r pid; do
    grep -qsE '^(nvidia-persiste|nv-fabricmanage)' "/proc/$pid/comm" || echo "$pid"
  done
}

# Stops migtune's own units until the script ends. Then refuses to go on if anything still holds one of the GPUs.
make_way() {
  stopped=
  trap 'for unit in $stopped; do systemctl start "$unit"; done' EXIT
  for unit in migtune-exporter.service migtune.service; do
    if systemctl is-active --quiet "$unit" 2>/dev/null; then
      systemctl stop "$unit"
      stopped="$stopped $unit"
    fi
  done
  for gpu in "$@"; do
    # An assignment of its own, so that a failure of nvidia-smi ends the script.
    pids=$(holders "$gpu")
    if [ -n "$pids" ]; then
      echo "nothing was changed, because these processes hold GPU $gpu:" >&2
      for pid in $(echo "$pids" | sort -u); do echo "  $pid $(cat "/proc/$pid/comm" 2>/dev/null)" >&2; done
      exit 1
    fi
  done
}
