#!/usr/bin/env bash
# The life of the chart's policy, inside kubelet.sh. The node's GPUs are made up: they are only numbers in its status.
# It prints a line for each step. CHART is the chart's folder.
set -euo pipefail
exec 3>&1 >steps.log
say() { echo "$*" >&3; }

chart() {
  helm upgrade --install migtune "$CHART" --namespace migtune --create-namespace --set image.repository=localhost/migtune \
    --set image.tag=test,server.enabled=false,exporter.enabled=false,serviceMonitor.enabled=false,prometheusRule.enabled=false \
    --set 'policy.schedule=0 0 1 1 *' --set "$1"
}

renew() {
  local name=renew-$RANDOM
  kubectl -n migtune create job "$name" --from cronjob/migtune-policy
  await sh -c "kubectl -n migtune get job $name -o jsonpath='{.status.conditions[*].type}' | grep -E 'Complete|Failed'"
  kubectl -n migtune logs "job/$name"
}

pod_spec() {
  echo "containers: [{name: c, image: 'localhost/migtune:test', command: [sh, -c, '$1'], resources: {limits: {nvidia.com/gpu: 1}}}]"
}

# Waits until a pod of the Job `fit` would get this resource.
gets() {
  echo "# YAML
{apiVersion: v1, kind: Pod, spec: {$(pod_spec true)},
 metadata: {name: p, ownerReferences: [{apiVersion: batch/v1, kind: Job, name: fit, uid: f, controller: true}]}}" >probe.yaml
  await sh -c "kubectl -n ml create --dry-run=server -f probe.yaml -o jsonpath='{.spec.containers[0].resources.limits}' | grep $1"
}

# Runs a Job to its end, and says what its pod had. There is no kube-state-metrics here, so it records the run too.
run_job() {
  local name=fit-$((100000 + RANDOM)) phase mark
  kubectl -n ml create -f - 2>/dev/null <<END
apiVersion: batch/v1
kind: Job
metadata: {name: $name}
spec: {backoffLimit: 0, template: {spec: {restartPolicy: Never, $(pod_spec "$1")}}}
END
  await sh -c "kubectl -n ml get pods -l job-name=$name -o jsonpath='{.items[0].status.phase}' | grep -E 'Succeeded|Failed'"
  read -r phase mark < <(kubectl -n ml get pods -l "job-name=$name" \
    -o jsonpath='{.items[0].status.phase} {.items[0].metadata.labels.migtune/applied}{"\n"}')
  say "$phase on ${mark:-a whole GPU}"
  [ "$phase" != Failed ] || record "ml/fit,batch,${mark##*_},failed,apply,1,,,$(date +%s),"
}

record() {
  printf '%s\n' workload,kind,profile,outcome,policy,duration_s,sm_active,memory_used_mib,started_at,images "$@" |
    migtune import - --gpu A100-80GB --history migtune.db
}

web_pods() { kubectl -n ml get pods -l app=web -o jsonpath="{.items[*]$1}"; }
export -f web_pods

kubectl label node node nvidia.com/gpu.product=NVIDIA-A100-SXM4-80GB
kubectl patch node node --subresource status -p '{"status": {"capacity": {"nvidia.com/gpu": "2", "nvidia.com/mig-1g.10gb": "7"}}}'
await sh -c "kubectl get node node -o jsonpath='{.status.allocatable}' | grep mig-1g"
kubectl get nodes -o json >nodes.json
kubectl create namespace ml
kubectl label namespace ml migtune/policy=enabled
image=localhost/migtune:test
for days in 1 2 3; do
  started=$(date -d "$days days ago" +%s)
  record "ml/fit,batch,full,ok,,3600,0.005,900,$started,$image" "ml/web,service,full,running,,3600,0.005,900,$started,$image"
done
echo a-token-for-this-test >token
kubectl create namespace migtune
kubectl -n migtune create secret generic migtune-token --from-file token
migtune serve --prometheus http://127.0.0.1:9090 --lag 1s --record-interval 1s --since 1h --token-file token --nodes nodes.json \
  --listen 10.88.0.1:9480 &>serve.log &
server=$!

# A stand-in for kube-state-metrics, with two of its default series.
mkdir pages
printf '%s{namespace="ml",pod="p"} 1\n' kube_pod_created kube_pod_container_resource_limits >pages/metrics
busybox httpd -f -p 127.0.0.1:8080 -h pages &
echo '{global: {scrape_interval: 1s}, scrape_configs: [{job_name: k, static_configs: [{targets: ["127.0.0.1:8080"]}]}]}' >p.yml
prometheus --config.file p.yml --web.listen-address 127.0.0.1:9090 &>prometheus.log &
await sh -c "curl 'http://10.88.0.1:9480/policy?for=kubernetes&mode=apply&output=json' | grep '\"warnings\":\\[\\]'"
in_force() { curl -s http://10.88.0.1:9480/policy-status | grep -oP 'is_in_force":\K\w+'; }

chart policy.enabled=true,policy.mode=apply
renew
gets mig-1g.10gb
run_job true

chart policy.enabled=false
gets nvidia.com/gpu
say "turned off, and in force: $(in_force)"
chart policy.enabled=true,policy.mode=apply,policy.deleteStuckPods=true
renew
gets mig-1g.10gb
say "made again, and in force: $(in_force)"

kubectl -n ml create -f - 2>/dev/null <<END
apiVersion: apps/v1
kind: Deployment
metadata: {name: web}
spec:
  selector: {matchLabels: {app: web}}
  template: {metadata: {labels: {app: web, migtune/policy: apply}}, spec: {$(pod_spec "exit 1")}}
END
run_job "exit 1"
await bash -c 'web_pods .status.containerStatuses[0].state | grep CrashLoopBackOff'
record "ml/web,service,1g.10gb,failed,never-started,,,,$(date +%s),"
renew
gets nvidia.com/gpu
say "the crashing pod stays until its withdrawal is in force: $(web_pods .metadata.labels.migtune/applied)"
run_job true
# A pod that restarts is in CrashLoopBackOff only for a part of the time.
for _ in $(seq 20); do
  renew
  [ -n "$(web_pods .metadata.labels.migtune/applied)" ] || break
done
await bash -c 'web_pods .spec.containers[0].resources.limits | grep -v mig- | grep gpu'
say "its successor has $(web_pods .spec.containers[0].resources.limits)"

migtune history clear-failures --history migtune.db --workload ml/fit
renew
gets mig-1g.10gb
kill $server
renew
gets nvidia.com/gpu
say "without the server, nothing is applied"

helm uninstall migtune --namespace migtune --wait
say "left after uninstalling: $(kubectl get mutatingadmissionpolicies,validatingadmissionpolicies,crds -o name | wc -l)"
