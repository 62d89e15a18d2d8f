# shellcheck shell=bash
# Sourced by the other scripts: changes to the repository root and defines install and build helpers.

set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."

# Debian build dependencies. The Dockerfile reads the same list.
mapfile -t BUILD_PACKAGES <scripts/build-packages.txt

export CCACHE_DEPEND=1 # Spares each cache miss a separate preprocessor run.

sudo_prefix=()
((EUID == 0)) || sudo_prefix=(sudo)

log_step() {
  printf '\n== %s\n' "$*" >&2
}

exit_with_error() {
  printf '%s: %s\n' "${0##*/}" "$*" >&2
  exit 1
}

# install_packages PACKAGE...: installs each Debian PACKAGE that is not yet installed.
install_packages() {
  local package missing=()
  for package in "$@"; do
    dpkg-query --show --showformat='${db:Status-Status}\n' "$package" 2>/dev/null |
      grep -qx installed || missing+=("$package")
  done
  ((${#missing[@]})) || return 0
  log_step "Installing ${missing[*]}"
  "${sudo_prefix[@]}" apt-get update -qq >&2
  # Tests start their own servers, so the installed services are neither started nor enabled.
  "${sudo_prefix[@]}" env DEBIAN_FRONTEND=noninteractive SYSTEMD_OFFLINE=1 \
    apt-get install -qq --yes --no-install-recommends "${missing[@]}" >&2
  [[ -d /run/systemd/system ]] || return 0
  dpkg-query --listfiles "${missing[@]}" | sed -n 's|.*/systemd/system/\([^/@]*\.service\)$|\1|p' |
    xargs --no-run-if-empty "${sudo_prefix[@]}" systemctl disable >&2
}

# run_with_tools COMMAND...: runs COMMAND with the environment.yml tools, installed in build/tools.
# Only COMMAND has them on PATH, so that CMake does not find conda's gRPC and Abseil.
run_with_tools() {
  local tools_directory=$PWD/build/tools
  if ! cmp -s scripts/environment.yml "$tools_directory/environment.yml"; then
    command -v micromamba >/dev/null ||
      exit_with_error "the Python tools require micromamba: see https://mamba.readthedocs.io"
    log_step "Installing the Python tools in build/tools"
    rm -rf "$tools_directory"
    micromamba create --quiet --yes --prefix "$tools_directory" \
      --file scripts/environment.yml >&2
    cp scripts/environment.yml "$tools_directory"
  fi
  PATH=$tools_directory/bin:$PATH "$@"
}

# Extracts prometheus and promtool into build/tools, to avoid installing the service and exporters.
install_prometheus() (
  run_with_tools true
  [[ ! -x build/tools/bin/promtool ]] || return 0
  cd build/tools
  "${sudo_prefix[@]}" apt-get update -qq >&2
  apt-get download -qq prometheus >&2
  dpkg-deb --fsys-tarfile prometheus_*.deb |
    tar --extract --strip-components=2 ./usr/bin/prometheus ./usr/bin/promtool
  rm prometheus_*.deb
)

# Includes som-mpi in subsequent builds.
enable_mpi() {
  install_packages libopenmpi-dev openmpi-bin
  mpi_option=ON
}

# Installs the test and lint dependencies, excluding BUILD_PACKAGES.
install_tools() {
  install_packages chromium clang-format-22 clang-tidy-22 curl git haproxy mold openssl \
    python3-grpcio python3-numpy python3-protobuf r-cran-kohonen
  enable_mpi
  install_prometheus
  [[ server/dashboard/node_modules/.package-lock.json -nt server/dashboard/package-lock.json ]] ||
    npm ci --prefix server/dashboard --silent >&2
}

# build_targets PRESET TARGET...: builds with PRESET from CMakePresets.json. Sets `build_directory`.
build_targets() {
  local preset=$1
  shift
  build_directory=build/$preset
  [[ $preset != release ]] || build_directory=build
  install_packages "${BUILD_PACKAGES[@]}"
  log_step "Building $* in $build_directory"
  if [[ ! -f $build_directory/build.ninja ]] ||
    ! grep -q "^SOMD_MPI:BOOL=${mpi_option-}" "$build_directory/CMakeCache.txt"; then
    cmake --preset "$preset" --log-level=WARNING ${mpi_option:+-DSOMD_MPI=ON} >&2
  fi
  cmake --build "$build_directory" --parallel "$(nproc)" --target "$@" >&2
}
