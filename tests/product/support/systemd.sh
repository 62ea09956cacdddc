#!/usr/bin/env bash
# usage: systemd.sh SCRIPT
# Boots a Debian 12 with real systemd, runs SCRIPT there as root, and prints what SCRIPT printed. It needs root and cgroup v1.
# The machine has only loopback, and forgets every change. It sees the current folder as /desk, and can read the repository.
set -euo pipefail
repository=$(realpath "$(dirname "$0")/../../..")

if [ -z "${HOST_MOUNTS:-}" ]; then
  groups=("/sys/fs/cgroup/systemd$(grep -oP ':name=systemd:\K.*' /proc/self/cgroup)/migtune-$$"
    "/sys/fs/cgroup/unified$(grep -oP '^0::\K.*' /proc/self/cgroup)/migtune-$$")
  mkdir "${groups[@]}"
  trap 'find "${groups[@]}" -depth -type d -exec rmdir {} + || true' EXIT
  (
    for group in "${groups[@]}"; do echo $BASHPID >"$group/cgroup.procs"; done
    HOST_MOUNTS=$(readlink /proc/self/ns/mnt) exec unshare --mount bash "$0" "$@"
  )
  cat printed
  cat faults >&2
  exit "$(cat status)"
fi

machine=$(mktemp -d)
mount -t tmpfs tmpfs "$machine"
trap 'umount --lazy "$machine" && rmdir "$machine"' EXIT
mkdir "$machine"/{upper,work,root}
root=$machine/root
mount -t overlay overlay -o "lowerdir=$repository/target/tools/debian-12,upperdir=$machine/upper,workdir=$machine/work" "$root"
chmod 755 . "$root"
echo gpu01 >"$root/etc/hostname"
echo '127.0.0.1 localhost gpu01' >"$root/etc/hosts"
cat >"$root/etc/systemd/system/test.service" <<END
[Unit]
Wants=dbus.service
After=dbus.service
SuccessAction=poweroff-force
FailureAction=poweroff-force

[Service]
WorkingDirectory=/desk
Environment=REPOSITORY=$repository HOST_MOUNTS=$HOST_MOUNTS USER=root
ExecStart=bash -c 'bash "$1" >printed 2>faults; echo \$\$? >status'
END
# By default nspawn keeps its locks and mounts under /run, where those of two tests would meet.
mount -t tmpfs tmpfs /run
timeout --kill-after 10 600 systemd-nspawn --quiet --directory "$root" --machine gpu01 --register=no --keep-unit \
  --private-network --console=passive --bind "$PWD:/desk" --bind-ro "$repository" --boot -- systemd.unit=test.service >&2
