# Builds and runs the release binary of either architecture, x86_64 or aarch64. Source it after setup.sh; it runs nothing.
# shellcheck shell=bash disable=SC2034,SC2154  # it shares variables with setup.sh and with the caller

OLDEST_GLIBC=2.28
declare -A debian_arch=([x86_64]=amd64 [aarch64]=arm64)

# zig_cargo MACHINE COMMAND [ARG...] runs a Cargo command for a release, with Zig as the linker and the C++ compiler.
zig_cargo() {
  local triple=$1-unknown-linux-gnu
  need_compilers
  if [ ! -d "$(rustc --print target-libdir --target "$triple")" ]; then
    rustup target add "$triple" || fail "install Rust's standard library for $triple, then try again"
  fi
  need_venv zig ziglang==0.15.2 cargo-zigbuild==0.24.1
  PATH=$cache/zig/bin:$PATH cargo-zigbuild "$2" --locked --release --target "$triple.$OLDEST_GLIBC" "${@:3}"
}

# need_runner MACHINE sets the array `runner` to the words that go before a program of that architecture.
need_runner() {
  local libraries=/usr/$1-linux-gnu
  runner=()
  [ "$1" != "$(uname -m)" ] || return 0
  need "qemu-$1:qemu-user" "$libraries/lib/libgcc_s.so.1:libgcc-s1-${debian_arch[$1]}-cross"
  runner=("qemu-$1" -L "$libraries")
}

# check_demo COMMAND... takes the command that runs rdmapulse, and wants round trips from its demo.
check_demo() {
  local said
  said=$("$@" demo --device emulated --engine cpu --listen 127.0.0.1:0 --duration 10s)
  echo "$said"
  grep -Eq 'demo-b.*[0-9] ?[um]s' <<<"$said" || fail "the demo of $* showed no round trip"
}
