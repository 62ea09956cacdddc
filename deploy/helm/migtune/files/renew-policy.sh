#!/bin/sh
# Writes the advice that SERVER gives for QUERY into the Advice object in NAMESPACE, through the API server at API, and then
# tells SERVER so. ACCOUNT is the folder of the account's token, and TOKEN_FILE has the server's. Advice that cannot be
# renewed is emptied at once, although it would also expire.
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

server() {
  printf 'Authorization: Bearer %s' "$(cat "$TOKEN_FILE")" | curl --fail --silent --show-error --retry 3 --max-time 120 --header @- "$@"
}

install_advice() {
  api --output /dev/null --request PATCH --data-binary @- \
    --header 'Content-Type: application/apply-patch+yaml' "$object?fieldManager=migtune&force=true"
}

# The reply is the advice, and then a last line with the query that reports it as installed.
if ! reply=$(server --write-out '%header{migtune-renewal}' "$SERVER/policy?$QUERY"); then
  echo '{"apiVersion": "migtune.x-k8s.io/v1", "kind": "Advice", "metadata": {"name": "migtune-policy"}, "data": {}}' | install_advice
  exit 1
fi
printf '%s\n' "$reply" | sed '$d' | install_advice
server --output /dev/null --request POST "$SERVER/renewals?$(printf '%s\n' "$reply" | sed -n '$p')"
