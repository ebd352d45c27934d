#!/bin/bash
# tests/deploy/guest.sh PACKAGES PROGRAMS [all]
#
# Installs the packages and runs the service, as an administrator would. It changes the whole machine,
# so it runs only under `scripts/soft-roce --systemd`. Without `all` it ends after the .deb's service has stopped.
# PROGRAMS is a folder with the stand-in for libcuda and the example loop.
set -Eeuo pipefail
[ -d /run/soft-roce ] || { echo "run this with scripts/soft-roce --systemd" >&2; exit 2; }
packages=$1 programs=$2 extent=${3:-}
config=/etc/rdmapulse/rdmapulse.toml
cd /tmp

step() { printf '== %3d s: %s\n' $SECONDS "$*"; }
fail() { echo "FAILED: $*" >&2; journalctl --no-pager -n 60 >&2; exit 1; }
trap 'fail "line $LINENO: $BASH_COMMAND"' ERR
refused() { if "$@"; then fail "this should have failed: $*"; fi; }
eventually() {
  local limit=$((SECONDS + 180))
  until "$@"; do
    [ $SECONDS -lt $limit ] || fail "it never came true: $*"
    sleep 0.5
  done
}
get() { /run/soft-roce/busybox wget -qO- "http://127.0.0.1:9785$1" 2>/dev/null; }
metric() { local text; text=$(get /metrics) && grep -Pq "^rdmapulse_$1" <<<"$text"; }
samples() { metric "rtt_seconds_count(?=.*fabric=\"soft-roce\")(?=.*peer=\"other\")(?=.*probe=\"$1\").*\} [1-9]"; }
shows() { systemctl show --value -p "$1" rdmapulse; }
holds_cuda() { grep -q libcuda "/proc/$(shows MainPID)/maps"; }
kept() { sha256sum $config /etc/rdmapulse/key /var/lib/rdmapulse/pause.json; }

# Makes sysfs show one more device, a ConnectX that manages an NVSwitch. As in the kernel's own, only root may read its mark.
add_nvswitch_manager() {
  local devices function=/sys/bus/pci/devices/0000:05:00.0 device=/sys/class/infiniband/mlx5_9
  mapfile -t devices < <(realpath /sys/class/infiniband/*)
  mount -t tmpfs -o mode=755 pci /sys/bus/pci/devices
  mount -t tmpfs -o mode=755 infiniband /sys/class/infiniband
  ln -s "${devices[@]}" /sys/class/infiniband
  mkdir -p $function $device/ports/1
  ln -s $function $device/device
  echo 0x15b3 >$function/vendor
  echo SMDL=SW_MNG | install -m 600 /dev/stdin $function/vpd
  echo '4: ACTIVE' >$device/ports/1/state
  echo InfiniBand >$device/ports/1/link_layer
}

# Takes the command that installs. The node is paused, so that there is state to lose.
upgrade_keeps_everything() {
  local before pid
  before=$(kept) pid=$(shows MainPID)
  "$@"
  [ "$(kept)" = "$before" ]
  [ "$(shows MainPID)" != "$pid" ]
  metric 'paused\{.*\} 1'
}

step "a fresh .deb says what to do, and its service starts as it is"
# dpkg would take a minute to read the host's database, so it gets one with only what the package may depend on.
dpkg-query --status libc6 libgcc-s1 libibverbs1 ibverbs-providers systemd |
  grep -E '^(Package|Status|Version|Architecture|Maintainer|Description):|^$' >status
mount -t tmpfs dpkg /var/lib/dpkg
mkdir /var/lib/dpkg/{info,updates}
cp status /var/lib/dpkg
touch /var/lib/dpkg/info/{libc6,libgcc-s1,libibverbs1,ibverbs-providers,systemd}.list
mkdir -p /etc/systemd/system/rdmapulse.service.d /run/cuda
printf '%s\n' '[Service]' Environment=LD_LIBRARY_PATH=/run/cuda >/etc/systemd/system/rdmapulse.service.d/cuda.conf
add_nvswitch_manager
dpkg --install "$packages"/*_amd64.deb | tee said
grep -q 'systemctl enable --now rdmapulse' said
refused systemctl is-active --quiet rdmapulse
refused test -e /etc/rdmapulse/key
printf '#!/bin/sh\ntouch /dev/nvidia-uvm\n' | install /dev/stdin /usr/bin/nvidia-modprobe
systemctl enable --no-reload --now rdmapulse
eventually get /readyz
test -e /dev/nvidia-uvm
[ "$(stat -c %U "/proc/$(shows MainPID)")" = rdmapulse ]
grep -Eq '^CapEff:\s0+$' "/proc/$(shows MainPID)/status"

step "by default it takes the NICs, and not the function that manages an NVSwitch"
eventually metric '.*device="rxe1"'
refused metric '.*device="mlx5_9"'

step "the sandbox"
systemd-analyze security --threshold=25 rdmapulse | tail -n 1

step "a bad config fails the start once, and says why"
echo 'typo = 1' >>$config
refused systemctl restart rdmapulse
[ "$(shows ActiveState) $(shows ExecMainStatus)" = "failed 2" ]

step "with a key and a peer, samples cross Soft-RoCE"
rdmapulse keygen --output key
install -m 640 -g rdmapulse key /etc/rdmapulse/key
cat >$config <<'TOML'
control.key_file = "/etc/rdmapulse/key"
rdma.devices = ["rxe0"]
peers.static = ["192.0.2.2:18586"]
[[probes]]
name = "first"
burst = 4
timeout = "500ms"
TOML
systemd-run --quiet --unit peer -E RDMAPULSE_NODE=other -E RDMAPULSE_RDMA__DEVICES=rxe1 \
  -E RDMAPULSE_CONTROL__KEY_FILE=/tmp/key -E RDMAPULSE_CONTROL__LISTEN=192.0.2.2:18586 \
  -E RDMAPULSE_HTTP__LISTEN=127.0.0.1:9786 rdmapulse run
systemctl start rdmapulse
pid=$(shows MainPID)
eventually samples first

step "the sandbox reads another user's loop, in a folder that is made after the start"
[ "$(stat -c '%U %a' /dev/shm/rdmapulse)" = "root 1777" ]
rmdir /dev/shm/rdmapulse
test -s /usr/include/rdmapulse.h
install "$programs/loop" /run/loop
setpriv --reuid nobody --regid nogroup --clear-groups /run/loop mirror 600 &
eventually metric 'loop_cycles_total(?=.*loop="mirror")(?=.*result="(met|missed)").*\} [1-9]'
kill $!
eventually metric 'loop_up(?=.*loop="mirror").*\} 0'

step "a reload takes a good config, and refuses a bad one"
sed -i s/first/second/ $config
systemctl reload rdmapulse
eventually samples second
cp $config good.toml
echo 'typo = 1' >>$config
refused systemctl reload rdmapulse
cp good.toml $config
samples second

step "a driver that comes after the start is let in, and Slurm's scripts pause a job's GPUs"
cp -a /dev/cpu_dma_latency /dev/nvidiactl # any device that systemd does not always allow
chmod 666 /dev/nvidiactl
install -m 644 "$programs/libcuda.so.1" /run/cuda
slurm() { env -i SLURM_JOB_ID=7 "${@:2}" "/usr/share/rdmapulse/slurm/$1"; }
lists_gpus() { local text; text=$(get /api/v1/snapshot) && [[ $text = *'prohibited mode'* ]]; }
eventually lists_gpus
slurm prolog SLURM_JOB_GPUS=0,1
rdmapulse pause --gpu 1 --for 7d
slurm prolog SLURM_JOB_ID=8 SLURM_JOB_GPUS=3 SLURM_JOB_END_TIME=$(($(date +%s) + 600))
metric 'paused_gpus\{.*\} 3'
slurm prolog
slurm epilog
slurm prolog SLURM_JOB_GPUS=9
slurm epilog SLURM_JOB_GPUS=0,1
metric 'paused_gpus\{.*\} 2'
metric 'paused\{.*\} 0'
logged() { journalctl -t rdmapulse | grep "$1" >/dev/null; }
eventually logged 'GPUs 9 of job 7 may not be paused: .*there is no GPU 9'

step "a pause restarts the daemon in place, and the watchdog is still fed"
holds_cuda
rdmapulse pause --for 1h
let_go() { ! holds_cuda && metric 'paused\{.*\} 1'; }
eventually let_go
fed=$(shows WatchdogTimestampMonotonic)
rdmapulse resume
eventually samples second
fed_again() { [ "$(shows WatchdogTimestampMonotonic)" -gt "$fed" ]; }
eventually fed_again
[ "$(shows MainPID) $(shows ActiveState) $(shows NRestarts)" = "$pid active 0" ]

step "an upgrade keeps the config, the key and the state"
rdmapulse pause --for 1h
upgrade_keeps_everything dpkg --install "$packages"/*_amd64.deb

step "it stops cleanly"
systemctl stop rdmapulse peer
[ "$(shows Result) $(shows ExecMainCode) $(shows ExecMainStatus)" = "success 1 0" ]
slurm prolog SLURM_JOB_GPUS=0
[ "$extent" = all ] || exit 0

step "a daemon that cannot read the mark does take the function that manages an NVSwitch"
chmod g-r /sys/class/infiniband/mlx5_9/device/vpd
systemd-run --quiet --unit unaided --uid nobody rdmapulse run
eventually metric '.*device="mlx5_9"'
systemctl stop unaided

step "the drop-in grants CAP_SYS_ADMIN alone"
cp /usr/share/rdmapulse/sys-admin.conf /etc/systemd/system/rdmapulse.service.d
systemctl daemon-reload
systemctl start rdmapulse
grep -Eq '^CapEff:\s0+200000$' "/proc/$(shows MainPID)/status"

step "with the drop-in for MPS, it runs as a loop's user and reaches pipes that come later"
systemctl stop rdmapulse
sed s/^#User=USER/User=nobody/ /usr/share/rdmapulse/mps.conf >/etc/systemd/system/rdmapulse.service.d/mps.conf
systemctl daemon-reload
systemctl start rdmapulse
[ "$(stat -c %U "/proc/$(shows MainPID)")" = nobody ]
install -d -o nobody /tmp/nvidia-mps
nsenter --target "$(shows MainPID)" --mount --setuid "$(id -u nobody)" touch /{tmp/nvidia-mps,dev/shm}/from-client
systemctl stop rdmapulse
rm /{tmp/nvidia-mps,dev/shm}/from-client /dev/shm/rdmapulse/mirror.ring /etc/systemd/system/rdmapulse.service.d/mps.conf
systemctl daemon-reload
systemctl start rdmapulse

step "a removal stops the service, and keeps everything"
before=$(kept)
dpkg --remove rdmapulse
[ "$(kept)" = "$before" ]
refused systemctl is-active --quiet rdmapulse
refused test -L /etc/systemd/system/multi-user.target.wants/rdmapulse.service

step "the .rpm"
# This is Debian, where rpm knows of no installed library.
rpm_here() { rpm --dbpath /run/rpm --nodeps "$@"; }
rmdir /dev/shm/rdmapulse
rpm_here --force-debian --install "$packages"/*.x86_64.rpm
ls /usr/include/rdmapulse.h /usr/share/doc/rdmapulse/examples/loop.{c,cu} /dev/shm/rdmapulse >/dev/null
systemctl enable --no-reload --now rdmapulse
upgrade_keeps_everything rpm_here --force-debian --upgrade --replacepkgs "$packages"/*.x86_64.rpm
rpm_here --erase rdmapulse
refused systemctl is-active --quiet rdmapulse

step "the tarball"
tar -C /usr/local --strip-components=1 --no-overwrite-dir -xf "$packages"/*-x86_64.tar.gz
rmdir /dev/shm/rdmapulse
/usr/local/share/rdmapulse/post-install
ls /usr/local/include/rdmapulse.h /dev/shm/rdmapulse >/dev/null
systemctl start rdmapulse
[ "$(readlink "/proc/$(shows MainPID)/exe")" = /usr/local/bin/rdmapulse ]
upgrade_keeps_everything /usr/local/share/rdmapulse/post-install
systemctl stop rdmapulse

step "a purge leaves only the key"
dpkg --purge rdmapulse
[ "$(ls /etc/rdmapulse)" = key ]
refused test -e /var/lib/rdmapulse
step "all passed"
