# shellcheck shell=bash
# Puts the check of a GPU together from a build. Sourced after packages.sh.

# The other machine may have either. doppio's native module is compiled for both.
BUNDLE_PYTHONS=(3.11 3.12)
BUNDLE_LIMIT_MIB=50

# python_headers VERSION: prints the folder of that Python's headers. It tries the PATH and pyenv,
# and then gets conda-forge's.
python_headers() {
  local python fetched=$PWD/build/python$1
  local query='import pathlib, sysconfig
print(pathlib.Path(sysconfig.get_path("include"), "Python.h").resolve(strict=True).parent)'
  for python in "python$1" "${PYENV_ROOT:-$HOME/.pyenv}/versions/$1".*/bin/python "$fetched/bin/python"; do
    "$python" -c "$query" 2>/dev/null && return
  done
  if command -v micromamba >/dev/null; then
    echo "Installing Python $1 into $fetched" >&2
    micromamba create --quiet --yes --prefix "$fetched" --channel conda-forge "python=$1" >&2 &&
      "$fetched/bin/python" -c "$query" && return
  fi
  echo "The bundle needs the headers of Python $1. Install python$1-dev, or that version with" \
    "pyenv, or micromamba, with which this script gets them itself." >&2
  return 1
}

# Prints the value for DOPPIO_OTHER_PYTHONS.
other_pythons() {
  local version own folders=()
  own=$("$TOOLS/bin/python" -c 'import sysconfig; print(sysconfig.get_python_version())')
  for version in "${BUNDLE_PYTHONS[@]}"; do
    [[ $version == "$own" ]] || folders+=("$(python_headers "$version")") || return
  done
  (IFS=';' && echo "${folders[*]}")
}

# carry FOLDER PIP_ARGUMENT...: installs only wheels that any Python can use.
carry() {
  "$TOOLS/bin/pip" install --quiet --disable-pip-version-check --no-compile --only-binary=:all: \
    --platform any --implementation py --abi none --python-version "${BUNDLE_PYTHONS[0]}" --target "$@"
}

# gather BUILD FOLDER
gather() {
  rm -rf "$2"
  mkdir -p "$2"/{bin,lib,python,tests/gpu}
  cp "$1"/bin/{doppio_tests,benchmark_net} "$2/bin"
  cp "$1/lib/libdoppio_cuda.so" "$2/lib"
  cp -r "$1/python/doppio" benchmarks/race "$2/python"
  cp tests/gpu/{suites.txt,*.py} "$2/tests/gpu"
  echo "[pytest]" >"$2/pytest.ini" # Otherwise it looks for settings in the folders above.
  cp scripts/lib/on_gpu.py "$2/gpu_check"
  git describe --always --dirty >"$2/commit.txt"
  carry "$2/python" --no-deps entmax
  carry "$2/spare/pytest" pytest
  carry "$2/spare/google.protobuf" protobuf
}

# pack BUILD FOLDER: adds what another machine lacks, and makes FOLDER.tar.xz.
pack() {
  cp "$1"/python/other_pythons/*.so "$2/python/doppio"
  local name path compiled=("$2"/bin/* "$2"/lib/* "$2"/python/doppio/*.so)
  # It has its own C and C++ libraries, and CUDA's.
  ldd "${compiled[@]}" | awk '$2 == "=>" { print $1, $3 }' | sort -u |
    grep -Ev '^lib(c|m|dl|rt|pthread|gcc_s|stdc\+\+|cublas|cublasLt|cudnn)\.so' |
    while read -r name path; do cp "$path" "$2/lib/$name"; done
  strip "${compiled[@]}"
  XZ_OPT=-9 tar --create --xz --exclude __pycache__ --file "$2.tar.xz" \
    --directory "$(dirname "$2")" "$(basename "$2")"
  du --human-readable "$2.tar.xz"
  if (($(stat --format %s "$2.tar.xz") >= BUNDLE_LIMIT_MIB << 20)); then
    echo "That is over $BUNDLE_LIMIT_MIB MiB. Name fewer GPUs in CUDAARCHS." >&2
    return 1
  fi
}
