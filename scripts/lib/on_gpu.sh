#!/usr/bin/env bash
# The check itself. scripts/gpu_check copies it into a folder with all that it runs.
set -uo pipefail
cd "$(dirname "$0")" || exit

# cuBLAS and cuDNN may only be there as the packages that pip installed for PyTorch.
from_pip=$(python3 -c 'import glob, nvidia
print(":".join(d for p in nvidia.__path__ for d in glob.glob(p + "/*/lib")))' 2>/dev/null)
export LD_LIBRARY_PATH=$PWD/lib${from_pip:+:$from_pip}${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}
export DOPPIO_CUDA_PLUGIN=$PWD/lib/libdoppio_cuda.so
export PYTHONPATH=$PWD/python BENCHMARK_NET=$PWD/bin/benchmark_net
tests=(bin/doppio_tests --device=cuda --gtest_brief=1)

echo "doppio $(cat commit.txt)"
"${tests[@]}" --gtest_filter='Divider.*' || exit

failed=()
# part NAME SECONDS COMMAND...: the limits add up to under ten minutes.
part() {
  echo -e "\n== $1"
  timeout "$2" "${@:3}" || failed+=("$1 (status $?)")
}

sanitize() {
  part "$1" "$2" compute-sanitizer --tool "$1" --error-exitcode 1 --report-api-errors no \
    "${tests[@]}" --gtest_filter="$3"
}

part tests 120 "${tests[@]}" --gtest_filter="$(sed 's/$/*/' suites.txt | paste -sd:)"
if python3 -c 'import doppio, pytest' 2>/dev/null; then
  part Python 50 python3 -m pytest --quiet -p no:cacheprovider test_cuda.py
else
  echo "Python's tests are left out: this python3 lacks pytest, or cannot import doppio as it was built."
fi
sanitize memcheck 120 'Gpu*:Bitmask*:Norm*:Pool*:LRN*'
sanitize racecheck 120 'GpuKernels*:Gpu.ASmallCnn*'
part timings 170 python3 -m race.gpu bin/benchmark_net

((${#failed[@]} == 0)) || { echo -e "\nFailed: ${failed[*]}" >&2 && exit 1; }
echo -e "\nAll passed."
