// What the command lines of Caffe2's speed_benchmark and caffe2_benchmark also have.
#include "doppio/benchmarks/benchmark_net/flags/flag.h"

FLAG(string, backend, "builtin", "Sets every operator's engine; cuda is --device cuda.");
FLAG(bool, force_engine, false, "Sets every engine to --engine.");
FLAG(string, engine, "", "See --force_engine.");
FLAG(bool, force_algo, false, "Sets every algo argument to --algo.");
FLAG(string, algo, "", "See --force_algo.");

namespace doppio::benchmark_net {
namespace {

std::optional<std::string> Engine() {
  RequireOneOf(
      "backend", FLAGS_backend,
      {"builtin", "default", "nnpack", "eigen", "mkl", "cuda", "dnnlowp", "dnnlowp_acc16"});
  if (FLAGS_force_engine) return FLAGS_engine;
  if (FLAGS_backend == "builtin") return std::nullopt;
  return FLAGS_backend == "default" ? "" : FLAGS_backend;
}

}  // namespace

void ReadCaffe2Flags(Settings& settings) {
  settings.engine = Engine();
  if (FLAGS_force_algo) settings.algo = FLAGS_algo;
  if (!settings.device && FLAGS_backend == "cuda") settings.device = Device{DeviceType::kCuda, 0};
}

}  // namespace doppio::benchmark_net
