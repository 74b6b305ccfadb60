// The parts of a Profile that go beyond times.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "doppio/runtime/mpi/rank_time.h"
#include "doppio/runtime/tensor/device.h"
#include "doppio/runtime/tensor/dtype.h"

namespace doppio {

struct Roofline {
  // What binds the operator: "FLOP", or the name of a level.
  std::string limit;
  // The least time that the limit allows, over the time taken.
  double share = 0;
  double gain_ms = 0;
  // If the share is above 1: why, or that this is not known.
  std::string reason;
};

// The CPU's peak rate of multiply-adds in bfloat16 or in int8. Limits has that of float32.
struct Ceiling {
  DType precision = DType::kUndefined;
  double flops_per_second = 0;
};

// Memory, in bytes.
struct Footprint {
  // With the inputs, and with packed copies.
  size_t weights = 0;
  size_t activations = 0;
  size_t scratch = 0;
  size_t process_peak = 0;
};

// How a median changed. An operator that only one side has is 0 on the other, and has no ratio.
struct Change {
  double before_ms = 0;
  double after_ms = 0;
  // after / before, with its 95% confidence interval. From too few runs, that is 0 to infinity.
  double ratio = 0;
  double low = 0;
  double high = 0;

  // Whether, with 95% confidence, it is slower by more than `margin`, such as 0.05.
  bool IsSlowerBy(double margin) const { return low > 1 + margin; }
};

struct Comparison {
  struct Operator {
    std::string type;
    std::string name;
    Change change;
  };

  // The name of the other net.
  std::string against;
  bool interleaved = false;
  Change latency;
  std::vector<Operator> operators;
  // If both sides have a calibration: how many times as long the machine itself made the runs. The
  // ratios are without that, and the times are as measured.
  std::optional<double> drift = {};
  // Whether the ratio is that of the calibrations' runs on one thread.
  bool one_thread = false;
  // Why the intervals cannot be trusted, if so.
  std::string doubt = {};

  // Whether it passes a guard: it is not shown to be slower by `margin`, and is shown not to be
  // slower by ten points more. If neither this nor latency.IsSlowerBy holds, one cannot tell.
  bool IsWithin(double margin) const {
    return doubt.empty() && !latency.IsSlowerBy(margin) && latency.high <= 1.1 + margin;
  }
};

// The net on one thread, timed in rounds with probes: fixed loops that show how fast the machine
// was. Each list has one time for each round.
struct Calibration {
  struct MemoryProbe {
    size_t bytes = 0;
    std::vector<double> ms;
  };

  // Of the probes. Times of different versions cannot be compared.
  int version = 0;
  // What the net computes and moves in a run, and the memory that it uses.
  double net_flops = 0;
  double net_bytes = 0;
  size_t footprint = 0;
  std::vector<double> net_ms = {};
  std::vector<double> scalar_ms = {};
  double arithmetic_flops = 0;
  std::vector<double> arithmetic_ms = {};
  std::vector<MemoryProbe> memory = {};
};

// What a lower precision wins in time and costs in accuracy. Each Change is from float32, and was
// timed in turns. Each error is the relative L2 error of the net's worst output, against float32.
struct PrecisionComparison {
  // Steps that do the same work in both precisions: usually a product, with what was fused into it.
  struct Layer {
    std::string type;
    std::string name;
    Change time;
    // With only this layer in the lower precision. Absent if that could not be run.
    std::optional<double> error;
    // Whether it is better left in float32.
    bool keep = false;
  };

  struct Outcome {
    Change time;
    double error = 0;
  };

  // The whole net in the lower precision.
  Outcome lowered;
  // Those with the most error for the time that they win come first.
  std::vector<Layer> layers;
  // The time of the steps that are in no layer.
  Change rest;
  // For PrecisionOptions: the layers to keep. With them, the net was measured as `mixed`, which is
  // absent for a quantised model, since only its quantiser can leave a layer out.
  std::vector<std::string> keep_float32;
  std::optional<Outcome> mixed;
  // Whether benchmark_net made the inputs up, so that real ones may give other errors.
  bool random_inputs = false;
};

// The errors against a run of the net as written, on the CPU and with direct convolutions.
struct Accuracy {
  struct Output {
    std::string name;
    // Infinite if the types, the shapes or the NaNs and infinities differ.
    double max_error = 0;
    double relative_l2_error = 0;
  };

  struct Culprit {
    int position = 0;
    std::string type;
    std::string name;
  };

  std::vector<Output> outputs;
  // The first operator that made a NaN or an infinity out of finite inputs.
  std::optional<Culprit> first_non_finite;
  // Some operator may draw random numbers, which the two runs do not share.
  bool random = false;
};

struct Schedule {
  int workers = 1;
  // The positions of the chain of operators that takes longest, and the sum of their medians.
  std::vector<int> critical_path;
  double critical_path_ms = 0;
};

// What was measured with one setting of a sweep. A request is one run of the net.
struct SweepMeasurement {
  int threads = 0;
  int64_t batch = 0;
  double median_ms = 0;
  // Whether other work competed for the CPU.
  bool contended = false;

  // With callers, a latency counts from when its request was due.
  double p90_ms = 0;
  // Absent if there were too few requests.
  std::optional<double> p99_ms = {};
  double max_ms = 0;
  double mean_ms = 0;
  // All that fell due, and those still queued at the end, which count with their wait so far.
  int64_t requests = 0;
  int64_t unserved = 0;
  double requests_per_second = 0;
  // Whether requests came faster than they could be served.
  bool overloaded = false;

  // The resident memory of a process that ran only this setting: while timed, and before that.
  size_t peak_bytes = 0;
  size_t loading_peak_bytes = 0;
  size_t gpu_bytes = 0;

  double items_per_second() const { return requests_per_second * static_cast<double>(batch); }
};

struct SweepPoint : SweepMeasurement {
  // The names and sizes of the dimensions that were swept.
  std::vector<std::pair<std::string, int64_t>> dimensions = {};
  // The threads that called one Predictor, or 0 if the net was timed as for a profile.
  int callers = 0;
  // The requests that fell due in a second. Absent if each caller called again at once.
  std::optional<double> rate = {};
  // Whether it has the most throughput within the limit on p99, of those with its dimensions.
  bool best = false;
};

struct SweepSummary {
  // With callers, "closed", "even" or "poisson".
  std::string arrivals;
  // For each setting.
  std::optional<double> seconds;
  std::optional<double> max_p99_ms;
  // Sentences that name the best settings, or say why there is none.
  std::vector<std::string> conclusions;
};

}  // namespace doppio
