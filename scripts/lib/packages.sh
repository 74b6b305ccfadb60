# shellcheck shell=bash
# Installs what the other scripts need, and says so. Sourced from the repository's root.

# shellcheck disable=SC2034 # The scripts choose among these.
{
  # glog's CMake file needs libunwind, and oneDNN's OpenCL.
  BUILD_PACKAGES=(g++ cmake ninja-build ccache libprotobuf-dev protobuf-compiler libgflags-dev
    libgoogle-glog-dev libunwind-dev libhwy-dev libdnnl-dev ocl-icd-opencl-dev libfmt-dev
    nlohmann-json3-dev libtsl-ordered-map-dev zlib1g-dev libcpuinfo-dev libfp16-dev
    liblmdb-dev libleveldb-dev libjpeg-dev libpng-dev)
  TEST_PACKAGES=(libgtest-dev libboost-context-dev python3 python3-dev python3-venv pkgconf locales
    libopenmpi-dev openmpi-bin)
  # For scripts/hosts.
  NETWORK_PACKAGES=(iproute2)
  FUZZ_PACKAGES=(clang libclang-rt-dev libomp-dev)
  # For the tests of the profile's page.
  BROWSER_PACKAGES=(chromium)
  # clang-tidy cannot read GCC's omp.h.
  LINT_PACKAGES=(git clang-format clang-tidy libomp-dev shellcheck)
}
TOOLS=build/tools

is_installed() {
  [[ $(dpkg-query --show --showformat='${db:Status-Status}\n' "$1" 2>/dev/null) == installed* ]]
}

install_packages() {
  if ! command -v apt-get >/dev/null; then
    echo "This is not Debian or Ubuntu, so nothing is installed. Needed, by Debian's names: $*" >&2
    return
  fi
  local package missing=() as_root=()
  for package; do
    is_installed "$package" || missing+=("$package")
  done
  ((${#missing[@]})) || return 0

  echo "Installing ${missing[*]}" >&2
  if ((EUID != 0)); then
    if ! command -v sudo >/dev/null; then
      echo "That takes root, and there is no sudo. As root: apt-get install ${missing[*]}" >&2
      return 1
    fi
    as_root=(sudo)
  fi
  "${as_root[@]}" apt-get update -qq >&2
  "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive \
    apt-get install -qq --yes --no-install-recommends "${missing[@]}" >&2
}

# install_python_packages FOLDER LIST: into a virtual environment, once for each version of the list.
install_python_packages() {
  cmp --silent "$2" "$1/requirements.txt" && return
  echo "Installing the Python packages of $2 into $1" >&2
  python3 -m venv "$1"
  "$1/bin/pip" install --quiet --disable-pip-version-check --requirement "$2"
  cp "$2" "$1/requirements.txt"
}

install_python_tools() {
  install_python_packages "$TOOLS" scripts/lib/requirements.txt
}

# The options that also build the Python package, for the tools' interpreter.
# shellcheck disable=SC2034
WITH_PYTHON=(-DDOPPIO_BUILD_PYTHON=ON "-DPython_EXECUTABLE=$PWD/$TOOLS/bin/python")

# Each architecture takes minutes to compile, so: those given, this machine's GPUs, or else sm_90.
cuda_architectures() {
  local present
  present=$(nvidia-smi --query-gpu=compute_cap --format=csv,noheader 2>/dev/null |
    grep -Ex '[0-9]+\.[0-9]' | tr -d . | sort -u | paste -sd';') || true
  echo "${CUDAARCHS:-${present:-90}}"
}

# configure PRESET [CMAKE_OPTION...]
configure() {
  cmake --preset "$1" "-DCMAKE_CUDA_ARCHITECTURES=$(cuda_architectures)" "${@:2}" \
    --no-warn-unused-cli --log-level=WARNING >/dev/null
}

# build PRESET [TARGET]
build() {
  cmake --build "build/$1" --parallel "$(nproc)" --target "${2:-all}"
}
