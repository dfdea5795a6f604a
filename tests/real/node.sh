#!/usr/bin/env bash
# Runs a temporary one-node cluster with a real kubelet and containerd, for tests/real/node.rs and
# bench/cluster.py. It has its own Linux namespaces, whose only network interface is loopback.
#
#   node.sh up STATE_DIR BIN_DIR       start the cluster; BIN_DIR is prepended to PATH
#   node.sh run STATE_DIR COMMAND...   run COMMAND in its network namespace, with KUBECONFIG set
#   node.sh pod STATE_DIR NAME SCRIPT  create a pod whose container `main` runs `sh -c SCRIPT`
#   node.sh down STATE_DIR             stop all its processes and remove its cgroups
#
# STATE_DIR must be new or empty, and outside /run, /var/log and /var/lib, which the node replaces
# with empty mounts. Pod logs are in STATE_DIR/pods, and `pod` mounts STATE_DIR/share at /share.
# Other pods need `hostNetwork: true`, `nodeName: node` and `image: localhost/busybox:1`.
#
# LOG_MAX_SIZE (default 10Mi) and LOG_INTERVAL (default 10s, minimum 3s) set the kubelet's log rotation.
#
# Requires root, cgroup v1 and the programs that .ci/install installs. It changes no host sysctl.
set -euo pipefail

exit_with_error() { echo "node: $*" >&2; exit 1; }
exit_with_usage() { exit_with_error "usage: $0 up STATE_DIR BIN_DIR | run STATE_DIR COMMAND... | pod STATE_DIR NAME SCRIPT | down STATE_DIR"; }

# Prints the start time of process $1 unless it has exited. It distinguishes a reused pid.
get_start_time() { sed 's/.*) //' "/proc/$1/stat" 2>/dev/null | awk '$1 != "Z" { print $20 }' || true; }
is_running() { [[ -s $state/init.started && $(get_start_time "$(<"$state/init.pid")") == "$(<"$state/init.started")" ]]; }

# wait_until TIMEOUT_SECONDS COMMAND...
wait_until() {
  local deadline=$((SECONDS + $1))
  shift
  until "$@" >/dev/null 2>&1; do
    ((SECONDS < deadline)) || exit_with_error "timed out: $*"
    sleep 0.2
  done
}

list_hierarchies() { awk '$3 == "cgroup" || $3 == "cgroup2" { print $2, $3, $4 }' /proc/self/mounts; }

# Creates a child of the caller's cgroup in each hierarchy, and lists them in $state/cgroups.
create_cgroups() {
  local directory type options key cgroup
  while read -r directory type options; do
    key=${options##*,}
    [[ $type == cgroup ]] || key=
    cgroup=$(awk -F: -v key="$key" '$2 == key || index("," $2 ",", "," key ",") { print $3; exit }' /proc/self/cgroup)
    cgroup=$directory${cgroup%/}/node-$$
    mkdir "$cgroup"
    echo "$cgroup" >>"$state/cgroups"
    if [[ $key == cpuset ]]; then
      cat "$cgroup/../cpuset.cpus" >"$cgroup/cpuset.cpus"
      cat "$cgroup/../cpuset.mems" >"$cgroup/cpuset.mems"
    fi
  done < <(list_hierarchies)
}

write_image() {
  local directory=$state/image applet
  mkdir -p "$directory/root/bin"
  cp -L "$(command -v busybox)" "$directory/root/bin/busybox"
  for applet in $(busybox --list); do [[ $applet == busybox ]] || ln -s busybox "$directory/root/bin/$applet"; done
  tar -C "$directory/root" -cf "$directory/layer.tar" .
  printf '{"architecture":"%s","os":"linux","config":{"Env":["PATH=/bin"],"Cmd":["sleep","2147483647"]},"rootfs":{"type":"layers","diff_ids":["sha256:%s"]}}' \
    "$(uname -m | sed 's/x86_64/amd64/; s/aarch64/arm64/')" "$(sha256sum <"$directory/layer.tar" | cut -d' ' -f1)" >"$directory/config.json"
  echo '[{"Config":"config.json","RepoTags":["localhost/busybox:1"],"Layers":["layer.tar"]}]' >"$directory/manifest.json"
  tar -C "$directory" -cf "$state/image.tar" manifest.json config.json layer.tar
}

write_configs() {
  cat >"$state/containerd.toml" <<TOML
version = 2
root = "$state/containerd"
[plugins."io.containerd.internal.v1.opt"]
path = "$state/containerd/opt"
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "localhost/busybox:1"
restrict_oom_score_adj = true
disable_apparmor = true
stream_server_address = "127.0.0.1"
stream_server_port = "10010"
containerd.snapshotter = "native"
cni.conf_dir = "$state/cni"
TOML
  # Pods use the node's network, but the node is not Ready without a CNI configuration.
  echo '{"cniVersion":"0.4.0","name":"none","plugins":[{"type":"loopback"}]}' >"$state/cni/none.conflist"
  cat >"$state/kubelet.yaml" <<YAML
apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
address: 127.0.0.1
port: 10250
healthzPort: 0
authentication: {anonymous: {enabled: false}, x509: {clientCAFile: "$state/client.crt"}}
containerRuntimeEndpoint: unix:///run/containerd/containerd.sock
oomScoreAdj: 0
cgroupDriver: cgroupfs
cgroupsPerQOS: false
enforceNodeAllocatable: []
failCgroupV1: false
failSwapOn: false
makeIPTablesUtilChains: false
localStorageCapacityIsolation: false
evictionHard: {memory.available: 1Mi}
imageGCHighThresholdPercent: 100
resolvConf: ""
volumePluginDir: "$state/kubelet/volume-plugins"
podLogsDir: "$state/pods"
containerLogMaxSize: ${LOG_MAX_SIZE:-10Mi}
containerLogMonitorInterval: ${LOG_INTERVAL:-10s}
YAML
}

# Starts etcd, kube-apiserver and kube-controller-manager. The fixed ports are private to the node.
start_control_plane() {
  local directory=$state/control-plane token
  local etcd_url=http://127.0.0.1:2379 peer_url=http://127.0.0.1:2380 api_url=https://127.0.0.1:6443
  local certificate=$directory/tls.crt key=$directory/tls.key
  local serving_flags=(--bind-address=127.0.0.1 --tls-cert-file="$certificate" --tls-private-key-file="$key")
  local probe=(curl -fs -m 2 --noproxy '*' --cacert "$certificate")
  mkdir -m 700 "$directory"
  openssl req -x509 -newkey rsa:2048 -nodes -days 2 -subj /CN=localhost \
    -addext subjectAltName=IP:127.0.0.1 -keyout "$key" -out "$certificate" 2>/dev/null
  token=$(openssl rand -hex 24)
  echo "$token,admin,1,system:masters" >"$directory/tokens.csv"
  cat >"$directory/kubeconfig" <<YAML
apiVersion: v1
kind: Config
clusters: [{name: local, cluster: {server: "$api_url", certificate-authority: "$certificate"}}]
users: [{name: local, user: {token: "$token"}}]
contexts: [{name: local, context: {cluster: local, user: local}}]
current-context: local
YAML

  start_component etcd --data-dir="$directory/etcd" \
    --listen-client-urls="$etcd_url" --advertise-client-urls="$etcd_url" \
    --listen-peer-urls="$peer_url" --initial-advertise-peer-urls="$peer_url" --initial-cluster="default=$peer_url"
  wait_until 60 "${probe[@]}" "$etcd_url/health"

  start_component kube-apiserver "${serving_flags[@]}" --secure-port=6443 --etcd-servers="$etcd_url" \
    --advertise-address=127.0.0.1 --endpoint-reconciler-type=none --service-cluster-ip-range=192.0.2.0/24 \
    --token-auth-file="$directory/tokens.csv" --authorization-mode=RBAC \
    --service-account-issuer="$api_url" --service-account-key-file="$key" --service-account-signing-key-file="$key" \
    --kubelet-client-certificate="$state/client.crt" --kubelet-client-key="$state/client.key" \
    --kubelet-preferred-address-types=Hostname
  wait_until 60 "${probe[@]}" "$api_url/readyz"

  start_component kube-controller-manager "${serving_flags[@]}" --secure-port=10257 --leader-elect=false \
    --kubeconfig="$directory/kubeconfig" --service-account-private-key-file="$key" --root-ca-file="$certificate" \
    --flex-volume-plugin-dir="$directory/flexvolume"
  wait_until 60 "${probe[@]}" https://127.0.0.1:10257/healthz
}

# start_component PROGRAM FLAG... writes PROGRAM.log and PROGRAM.pid in $state/control-plane.
start_component() {
  "$@" </dev/null >"$state/control-plane/$1.log" 2>&1 &
  echo $! >"$state/control-plane/$1.pid"
}

# Runs as pid 1 of the namespaces. Its exit removes every process and mount in them.
run_init() {
  local directory type options hierarchies setting
  ip link set lo up
  ip address add 198.51.100.1/32 dev lo # The kubelet rejects 127.0.0.1 as a node address.
  hostname node
  for directory in /run /var/log /var/lib; do mount -t tmpfs tmpfs "$directory"; done
  # The kubelet writes these host-wide sysctls unless it reads these values, so they are masked.
  mount --bind -o ro /proc/sys /proc/sys
  for setting in vm/overcommit_memory=1 vm/panic_on_oom=0 kernel/panic=10 kernel/panic_on_oops=1 \
    kernel/keys/root_maxkeys=1000000 kernel/keys/root_maxbytes=25000000; do
    echo "${setting#*=}" >"/run/${setting//\//.}"
    mount --bind "/run/${setting//\//.}" "/proc/sys/${setting%=*}"
  done
  # After a remount, the root of each hierarchy is the node's cgroup.
  hierarchies=$(list_hierarchies)
  mount -t tmpfs tmpfs /sys/fs/cgroup
  while read -r directory type options; do
    mkdir -p "$directory"
    mount -t "$type" -o "$options" "$type" "$directory"
  done <<<"$hierarchies"
  mount --make-rshared /

  mkdir "$state"/{cni,pods,share}
  openssl req -x509 -newkey rsa:2048 -nodes -days 2 -subj /O=system:masters/CN=apiserver \
    -keyout "$state/client.key" -out "$state/client.crt" 2>/dev/null
  write_image
  write_configs
  containerd --config "$state/containerd.toml" >"$state/containerd.log" 2>&1 &
  start_control_plane
  export KUBECONFIG=$state/control-plane/kubeconfig
  wait_until 30 ctr -n k8s.io images import --snapshotter native "$state/image.tar"
  # The API server reaches the kubelet by the node's name.
  echo "127.0.0.1 localhost node" >"$state/hosts"
  mount --bind "$state/hosts" /etc/hosts
  kubelet --config "$state/kubelet.yaml" --kubeconfig "$KUBECONFIG" --root-dir "$state/kubelet" \
    --node-ip 198.51.100.1 --cert-dir "$state/kubelet/pki" >"$state/kubelet.log" 2>&1 &
  wait_until 60 kubectl wait --for=condition=Ready node/node --timeout=1s
  wait_until 30 kubectl get serviceaccount default
  touch "$state/ready"
  while :; do sleep 3600 & wait $!; done
}

start_node() {
  local name unshare_pid
  [[ $EUID == 0 ]] || exit_with_error "requires root"
  [[ $(stat -fc %T /sys/fs/cgroup) == tmpfs ]] || exit_with_error "requires cgroup v1"
  for name in etcd kube-apiserver kube-controller-manager kubelet kubectl containerd ctr runc busybox ip; do
    command -v "$name" >/dev/null || exit_with_error "$name not found"
  done
  echo "$PATH" >"$state/path"
  trap stop_node EXIT
  create_cgroups
  (
    while read -r directory; do echo "$BASHPID" >"$directory/cgroup.procs"; done <"$state/cgroups"
    exec setsid unshare --net --mount --uts --ipc --cgroup --pid --fork --mount-proc "$script_path" init "$state"
  ) </dev/null >"$state/node.log" 2>&1 &
  unshare_pid=$!
  wait_until 5 pgrep -P "$unshare_pid"
  pgrep -P "$unshare_pid" >"$state/init.pid"
  get_start_time "$(<"$state/init.pid")" >"$state/init.started"
  until [[ -e $state/ready ]]; do
    is_running || { tail -n 5 "$state/node.log" >&2; exit_with_error "startup failed; see the logs in $state"; }
    sleep 0.2
  done
  trap - EXIT
}

run_command() {
  is_running || exit_with_error "no node is running in $state"
  PATH=$(<"$state/path") KUBECONFIG=$state/control-plane/kubeconfig \
    exec nsenter --target "$(<"$state/init.pid")" --net "$@"
}

create_pod() {
  # Kubernetes expands `$$` in a command to `$`.
  local script=${2//\$/\$\$} indent='          '
  local indented_script=$indent${script//$'\n'/$'\n'$indent}
  run_command kubectl create -f - <<YAML
apiVersion: v1
kind: Pod
metadata: {name: "$1"}
spec:
  nodeName: node
  hostNetwork: true
  automountServiceAccountToken: false
  restartPolicy: Always
  terminationGracePeriodSeconds: 1
  volumes: [{name: share, hostPath: {path: "$state/share"}}]
  containers:
    - name: main
      image: localhost/busybox:1
      imagePullPolicy: Never
      volumeMounts: [{name: share, mountPath: /share}]
      command:
        - sh
        - -c
        - |
$indented_script
YAML
}

stop_node() {
  local directory
  if is_running; then kill -KILL "$(<"$state/init.pid")"; fi
  if [[ -f $state/cgroups ]]; then
    while read -r directory; do
      [[ ! -d $directory ]] || wait_until 20 find "$directory" -depth -type d -delete
    done <"$state/cgroups"
  fi
  rm -f "$state"/{init.pid,init.started,cgroups,ready}
}

(($# >= 2)) || exit_with_usage
script_path=$(realpath "$0") subcommand=$1
[[ $subcommand != up ]] || install -d -m 700 "$2"
state=$(cd "$2" && pwd)
shift 2
case $subcommand in
  up)
    (($# == 1)) || exit_with_usage
    [[ -z $(ls -A "$state") ]] || exit_with_error "$state is not empty"
    PATH=$(cd "$1" && pwd):$PATH
    start_node
    ;;
  run) (($# >= 1)) || exit_with_usage; run_command "$@" ;;
  pod) (($# == 2)) || exit_with_usage; create_pod "$@" ;;
  init) (($$ == 1)) || exit_with_usage; run_init ;;
  down) stop_node ;;
  *) exit_with_usage ;;
esac
