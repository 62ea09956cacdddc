#!/bin/sh
# Writes the advice at POLICY_URL into the Advice object in NAMESPACE, through the API server at API. ACCOUNT is the folder
# of the account's token. An admission policy cannot tell the time, so advice that cannot be renewed is emptied.
set -eu
object=$API/apis/migtune.x-k8s.io/v1/namespaces/$NAMESPACE/advices/migtune-policy
api() {
  curl --fail --silent --show-error --cacert "$ACCOUNT/ca.crt" --header "Authorization: Bearer $(cat "$ACCOUNT/token")" "$@"
}

# It goes by the advice of the last renewal, which has been in force for a whole period.
delete_stuck_pods() {
  in_force=$(api "$object") && pods=$(api "$API/api/v1/pods?labelSelector=migtune/applied") || return
  printf '{"advice": %s, "pods": %s}' "$in_force" "$pods" | migtune stuck-pods | while read -r pod; do
    api --output /dev/null --request DELETE "$API/api/v1/$pod" && echo "deleted $pod"
  done
}
[ "$DELETE_STUCK_PODS" != true ] || delete_stuck_pods || echo "could not look for stuck pods" >&2

status=0
advice=$(curl --fail --silent --show-error --retry 3 --max-time 120 "$POLICY_URL") || {
  status=1
  advice='{"apiVersion": "migtune.x-k8s.io/v1", "kind": "Advice", "metadata": {"name": "migtune-policy"}, "data": {}}'
}
printf '%s' "$advice" | api --output /dev/null --request PATCH --data-binary @- \
  --header 'Content-Type: application/apply-patch+yaml' "$object?fieldManager=migtune&force=true"
exit $status
