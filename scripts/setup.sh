# Installs what the other scripts need, and only what is missing. Source it; it runs nothing.
# shellcheck shell=bash

PATH=$PATH:/usr/sbin:/sbin:${CARGO_HOME:-$HOME/.cargo}/bin
cache=${XDG_CACHE_HOME:-$HOME/.cache}/rdmapulse

say() { echo "setup: $*" >&2; }
fail() { say "$@"; exit 1; }

as_root() {
  if [ "$(id -u)" = 0 ]; then
    "$@"
  elif command -v sudo >/dev/null; then
    sudo "$@"
  else
    fail "there is no sudo; run this as root, then try again: $*"
  fi
}

refresh_apt() {
  [ -z "${apt_is_fresh:-}" ] || return 0
  as_root apt-get update -qq || say "some package lists could not be fetched; going on with the rest"
  apt_is_fresh=1
}

# Never at the price of a package that is already there.
apt_install() {
  as_root env DEBIAN_FRONTEND=noninteractive apt-get install -qq --no-remove --no-install-recommends "$@"
}

# A command, or a file if it starts with a slash.
have() {
  case $1 in
    /*) [ -e "$1" ] ;;
    *) command -v "$1" >/dev/null ;;
  esac
}

install_packages() {
  have apt-get || fail "install your distribution's equivalent of these Debian packages, then try again: $*"
  say "installing $*"
  refresh_apt
  apt_install "$@" || fail "cannot install $*"
}

# need THING:PACKAGE... installs the package of each thing that is not there.
need() {
  local pair missing=()
  for pair; do have "${pair%%:*}" || missing+=("${pair#*:}"); done
  [ ${#missing[@]} = 0 ] || install_packages "${missing[@]}"
}

rust_is_at_least() {
  local version
  have cargo && version=$(rustc --version 2>/dev/null | cut -d' ' -f2) && printf '%s\n' "$1" "$version" | sort -CV
}

# A compiler for the crate and for the kernel's CPU build. Unless the Rust on PATH is new enough, rustup provides one,
# since the distributions' own are too old. A default toolchain that is there stays the default.
need_compilers() {
  local least
  least=$(sed -n 's/^rust-version = "\(.*\)"/\1/p' Cargo.toml)
  need cc:gcc c++:g++
  rust_is_at_least "$least" && return
  export PATH=${CARGO_HOME:-$HOME/.cargo}/bin:$PATH RUSTUP_TOOLCHAIN=stable
  rust_is_at_least "$least" && return
  say "installing Rust with rustup, since $least or later is needed"
  if have apt-get; then need /etc/ssl/certs/ca-certificates.crt:ca-certificates; fi
  if ! have rustup; then
    need curl:curl
    curl --proto '=https' --tlsv1.2 -fsS https://sh.rustup.rs | sh -s -- -y --default-toolchain none --no-modify-path ||
      fail "cannot install rustup; install it, or Rust $least or later, then try again"
  fi
  rustup toolchain install stable --profile minimal --no-self-update || fail "install Rust $least or later, then try again"
  hash -r
}

# Debian's own qemu-system-x86 conflicts with a qemu-utils from backports, so then it comes from
# there too. That source and its lists last for this one call.
install_qemu_from_backports() {
  local release mirror scratch options status=0
  release=$(sed -n 's/^VERSION_CODENAME=//p' /etc/os-release)
  # shellcheck disable=SC2016  # apt expands it
  mirror=$(apt-get indextargets --format '$(REPO_URI)' "Release: $release" 'Identifier: Packages' | sed -n 1p)
  scratch=$(mktemp -d)
  chmod 755 "$scratch"
  mkdir "$scratch/lists"
  cat /etc/apt/sources.list >"$scratch/sources.list" 2>/dev/null || :
  if ! apt-get indextargets "Release: $release-backports" | grep . >/dev/null; then
    echo "deb $mirror $release-backports main" >>"$scratch/sources.list"
  fi
  options=(-o "Dir::Etc::SourceList=$scratch/sources.list" -o "Dir::State::Lists=$scratch/lists")
  as_root apt-get "${options[@]}" update -qq || :
  apt_install "${options[@]}" -t "$release-backports" qemu-system-x86 || status=$?
  as_root rm -rf "$scratch"
  return "$status"
}

need_qemu() {
  have qemu-system-x86_64 && return
  if [[ $(dpkg-query -Wf '${Version}' qemu-utils 2>/dev/null) != *~bpo* ]]; then
    install_packages qemu-system-x86
    return
  fi
  say "installing qemu-system-x86 from backports, where qemu-utils came from"
  refresh_apt
  install_qemu_from_backports || fail "install qemu-system-x86 from the same release as qemu-utils, then try again"
}

# What scripts/soft-roce and the tests in its guest run.
need_guest() {
  need rdma:iproute2 xz:xz-utils zstd:zstd /etc/libibverbs.d/rxe.driver:ibverbs-providers
  need_qemu
  # The guest's kernel is downloaded at its first boot, by a name that old lists may have wrong.
  compgen -G "$cache/soft-roce/*/kernel" >/dev/null || refresh_apt
}

# need_unpacked COMMAND PACKAGE. Debian's packages of Prometheus and containerd would start servers, so they are unpacked instead.
unpacked=$cache/unpacked
need_unpacked() {
  local package=$2
  PATH=$PATH:$unpacked/usr/bin:$unpacked/usr/sbin
  have "$1" && return
  have apt-get || fail "install $1, then try again"
  refresh_apt
  # Newer releases give some commands a package of their own.
  if apt-cache show "$1" 2>/dev/null | grep '^Version:' >/dev/null; then package=$1; fi
  say "unpacking $package into $unpacked"
  mkdir -p "$unpacked"
  (cd "$unpacked" && apt-get download -qq "$package" && dpkg-deb -x ./*.deb . && rm ./*.deb) ||
    fail "cannot unpack $package"
}

# Unpacks Slurm into $cache/slurm, with the libraries that this host lacks. Installing it would start its servers.
need_slurm() {
  local debs deb program
  [ ! -e "$cache/slurm/usr/sbin/slurmstepd" ] || return 0
  say "unpacking Slurm into $cache/slurm"
  refresh_apt
  debs=$(mktemp -d)
  chmod 755 "$debs"
  apt_install --download-only --reinstall -o Dir::Cache::Archives="$debs" slurmctld slurmd slurm-client >&2
  mkdir -p "$cache/slurm"
  for deb in "$debs"/*.deb; do dpkg-deb -x "$deb" "$cache/slurm"; done
  as_root rm -rf "$debs"
  # Some releases leave these names to update-alternatives.
  for program in "$cache"/slurm/usr/sbin/slurm{ctld,d,stepd}; do
    [ -e "$program" ] || ln -s "${program##*/}-wlm" "$program"
  done
}

# need_venv NAME PIP_ARG... makes a Python environment in $cache/NAME.
need_venv() {
  need python3:python3
  python3 -c 'import ensurepip' 2>/dev/null || install_packages python3-venv
  [ -x "$cache/$1/bin/pip" ] || python3 -m venv "$cache/$1"
  "$cache/$1/bin/pip" install --quiet --disable-pip-version-check "${@:2}"
}

# need_from_conda NAME PACKAGE... puts them first on the PATH. Without micromamba, the programs on the PATH are used.
need_from_conda() {
  if [ ! -d "$cache/$1/bin" ] && have micromamba; then
    say "installing ${*:2} into $cache/$1"
    micromamba create --quiet --yes --prefix "$cache/$1" --channel conda-forge "${@:2}"
  fi
  PATH=$cache/$1/bin:$PATH
}

# Debian has none of these but etcd.
need_kubernetes() {
  local tool
  need_from_conda kubernetes-1.34.3 kubernetes-{server,client}=1.34.3 kubernetes-helm=4.2.0 etcd=3.4.16 docker-compose=5.5.1
  for tool in kube-apiserver kubectl helm etcd docker-compose; do
    have $tool || fail "install micromamba, or put Kubernetes' servers, kubectl, helm 4, etcd and docker-compose on the PATH"
  done
}

# Exports RDMAPULSE_TEST_BINARY. Unless it is set, it becomes a debug build.
need_binary() {
  export RDMAPULSE_TEST_BINARY
  [ -z "${RDMAPULSE_TEST_BINARY:-}" ] || return 0
  need_compilers
  # With a test, the features are those of `cargo test`, so neither compiles anything again.
  cargo build --quiet --locked --bins --test abi
  RDMAPULSE_TEST_BINARY=$(realpath "${CARGO_TARGET_DIR:-target}")/debug/rdmapulse
}
