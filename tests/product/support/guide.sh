#!/usr/bin/env bash
# Sourced by the scripts that follow a guide, to run the commands in its text. They set GUIDE to the page.
# REPOSITORY is the repository's root. The reader works in ./reader, which is also their home, and has the packages there.
set -euo pipefail
[ "$(readlink /proc/self/ns/mnt)" != "$HOST_MOUNTS" ] || { echo "this needs namespaces of its own" >&2; exit 1; }
desk=$PWD
mkdir reader
ln -s "$REPOSITORY/deploy" reader/deploy
find "$REPOSITORY/target" -maxdepth 2 -name 'migtune_*.deb' -exec cp {} reader \;
cd reader
export HOME=$PWD no_proxy='*'
exec 3>&1 4>&2
show_logs() {
  echo "the script stopped at: $1"
  tail -n 25 "$desk"/{said,step.log}
  journalctl --no-pager --lines 40 --unit 'migtune*' --unit 'slurm*'
}
trap '[ $? = 0 ] || show_logs "$BASH_COMMAND" >&4 2>&1' EXIT
followed=()

say() { echo "$*" >&3; }

# Polls a command, which may be a function, for up to PATIENCE_S seconds.
eventually() {
  local limit=$((SECONDS + ${PATIENCE_S:-180}))
  until "$@" &>"$desk/said"; do
    ((SECONDS < limit)) || { echo "gave up waiting for: $*" >&4; exit 1; }
    sleep 0.3
  done
}

# The lines of the blocks in a language, each after the first word of its heading, such as "3.".
blocks() {
  awk -v language="$1" '/^(```|~~~)/ { inside = substr($0, 4) == language; next } inside { print heading, $0; next } /^#/ { heading = $2 }' \
    <(sed -z 's/\\\n//g' "$GUIDE")
}

# Runs the commands under a heading, and keeps what they print in step.log.
step() {
  local lines line
  mapfile -t lines < <(blocks sh | awk -v heading="$1" '$1 == heading' | cut -d' ' -f2-)
  followed+=("$1")
  : >"$desk/step.log"
  for line in "${lines[@]}"; do
    echo "at ${SECONDS}s: $line" >>"$desk/step.log"
    eval "$line" &>>"$desk/step.log" </dev/null
  done
}

# Runs again the one command of the guide that starts with these words.
again() { eval "$(blocks sh | cut -d' ' -f2- | grep -m1 "^$1")" 2>&1; }

printed() { grep -qF -- "$1" "$desk/step.log" || { echo "the step did not print: $1" >&4; exit 1; }; }

# Whether a command prints what the `text` blocks under a heading show. There, "..." stands for anything.
shows() {
  local heading=$1 output part parts
  shift
  output=$("$@") || return
  echo "$output"
  mapfile -t parts < <(blocks text | awk -v heading="$heading" '$1 == heading' | cut -d' ' -f2- | sed 's/ *\.\.\. */\n/g')
  ((${#parts[@]})) || return
  for part in "${parts[@]}"; do [[ $output == *"$part"* ]] || return; done
}

finish() {
  diff <(blocks sh | cut -d' ' -f1 | uniq) <(printf '%s\n' "${followed[@]}" | awk '!seen[$0]++') >&4
  say "every step was followed"
}

# Puts the stub where the driver's library would be. Every program and unit then sees the GPUs in /desk/scenario.
install_nvml_stub() {
  install "$desk/nvml.so" /usr/lib/libnvidia-ml.so.1
  ldconfig
  export STUB_SCENARIO=$desk/scenario
  systemctl set-environment STUB_SCENARIO="$STUB_SCENARIO"
  echo 'Defaults env_keep += STUB_SCENARIO' >/etc/sudoers.d/stub
}
