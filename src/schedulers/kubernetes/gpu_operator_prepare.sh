#!/bin/sh
# The commands of `plan --output gpu-operator` that add the new entries to the configuration in force. Each runs only if
# the one before succeeded. `kubectl patch --local` merges two YAML documents if the first has an apiVersion and a kind.
# shellcheck disable=SC2154
old=$(kubectl get clusterpolicies.nvidia.com/cluster-policy -o jsonpath='{.spec.migManager.config.name}') &&
echo "the name in force: ${old:-none}" &&
kubectl get nodes -l 'nvidia.com/mig.config,nvidia.com/mig.config.state,nvidia.com/mig.config.state!=success' -o name >mig-unfinished.txt &&
awk '{ print "a restart would recut " $0; exit 1 }' mig-unfinished.txt &&
kubectl get -n gpu-operator configmap "${old:-default-mig-parted-config}" -o jsonpath='{.data.config\.yaml}' >mig-old.yaml &&
kubectl create --dry-run=client -f THIS_FILE -o jsonpath='{.data.config\.yaml}' >mig-new.yaml &&
printf '\napiVersion: migtune/v1\nkind: Config\n' | cat mig-new.yaml - |
  kubectl patch --local -f - --type=merge --patch-file mig-old.yaml -o yaml | grep -vE '^(apiVersion|kind):' >mig-all.yaml &&
kubectl get nodes -o jsonpath='{range .items[*]}{.metadata.labels.nvidia\.com/mig\.config}{"\n"}{end}' >mig-labels.txt &&
awk 'NR == FNR { defined[$0]; next } $0 != "" && !(("  " $0 ":") in defined) { print "not defined: " $0; exit 1 }' mig-all.yaml mig-labels.txt &&
kubectl create configmap "$name" --from-file=config.yaml=mig-all.yaml --dry-run=client -o yaml | kubectl apply -n gpu-operator -f - &&
kubectl patch clusterpolicies.nvidia.com/cluster-policy --type=merge -p "{\"spec\":{\"migManager\":{\"config\":{\"name\":\"$name\"}}}}"
