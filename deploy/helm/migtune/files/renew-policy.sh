#!/bin/sh
# Writes the advice at POLICY_URL into the ConfigMap at CONFIG_MAP_URL. ACCOUNT is the folder of the account's token.
# An admission policy cannot tell the time, so advice that cannot be renewed is emptied.
set -eu
status=0
advice=$(curl --fail --silent --show-error --retry 3 --max-time 120 "$POLICY_URL") || {
  status=1
  advice='{"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "migtune-policy"}}'
}
printf '%s' "$advice" | curl --fail --silent --show-error --output /dev/null --request PUT --data-binary @- \
  --cacert "$ACCOUNT/ca.crt" --header "Authorization: Bearer $(cat "$ACCOUNT/token")" \
  --header 'Content-Type: application/json' "$CONFIG_MAP_URL"
exit $status
