// How the net runs: on what, in which precision, and with which changes.
#include <charconv>

#include "doppio/benchmarks/benchmark_net/flags/flag.h"
#include "doppio/compiler/passes/precision.h"

FLAG(int32, opt, 0,
     "1 optimises the net as a Predictor does, and is the default for an ONNX model.");
FLAG(int32, threads, 0, "Threads to use. Without it, OMP_NUM_THREADS or the usable cores.");
FLAG(string, device, "", "cpu, cuda or cuda:N: run there, whatever the nets were saved for.");
FLAG(string, precision, "float32", "bfloat16, or on a GPU float16, rounds the factors of layers.");
FLAG(string, keep_float32, "", "Operators to leave in float32, between commas; * is a wildcard.");
FLAG(bool, allow_tf32, false, "Let a GPU round the factors of products and convolutions to TF32.");
FLAG(bool, compress_weights, false, "Turn pruned FC layers into BitmaskFC where that pays.");
FLAG(bool, backward, false, "Add the gradient operators, and report them apart.");
FLAG(bool, data_parallel, false, "Under mpirun, average the gradients and time each rank.");
FLAG(bool, overlap, true, "With --data_parallel, send gradients during the backward pass.");
FLAG(uint32, memory_limit, 0, "MiB that all tensors may take. Without it, the machine's memory.");

namespace doppio::benchmark_net {
namespace {

std::optional<Device> ChosenDevice() {
  const std::string_view device = FLAGS_device;
  if (device.empty()) return std::nullopt;
  if (device == "cpu") return Device();
  if (device == "cuda") return Device{DeviceType::kCuda, 0};
  constexpr std::string_view kPrefix = "cuda:";
  int index = -1;
  Require(device.starts_with(kPrefix) &&
              std::from_chars(device.begin() + kPrefix.size(), device.end(), index).ptr ==
                  device.end() &&
              index >= 0,
          "--device is '{}', but must be cpu, cuda or cuda:N", device);
  return Device{DeviceType::kCuda, index};
}

PrecisionOptions ChosenPrecision() {
  RequireOneOf("precision", FLAGS_precision, {"float32", "bfloat16", "float16"});
  return {internal::ParsePrecision(FLAGS_precision), SplitList(FLAGS_keep_float32, ',')};
}

}  // namespace

void ReadRunningFlags(Settings& settings) {
  Require(FLAGS_opt >= 0, "--opt is {}, but must be 0 or 1", FLAGS_opt);
  Require(FLAGS_opt == 0 || !FLAGS_backward,
          "--opt is for inference, and does not go with --backward");
  if (IsGiven("opt")) settings.optimize = FLAGS_opt > 0;
  settings.threads = FLAGS_threads;
  settings.device = ChosenDevice();
  settings.precision = ChosenPrecision();
  settings.allow_tf32 = FLAGS_allow_tf32;
  settings.compress_weights = FLAGS_compress_weights;
  settings.backward = FLAGS_backward;
  settings.data_parallel = FLAGS_data_parallel;
  Require(FLAGS_data_parallel || !IsGiven("overlap"), "--overlap needs --data_parallel");
  settings.overlap = FLAGS_overlap;
  settings.memory_limit = size_t{FLAGS_memory_limit} << 20;
  RefuseWithPlan(settings, {"opt", "precision", "keep_float32", "compress_weights", "backward"});
  RefuseWithDataParallel(settings, {"plan", "opt"});
}

}  // namespace doppio::benchmark_net
