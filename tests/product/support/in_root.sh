#!/usr/bin/env bash
# usage: in_root.sh ROOT REPOSITORY COMMAND...
# Runs COMMAND in the current folder, with the programs of another Debian. Start it in a mount namespace of its own.
set -euo pipefail
root=$1 repository=$2
shift 2
for folder in /dev /proc /sys; do mount --rbind "$folder" "$root$folder"; done
mount --bind /etc/hosts "$root/etc/hosts"
# With the client library of MariaDB 11.8.9, slurmdbd's first query fails. The host's works.
library=$(ldconfig -p | grep -oPm1 'libmariadb.so.3 .*=> \K.*')
mount --bind "$library" "$root$library"
mount -t tmpfs tmpfs "$root/tmp"
for folder in "$repository" "$PWD"; do mount --mkdir --bind "$folder" "$root$folder"; done
exec chroot "$root" env --chdir "$PWD" PATH=/usr/sbin:/usr/bin "$@"
