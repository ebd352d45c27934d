#!/bin/bash
# tests/deploy/kubelet/node.sh IMAGES KUBECONFIG PYTHON
#
# Makes the guest of scripts/soft-roce a Kubernetes node, gpu-001 at 198.51.100.2, and runs until the kubelet ends.
# IMAGES is a folder of image archives. PYTHON has grpcio, for the device plugin.
set -euo pipefail
[ -d /run/soft-roce ] || { echo "run this with scripts/test-kubelet" >&2; exit 2; }
images=$1 kubeconfig=$2 python=$3
here=$(dirname "$0")

ip address add 198.51.100.2/24 dev eth0
ip link set eth0 up
mount -t cgroup2 cgroup2 /sys/fs/cgroup
# The root is an overlay, which cannot hold the overlays of containers.
for folder in /var/lib/{containerd,kubelet} /var/log/pods /etc/cni/net.d; do
  mkdir -p "$folder"
  mount -t tmpfs tmpfs "$folder"
done
mount --make-rshared /

cat >/etc/cni/net.d/pods.conf <<'JSON'
{"cniVersion": "0.4.0", "name": "pods", "type": "ptp", "ipam": {"type": "host-local", "subnet": "203.0.113.0/24"}}
JSON
cat >/run/containerd.toml <<TOML
version = 2
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "localhost/pause:1"
cni.bin_dir = "$(dirname "$(command -v ptp)")"
TOML
cat >/run/kubelet.yaml <<'YAML'
apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
authentication: {anonymous: {enabled: true}, webhook: {enabled: false}}
authorization: {mode: AlwaysAllow}
cgroupDriver: cgroupfs
clusterDNS: [198.51.100.1]
clusterDomain: cluster.local
containerRuntimeEndpoint: unix:///run/containerd/containerd.sock
failSwapOn: false
localStorageCapacityIsolation: false
makeIPTablesUtilChains: false
resolvConf: ""
runtimeRequestTimeout: 10m
YAML

containerd --config /run/containerd.toml --log-level warn &
until [ -S /run/containerd/containerd.sock ]; do sleep 1; done
for image in "$images"/*.tar; do ctr --namespace k8s.io images import "$image"; done
"$python" -B "$here/device_plugin.py" &
exec kubelet --config /run/kubelet.yaml --kubeconfig "$kubeconfig" --hostname-override gpu-001 --node-ip 198.51.100.2 \
  --node-labels nvidia.com/gpu.present=true,nvidia.com/gpu.deploy.client=true
