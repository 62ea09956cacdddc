#!/usr/bin/env bash
# Follows docs/start-kubernetes.md, inside kubelet.sh. The chart's server and its renewals run as real pods, beside a real
# Prometheus. The series are made up, and the node's GPUs are only numbers in its status.
# The cluster has no DNS, so the reader's own Prometheus is given by its address.
sed 's|^PROMETHEUS=.*|PROMETHEUS=http://10.88.0.1:9090|' "$REPOSITORY/docs/start-kubernetes.md" >guide.md
GUIDE=$PWD/guide.md
# shellcheck source=tests/product/support/guide.sh
. "$REPOSITORY/tests/product/support/guide.sh"

# A stand-in for docker. Under the name that was built and pushed, the node gets the image of kubelet.sh.
docker() {
  if [ "$1" = build ]; then
    [ -f "$3" ]
    built=$5
    return
  fi
  [ "$*" = "push $built" ]
  sed 's/"Cmd": [^]]*]/"Entrypoint": ["migtune"]/' "$desk/config.json" >config.json
  sed "s|localhost/migtune:test|$built|" "$desk/manifest.json" >manifest.json
  tar -c manifest.json config.json -C "$desk" layer.tar | ctr -n k8s.io images import -
}

# The server's port is also opened where the pods' curl looks for it.
kubectl() {
  case $* in
    *port-forward*)
      while :; do command kubectl "$@" --address 127.0.0.1,10.88.0.1 || sleep 1; done &>"$desk/forward.log" &
      eventually sh -c 'curl --fail http://127.0.0.1:9480/ | grep ml/fit'
      # Until the server has read all that Prometheus holds.
      eventually sh -c 'curl --fail "http://127.0.0.1:9480/policy?for=kubernetes&output=resource&mode=apply" | grep -F "apply|"'
      ;;
    *) command kubectl "$@" ;;
  esac
}

# usage: series NAME VALUE FIRST LAST, in minutes from now
series() { for ((minute = $3; minute <= $4; minute++)); do echo "$1 $2 $((now + 60 * minute))"; done; }
now=$(date +%s)
{
  for n in 1 2 3; do
    start=$((-70 * n)) pod="namespace=\"ml\",pod=\"fit-x7k2$n\""
    gpu="UUID=\"GPU-a\",gpu=\"0\",modelName=\"NVIDIA A100-SXM4-80GB\",Hostname=\"node\",$pod"
    series "DCGM_FI_DEV_FB_USED{$gpu}" 900 $start $((start + 60))
    series "DCGM_FI_PROF_SM_ACTIVE{$gpu}" 0.005 $start $((start + 60))
    series "kube_pod_owner{$pod,owner_kind=\"Job\",owner_name=\"fit\"}" 1 $start $((start + 65))
    series "kube_pod_container_info{$pod,image_spec=\"localhost/migtune:test\"}" 1 $start $((start + 65))
    series "kube_pod_container_status_terminated_reason{$pod,reason=\"Completed\"}" 1 $((start + 61)) $((start + 65))
  done
  series 'kube_node_status_allocatable{node="node",resource="nvidia_com_gpu"}' 2 -210 10
  series 'kube_node_status_allocatable{node="node",resource="nvidia_com_mig_1g_10gb"}' 7 -210 10
  series 'kube_node_labels{node="node",label_nvidia_com_gpu_product="NVIDIA-A100-SXM4-80GB"}' 1 -210 10
  series 'kube_pod_created{namespace="other",pod="p"}' 1 -210 10
  series 'kube_pod_container_resource_limits{namespace="other",pod="p",resource="cpu"}' 1 -210 10
  echo '# EOF'
} >series.om
promtool tsdb create-blocks-from openmetrics -q series.om data
prometheus --config.file=/dev/null --storage.tsdb.path=data &>"$desk/prometheus.log" &

# What a reader's cluster already has: GPUs, a volume, the Prometheus Operator's kinds, a namespace and a job.
# The node is tainted, so the server and every pod of the policy run only if they are given the server's toleration.
{
  kubectl taint node node reserved=yes:NoSchedule
  kubectl create priorityclass reserved --value 1000
  kubectl label node node nvidia.com/gpu.product=NVIDIA-A100-SXM4-80GB
  kubectl patch node node --subresource status -p '{"status": {"capacity": {"nvidia.com/gpu": "2", "nvidia.com/mig-1g.10gb": "7"}}}'
  kubectl create namespace ml
  kubectl create -f "$desk/kinds.yaml"
  kubectl wait --for condition=established -f "$desk/kinds.yaml" --timeout 3m
  mkdir -m 777 volume
  kubectl create -f - <<END
apiVersion: v1
kind: PersistentVolume
metadata: {name: history}
spec: {capacity: {storage: 5Gi}, accessModes: [ReadWriteOnce], hostPath: {path: $PWD/volume}}
END
} >"$desk/step.log"
cat >"$desk/placement.yaml" <<END
server:
  nodeSelector: {kubernetes.io/hostname: node}
  tolerations: [{key: reserved, operator: Exists}]
  priorityClassName: reserved
END
cat >job.yaml <<END
apiVersion: batch/v1
kind: Job
metadata: {name: fit}
spec:
  template:
    spec:
      restartPolicy: Never
      containers: [{name: c, image: 'localhost/migtune:test', command: [sleep, '0'], resources: {limits: {nvidia.com/gpu: 1}}}]
END
eventually sh -c "kubectl get node node -o jsonpath='{.status.allocatable}' | grep mig-1g"
eventually curl --fail http://127.0.0.1:9090/-/ready

# Whether a pod of that Job would get this resource. The API server takes a moment to heed a changed policy.
gets() {
  kubectl -n ml create --dry-run=server -o jsonpath='{.spec.containers[0].resources.limits}' -f - <<END | grep -F "$1"
apiVersion: v1
kind: Pod
metadata: {name: p, ownerReferences: [{apiVersion: batch/v1, kind: Job, name: fit, uid: f, controller: true}]}
spec: {containers: [{name: c, image: 'localhost/migtune:test', resources: {limits: {nvidia.com/gpu: 1}}}]}
END
}
try_the_job() { again "kubectl -n ml create"; }
is_not_warned() { local said && said=$(try_the_job) && [[ $said != *migtune* ]]; }

helm() {
  case $1 in
    # A renewal by the clock could cross with a change of mode.
    install) set -- "$@" --set 'policy.schedule=0 0 1 1 *' --values "$desk/placement.yaml" ;;
    # The command before it must have turned the policy off by itself.
    uninstall)
      eventually is_not_warned
      eventually gets nvidia.com/gpu
      say "turned off: $(cat "$desk/said")"
      ;;
  esac
  command helm "$@"
}

# usage: serves PATH TEXT
serves() { curl --fail "http://127.0.0.1:9480/$1" | grep -F -- "$2"; }
server_pod() { kubectl -n migtune get pods -l app.kubernetes.io/component=server -o jsonpath="{.items[*]$1}"; }
change() { helm upgrade migtune deploy/helm/migtune -n migtune --reuse-values --set "$1" &>"$desk/step.log"; }

step 1.
step 2.
eventually shows 2. cat "$desk/step.log"
printed "kubectl -n migtune port-forward svc/migtune 9480"
step 3.
printed "Ask for 1g.10gb in place of full"
# Step 4 has no command. The series above are those that its flags give.
eventually serves site nvidia.com/mig-1g.10gb
step 5.
kubectl create --dry-run=server -f mig.yaml >/dev/null
# Prometheus scrapes the pod by its address.
eventually curl --fail "http://$(server_pod .status.podIP):9480/metrics"

change server.prices.currency=CHF,server.prices.A100-80GB=2.50
eventually serves "recommend?output=csv" CHF
pod=$(server_pod .metadata.name)
change 'server.targets[0].workload=ml/*,server.targets[0].max_slowdown=3.75'
eventually serves "recommend?output=csv" 3.75x
[ "$(server_pod .metadata.name)" = "$pod" ]
say "new prices and targets reached the server"

step 6.
eventually shows 6. try_the_job
eventually gets nvidia.com/gpu
say "advised: $(cat "$desk/said")"
step 7.
eventually shows 7. try_the_job
eventually gets mig-
say "applied: $(cat "$desk/said")"
step 8.
eventually shows 8. cat "$desk/step.log"
say "left: $(kubectl -n migtune get deployments,daemonsets,cronjobs,pvc,validatingadmissionpolicies -o name)"
finish
