# shellcheck shell=bash disable=SC2034
# The Debian packages that ./dev needs, and how it gets them.

build_packages=(g++ binutils ccache meson ninja-build pkgconf scdoc busybox-static uidmap
  libarchive-dev libboost-dev libcli11-dev libcurl4-openssl-dev libfmt-dev libisal-dev libmd-dev
  libmicrohttpd-dev libseccomp-dev libsqlite3-dev libssl-dev libtomlplusplus-dev libxxhash-dev libyaml-dev
  libzstd-dev nlohmann-json3-dev zlib1g-dev)
packaging_packages=(ca-certificates dpkg-dev git xz-utils)
test_packages=(libgtest-dev libgmock-dev python3-pytest python3-pytest-timeout python3-pytest-xdist
  python3-jsonschema python3-yaml python3-venv nodejs npm curl docker-registry make mmdebstrap mount openssl
  openssh-client python3-paramiko tmux perl podman pre-commit runc haproxy skopeo umoci util-linux zstd
  buildah gdb strace bash-completion fish zsh "${packaging_packages[@]}")
# For the tests that these trust a sandbox's certificate authority.
slow_test_packages=(cargo default-jdk-headless golang-go)
project_packages=(cmake junit5 libassertj-core-java)
# mypy reads the types of rich, which a benchmark uses.
lint_packages=(clang-format clang-tidy shellcheck python3-flake8 python3-mypy python3-rich)
sanitizer_packages=(clang libclang-rt-dev llvm)
bench_packages=(bubblewrap python3-rich ripgrep socat time)
cluster_packages=(containerd containernetworking-plugins conntrack dnsmasq-base iproute2 iptables nftables)
vm_packages=(mmdebstrap qemu-system-x86 e2fsprogs)
# From conda-forge, as Debian lacks them. The tests of `ironctl scan` run them, and the second list is for --full and --cluster.
scan_tools=(kubernetes-helm=4 kustomize=5 opentofu=1 terraform-provider-kubernetes=3 actionlint=1)
cluster_tools=(kubernetes-server=1.34 kubernetes-node=1.34 kubernetes-client=1.34 etcd=3)

has_apt() { command -v apt-get >/dev/null && command -v dpkg-query >/dev/null; }

as_root() {
  if ((EUID == 0)); then
    "$@"
  elif command -v sudo >/dev/null; then
    sudo "$@"
  else
    echo "That needs root, and there is no sudo. Run: su -c './dev install', and then this again." >&2
    exit 1
  fi
}

apt_get() { as_root env DEBIAN_FRONTEND=noninteractive apt-get -q -o DPkg::Lock::Timeout=120 "$@" >&2 </dev/null; }

is_installed() {
  # Node often comes from elsewhere, with npm inside.
  case $1 in
  nodejs) command -v node >/dev/null ;;
  npm) command -v npm >/dev/null ;;
  *) [[ $(dpkg-query -W -f '${db:Status-Status}' "$1" 2>/dev/null) == installed* ]] ;;
  esac
}

need() {
  local package missing=()
  if ! has_apt; then
    if [[ ! -f ${build:?}/build.ninja || ${command:?} != run ]]; then
      echo "There is no apt here. Install your distribution's equivalents of these Debian packages, and gVisor's runsc:" >&2
      echo "  $*" >&2
    fi
    return
  fi
  for package; do is_installed "$package" || missing+=("$package"); done
  if ((${#missing[@]})); then
    echo "Installing: ${missing[*]}" >&2
    apt_get update || true
    apt_get install -y --no-install-recommends "${missing[@]}"
  fi
}

is_bookworm() { grep -qx 'VERSION_CODENAME=bookworm' /etc/os-release 2>/dev/null; }

# shellcheck disable=SC2016
mirror_of() { apt-get indextargets --format '$(REPO_URI)' "Codename: $1" 'Created-By: Packages' | head -n 1; }

# A runsc that is there already stays, whatever its age: `ironctl doctor` judges it.
need_runsc() {
  if [[ -n ${IRONCTL_RUNSC:-} ]] || command -v runsc >/dev/null || ! has_apt; then return; fi
  if ! is_bookworm; then
    need runsc
    return
  fi
  echo "Installing: runsc, from bookworm-backports" >&2
  apt_get update || true
  local list=/etc/apt/sources.list.d/bookworm-backports.list
  if [[ -z $(mirror_of bookworm-backports) ]]; then
    echo "Adding $list" >&2
    echo "deb $(mirror_of bookworm) bookworm-backports main" | as_root tee "$list" >/dev/null
    apt_get update || true
    if [[ -z $(mirror_of bookworm-backports) ]]; then
      echo "This machine's mirror has no backports, so taking the older runsc of bookworm." >&2
      as_root rm "$list"
      need runsc
      return
    fi
  fi
  apt_get install -y --no-install-recommends -t bookworm-backports runsc
}

# Unpacks Debian 12's stock runsc into a directory, so that the tests can run on both.
fetch_old_runsc() {
  if [[ -x $1/usr/bin/runsc ]] || ! has_apt || ! is_bookworm; then return; fi
  echo "Fetching bookworm's own runsc for the tests" >&2
  (
    umask 022
    mkdir -p "$1" && cd "$1" || exit
    apt-get -q download runsc/bookworm || { apt_get update && apt-get -q download runsc/bookworm; }
    dpkg-deb --extract runsc_*.deb . && rm runsc_*.deb
  ) >&2
}

# MCP's conformance suite needs Node 22, and Gemini CLI 20. Without, their tests are skipped, and fail in CI.
fetch_node22() {
  if [[ -x $1/bin/node ]] || (($(node -p 'parseInt(process.versions.node)') >= 22)); then return; fi
  if command -v micromamba >/dev/null; then
    echo "Fetching Node 22 from conda-forge for the tests" >&2
    micromamba create --yes --quiet --prefix "$1" --override-channels --channel conda-forge nodejs=22 >&2
  fi
}

# fetch_from_conda DIR PACKAGE...: without micromamba, the tests that need them are skipped, and fail in CI.
fetch_from_conda() {
  if [[ $(cat "$1/fetched" 2>/dev/null) == "${*:2}" ]] || ! command -v micromamba >/dev/null; then return; fi
  echo "Fetching from conda-forge for the tests: ${*:2}" >&2
  (umask 022 && micromamba create --yes --quiet --prefix "$1" --override-channels --channel conda-forge "${@:2}") >&2
  echo "${*:2}" >"$1/fetched"
}
