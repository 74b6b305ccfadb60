// What Workspace::BenchmarkNet takes and returns. docs/profiler.md explains the method.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "doppio/runtime/net/precision.h"
#include "doppio/runtime/profile/findings.h"
#include "doppio/runtime/tensor/tensor.h"

namespace doppio {

struct BenchmarkOptions {
  // Untimed runs. There is always one, which prepares the kernels. Absent: a tenth of a second.
  std::optional<int64_t> warmup;
  // Timed runs of the net, and as many again for the operators. Absent: about a second in all.
  std::optional<int64_t> iterations;
  // Whether to time each operator too.
  bool per_operator = true;

  enum class Phase : uint8_t { kWarmup, kNet, kOperators, kCalibration };
  // Called before every run, outside the timed part; `run` counts from 0 in each phase. kNet
  // and kOperators take turns. It may feed blobs.
  std::function<void(Phase phase, int64_t run)> before_run;

  // Whether to call AddRoofline.
  bool roofline = true;
  // Without `iterations`, how long to time. Of millions of runs, evenly spaced ones are kept.
  std::optional<double> seconds = {};
  // Whether to go on with runs for a Calibration, for about as long again. A net on a GPU gets
  // none, nor does BenchmarkAgainst. Absent: yes, unless `iterations` is set or that would take
  // very long.
  std::optional<bool> calibrate = {};
};

// For Predictor::ComparePrecision.
struct PrecisionComparisonOptions {
  // The layers that it keeps in float32 stay so throughout.
  PrecisionOptions lower = {Precision::kBFloat16, {}};
  // Keeps as many layers as it takes to get down to this error. Absent: those that win no time, or
  // whose share of the error is over twice their share of the time won.
  std::optional<double> max_error;
  BenchmarkOptions benchmark;
  // Called before each layer is tried alone. It must not use the Predictor.
  std::function<void(size_t done, size_t layers)> progress;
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
  double p90 = 0;
};

struct OperatorProfile {
  struct Blob {
    std::string name;
    TensorSpec spec;
  };

  // Where and when it ran, from the start of the run.
  struct Slot {
    int worker = 0;
    double start_ms = 0;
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
  // Where it ran, and whether that is the CPU because it has no kernel for its GPU.
  Device device = {};
  bool fell_back = false;
  // Bringing inputs from other devices, which is not part of `time`. Absent if no run had to.
  std::optional<Timing> copy_time = {};
  // In an optimised net, the positions of the user's operators that this step stands for.
  std::optional<std::vector<int>> holds = {};
  // The part of `flops` that the kernel avoids, as with Winograd's algorithm.
  double saved_flops = 0;
  std::optional<Roofline> roofline = {};
  // Its time in each run. JSON leaves them out.
  std::vector<double> samples = {};
  // For the first runs of a net with several workers. JSON leaves them out too.
  std::vector<Slot> slots = {};
  // For attention with entmax: how many keys of a query get a weight, on average.
  std::optional<double> mean_support = {};
  // The names of the operators in `holds`, each once. An ONNX model's are those of its nodes.
  std::vector<std::string> nodes = {};
  // The type that it computed in. kInt8 stands for all 8-bit integers.
  DType precision = DType::kFloat32;
  // For an operator that holds nets, their operators. Its own time, FLOPs and bytes include theirs.
  std::vector<OperatorProfile> nested = {};
  // How often a run calls it. Its time, FLOPs and bytes are those of all these calls.
  int64_t calls = 1;
  // The memory of the activations that are needed while it runs. A Sampler leaves this out.
  std::optional<size_t> live_bytes = {};
};

struct Profile {
  struct Dimension {
    std::string name;
    int64_t size = 0;
  };

  // Weights that benchmark_net made up, and the shapes that did not follow from the net.
  struct RandomWeights {
    int64_t tensors = 0;
    int64_t elements = 0;
    std::vector<Dimension> assumed_sizes = {};
    std::vector<OperatorProfile::Blob> assumed_inputs = {};
  };

  std::string net;
  std::string cpu;
  std::string simd;
  int threads = 0;
  // The time of whole runs, in which the operators are not timed.
  Timing latency;
  // Sums over the operators of a run. Present if the net has operators of both kinds.
  std::optional<Timing> forward;
  std::optional<Timing> backward;
  // In the net's order. Empty unless BenchmarkOptions::per_operator.
  std::vector<OperatorProfile> operators;
  // The names of the GPUs that the net uses.
  std::vector<std::string> gpus = {};

  // "doppio 0.1.0, g++ 12.2.0"
  std::string build = {};
  // The time of each run behind `latency`, in order.
  std::vector<double> samples = {};
  // The time of the runs in which the operators are timed.
  std::optional<Timing> profiled_latency = {};
  // The time to load the net, if the program that loaded it has set this.
  std::optional<double> load_ms = {};
  std::optional<double> first_run_ms = {};
  // The first axis of the net's first input.
  int64_t batch = 1;
  Footprint memory = {};
  // Why the times should not be trusted, if so.
  std::string warning = {};

  // For each device that the operators ran on.
  std::vector<Limits> limits = {};
  std::optional<Comparison> comparison = {};
  std::optional<Accuracy> accuracy = {};
  std::vector<SweepPoint> sweep = {};
  // For a net whose type is "dag" or the like.
  std::optional<Schedule> schedule = {};
  // From benchmark_net --data_parallel.
  std::vector<RankTime> ranks = {};

  // What the net reads before it writes it: the data and the weights.
  std::vector<OperatorProfile::Blob> inputs = {};
  // Whether other work competed for the CPU. The warning then has the cause.
  bool contended = false;
  // Why AddRoofline gave no limits, if so.
  std::string why_no_roofline = {};
  // The sizes that benchmark_net gave to the free dimensions of an ONNX model.
  std::vector<Dimension> free_dimensions = {};
  std::optional<RandomWeights> random_weights = {};
  std::optional<SweepSummary> sweep_summary = {};

  // "float32", or what products take instead: "bfloat16", "int8" or "bfloat16+int8".
  std::string precision = "float32";
  // As in PrecisionOptions.
  std::vector<std::string> keep_float32 = {};
  // Beside `limits`, for each lower precision that an operator ran in.
  std::vector<Ceiling> ceilings = {};
  std::optional<PrecisionComparison> precision_comparison = {};
  // Advice from the program that took the profile, in whole sentences. The reports open with it.
  std::vector<std::string> hints = {};
  // Lets Compare tell a slower net from a slower machine.
  std::optional<Calibration> calibration = {};
};

// For profiles that were taken at different times. If both have a calibration, it allows for the
// machine's drift. Throws if their shapes, precisions, thread counts or machines differ, unless
// `force`.
Comparison Compare(const Profile& profile, const Profile& baseline, bool force = false);

// For people, in 100 columns; the layout may change. Of a long net it lists the slowest operators.
std::string ToText(const Profile& profile);
// With that many of the slowest, or with 0 all of them.
std::string ToText(const Profile& profile, size_t operators);

// For programs; versioned, and documented in docs/profiler.md.
std::string ToJson(const Profile& profile);

// Reads what any release wrote. Throws Error.
Profile ProfileFromJson(std::string_view json);

// A row for each operator, followed by those of the nets that it holds.
std::string ToCsv(const Profile& profile);

// The first runs in Chrome's trace format, for Perfetto.
std::string ToTrace(const Profile& profile);

// One page that needs nothing else.
std::string ToHtml(const Profile& profile);

}  // namespace doppio
