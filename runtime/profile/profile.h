// What Workspace::BenchmarkNet takes and returns. docs/benchmark-net.md explains the method.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "doppio/runtime/tensor/tensor.h"

namespace doppio {

struct BenchmarkOptions {
  // Untimed runs. There is always one, which prepares the kernels. Absent: a tenth of a second.
  std::optional<int64_t> warmup;
  // Timed runs of the net, and as many again for the operators. Absent: about a second in all.
  std::optional<int64_t> iterations;
  // Whether to time each operator too.
  bool per_operator = true;

  enum class Phase : uint8_t { kWarmup, kNet, kOperators };
  // Called before every run, outside the timed part; `run` counts from 0 in each phase. It may
  // feed blobs.
  std::function<void(Phase phase, int64_t run)> before_run;
};

// Milliseconds. Percentiles interpolate between neighbouring samples.
struct Timing {
  int64_t runs = 0;
  double min = 0;
  double p25 = 0;
  double median = 0;
  double p75 = 0;
  double p99 = 0;
  double max = 0;
  double mean = 0;
};

struct OperatorProfile {
  struct Blob {
    std::string name;
    TensorSpec spec;
  };

  std::string type;
  // The operator's name, or else that of its first output.
  std::string name;
  std::string kernel;
  bool is_gradient = false;
  std::vector<Blob> inputs;
  std::vector<Blob> outputs;
  // A multiply-add is two FLOPs, and a convolution is counted as a direct one.
  double flops = 0;
  // The least traffic possible: each input that is read and each output, once.
  double bytes = 0;
  Timing time;
  // Where it ran, and whether that is the CPU for want of a kernel on the GPU that it was given.
  Device device = {};
  bool fell_back = false;
  // Bringing inputs from other devices, which is not part of `time`. Absent if no run had to.
  std::optional<Timing> copy_time = {};
  // In an optimised net, the positions of the user's operators that this step stands for.
  std::optional<std::vector<int>> holds = {};
};

struct Profile {
  std::string net;
  std::string cpu;
  std::string simd;
  int threads = 0;
  // Of whole runs, with no clock between the operators.
  Timing latency;
  // Sums over the operators of a run. Present if the net has operators of both kinds.
  std::optional<Timing> forward;
  std::optional<Timing> backward;
  // In the net's order. Empty unless BenchmarkOptions::per_operator.
  std::vector<OperatorProfile> operators;
  // The names of the GPUs that the net uses.
  std::vector<std::string> gpus = {};
};

// For people; the layout may change.
std::string ToText(const Profile& profile);

// For programs; versioned, and documented in docs/benchmark-net.md.
std::string ToJson(const Profile& profile);

}  // namespace doppio
