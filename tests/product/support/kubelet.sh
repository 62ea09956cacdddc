#!/usr/bin/env bash
# usage: kubelet.sh BINARY SCRIPT
# Runs SCRIPT in the current folder, beside a Kubernetes cluster of one real node. It needs root and cgroup v1.
# The cluster has namespaces of its own, and a bridge with no way out. Its one image holds busybox, curl and BINARY.
set -euo pipefail
controllers=(cpu cpuacct cpuset memory devices freezer blkio pids systemd)

if [ $$ != 1 ]; then
  groups=()
  for controller in "${controllers[@]}"; do
    own=/sys/fs/cgroup/$controller$(grep -oP ":(name=)?$controller:\K.*" /proc/self/cgroup)
    mkdir "$own/migtune-$$"
    groups+=("$own/migtune-$$")
    [ "$controller" != cpuset ] || for file in cpuset.cpus cpuset.mems; do cat "$own/$file" >"$own/migtune-$$/$file"; done
  done
  trap 'sleep 1; find "${groups[@]}" -depth -type d -exec rmdir {} + || true' EXIT
  (
    for group in "${groups[@]}"; do echo $BASHPID >"$group/cgroup.procs"; done
    exec timeout --signal KILL 560 unshare -n -m -p -u -i -C --fork --kill-child --mount-proc bash "$0" "$@"
  )
  exit
fi

await() {
  for _ in $(seq 240); do
    "$@" &>/dev/null && return
    sleep 0.5
  done
  echo "gave up waiting for: $*" >&2
  kubectl get pods,events -A >&2
  tail -n 5 ./*.log >&2
  return 1
}

isolate() {
  hostname node
  ip link set lo up
  ip link add cni0 type bridge
  ip addr add 10.88.0.1/24 dev cni0
  ip link set cni0 up
  mount -t tmpfs tmpfs /run
  mkdir lib log exec
  mount --bind lib /var/lib
  mount --bind log /var/log
  mount --bind exec /usr/libexec
  mount -t tmpfs tmpfs /sys/fs/cgroup
  for controller in "${controllers[@]}"; do
    mkdir "/sys/fs/cgroup/$controller"
    mount -t cgroup -o "${controller/systemd/none,name=systemd}" cgroup "/sys/fs/cgroup/$controller"
  done
  mount --make-rshared /
  # The kubelet would set these for the whole machine.
  for setting in vm/overcommit_memory=1 kernel/panic=10 kernel/panic_on_oops=1; do
    file=$(mktemp -p .)
    echo "${setting#*=}" >"$file"
    mount --bind "$file" "/proc/sys/${setting%=*}"
  done
}

# The cluster has no DNS, so curl is told where the API server and migtune are.
make_image() {
  mkdir -p root/bin
  cp "$1" root/bin/migtune
  cp /bin/busybox /usr/bin/curl root/bin/
  for name in sh sleep cat sed; do ln -s busybox "root/bin/$name"; done
  ldd root/bin/{migtune,curl} | grep -oP '\s\K/\S+' | sort -u | xargs cp -L --parents -t root
  printf 'connect-to = "::10.88.0.1:"\n' >root/.curlrc
  tar -cf layer.tar -C root .
  cat >config.json <<END
{"architecture": "$(dpkg --print-architecture)", "os": "linux", "config": {"Env": ["PATH=/bin", "CURL_HOME=/"], "Cmd": ["sleep", "2147483647"]},
 "rootfs": {"type": "layers", "diff_ids": ["sha256:$(sha256sum <layer.tar | cut -d' ' -f1)"]}}
END
  echo '[{"Config": "config.json", "RepoTags": ["localhost/migtune:test"], "Layers": ["layer.tar"]}]' >manifest.json
  tar -cf image.tar manifest.json config.json layer.tar
}

configure() {
  mkdir cni
  cat >cni/bridge.conflist <<END
{"cniVersion": "1.0.0", "name": "pods", "plugins": [{"type": "bridge", "bridge": "cni0", "isGateway": true,
 "ipam": {"type": "host-local", "subnet": "10.88.0.0/24", "routes": [{"dst": "0.0.0.0/0"}]}}]}
END
  cat >containerd.toml <<END
version = 2
[plugins."io.containerd.internal.v1.opt"]
path = "$PWD/opt"
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "localhost/migtune:test"
restrict_oom_score_adj = true
disable_apparmor = true
disable_hugetlb_controller = true
cni = {bin_dir = "/usr/lib/cni", conf_dir = "$PWD/cni"}
containerd.runtimes.runc.runtime_type = "io.containerd.runc.v2"
END
  cat >kubelet.yaml <<END
{apiVersion: kubelet.config.k8s.io/v1beta1, kind: KubeletConfiguration, cgroupDriver: cgroupfs, failSwapOn: false,
 containerRuntimeEndpoint: "unix:///run/containerd/containerd.sock", oomScoreAdj: 0, maxOpenFiles: 20000, resolvConf: "",
 makeIPTablesUtilChains: false, imageGCHighThresholdPercent: 100, evictionHard: {memory.available: 100Mi},
 authentication: {anonymous: {enabled: true}, webhook: {enabled: false}}, authorization: {mode: AlwaysAllow}}
END
  cat >kc <<END
{clusters: [{name: c, cluster: {server: "https://10.88.0.1", certificate-authority: $PWD/certs/apiserver.crt}}],
 users: [{name: u, user: {token: test-token}}], contexts: [{name: c, context: {cluster: c, user: u}}], current-context: c}
END
  sed -i '1i # YAML' kc kubelet.yaml
  chmod 600 kc
  echo test-token,admin,1,system:masters >tokens.csv
  openssl genrsa -out sa.key 2048 2>/dev/null
}

export KUBECONFIG=$PWD/kc HOME=$PWD
unset http_proxy https_proxy HTTP_PROXY HTTPS_PROXY
make_image "$1"
configure
isolate
containerd --config containerd.toml &>containerd.log &
etcd --data-dir etcd --unsafe-no-fsync &>etcd.log &
kube-apiserver --etcd-servers=http://127.0.0.1:2379 --bind-address=10.88.0.1 --advertise-address=10.88.0.1 --secure-port=443 \
  --cert-dir=certs --token-auth-file=tokens.csv --authorization-mode=RBAC --kubelet-preferred-address-types=InternalIP \
  --service-account-key-file=sa.key --service-account-signing-key-file=sa.key --service-account-issuer=https://10.88.0.1 \
  --service-cluster-ip-range=10.96.0.0/24 --feature-gates=MutatingAdmissionPolicy=true \
  --runtime-config=admissionregistration.k8s.io/v1beta1=true --allow-privileged=true &>api.log &
await kubectl get --raw /readyz
await ctr -n k8s.io images import image.tar
kube-controller-manager --kubeconfig kc --leader-elect=false --secure-port=0 --root-ca-file certs/apiserver.crt \
  --service-account-private-key-file sa.key &>controllers.log &
kube-scheduler --kubeconfig kc --leader-elect=false --secure-port=0 &>scheduler.log &
kubelet --kubeconfig kc --config kubelet.yaml --node-ip 10.88.0.1 &>kubelet.log &
await kubectl wait --for condition=Ready node/node --timeout 0
export -f await
bash -e "$2"
