#!/bin/sh
# What the .deb and the .rpm do when they are installed, upgraded and removed. Each of their scripts begins with this file.
# None of it enables or starts a unit, or touches the history. rpm would read a percent sign here as a macro.
# They do not stop at a fault, which would leave the package half installed. The command that failed has said why.

has_systemd() { [ -d /run/systemd/system ]; }

reload_units() {
  if has_systemd; then systemctl daemon-reload || true; fi
}

after_install() {
  if command -v systemd-tmpfiles >/dev/null; then systemd-tmpfiles --create migtune.conf; fi
  reload_units
  for copy in /usr/local/bin/migtune /etc/systemd/system/migtune* /usr/local/lib/systemd/system/migtune*; do
    if [ -f "$copy" ]; then
      echo "migtune: $copy is used in place of this package's file. See /usr/share/doc/migtune/CHANGELOG.md" >&2
    fi
  done
}

restart_running() {
  if has_systemd; then systemctl try-restart migtune.service migtune-exporter.service || true; fi
}

# Otherwise Slurm would go on rewriting requests until the module expires, and pending jobs would keep their slices.
turn_policy_off() {
  systemctl stop migtune-policy.timer migtune-policy.service
  systemd-run --quiet --wait --collect --setenv MIGTUNE_TOKEN_FILE=/etc/migtune/token \
    --property EnvironmentFile=-/etc/migtune/policy.env /usr/bin/migtune renew --for slurm --mode off
}

# Only the controller has the token. A node may see the module too, on a shared file system.
policy_may_be_on() {
  if systemctl is-active --quiet migtune-policy.timer; then return 0; fi
  [ -e /etc/slurm/migtune.lua ] && [ -e /etc/migtune/token ]
}

before_removal() {
  has_systemd || return 0
  if policy_may_be_on; then
    turn_policy_off || echo "migtune: turning the policy off failed. If migtune.lua is still beside slurm.conf, delete it and touch job_submit.lua" >&2
  fi
  systemctl disable --now --quiet migtune-policy.timer migtune.service migtune-exporter.service || true
}

# Files that the operator added, such as targets, stay.
delete_settings() {
  rm -f /etc/migtune/token /etc/migtune/serve.env /etc/migtune/policy.env /etc/migtune/exporter.env
  rmdir /etc/migtune 2>/dev/null || true
}
