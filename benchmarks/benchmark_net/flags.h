// What the command line asks for. The folder flags/ defines the flags, and fills this in.
#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "doppio/runtime/net/precision.h"
#include "doppio/runtime/tensor/device.h"

namespace doppio::benchmark_net {

enum class OutputFormat : uint8_t { kBlobProto, kNpy, kText };

// Seconds.
struct Pauses {
  double before_run;
  double between_iterations;
  double before_operators;
};

struct SweptDimension {
  std::string name;
  std::vector<int64_t> sizes;
  // The inputs and axes where --input_dims has the name. With none, it is an ONNX model's own.
  std::vector<std::pair<size_t, size_t>> places;

  bool operator==(const SweptDimension& other) const {
    return name == other.name && sizes == other.sizes;
  }
};

// Each combination of the lists' values is a setting. With callers, a Predictor serves it.
struct SweepSettings {
  std::vector<SweptDimension> dimensions;
  std::vector<int64_t> batches;
  std::vector<int64_t> threads;
  std::vector<int64_t> callers;
  std::vector<double> rates;
  bool poisson;
  std::optional<double> seconds;
  std::optional<double> max_p99_ms;

  bool empty() const {
    return dimensions.empty() && batches.empty() && threads.empty() && callers.empty();
  }
  bool operator==(const SweepSettings&) const = default;
};

struct Settings {
  bool list_ops;
  std::optional<std::string> describe;
  std::vector<std::string> operator_libraries;
  size_t memory_limit;

  std::string net;
  std::string plan;
  // A stored profile, in place of a net.
  std::string report;
  std::string init_net;
  std::string weights;
  bool allow_incomplete;
  std::vector<std::string> writable_places;
  bool compress_weights;
  bool backward;
  bool data_parallel;
  bool overlap;
  // Without --opt, only an ONNX model is optimised.
  std::optional<bool> optimize;
  bool print_net;
  std::string save_net;
  std::string save_weights;
  std::string save_inputs;
  std::optional<std::string> engine;
  std::optional<std::string> algo;
  // Overrides the device of every operator.
  std::optional<Device> device;
  bool allow_tf32;
  PrecisionOptions precision;

  std::vector<std::string> inputs;
  std::vector<std::string> input_files;
  std::vector<std::string> input_dims;
  std::vector<std::string> input_types;
  // The sizes of --dim, by name.
  std::map<std::string, int64_t> dimensions;
  uint64_t seed;
  bool DescribesInputs() const { return !input_dims.empty() || !input_files.empty(); }

  std::optional<int64_t> warmup;
  std::optional<int64_t> iterations;
  bool per_operator;
  int threads;
  bool wipe_cache;
  Pauses pauses;
  bool roofline;
  std::optional<double> seconds;

  SweepSettings sweep;
  // Whether these are the settings of one point of that sweep, and its batch if that is swept.
  bool is_sweep_point;
  int64_t batch;

  std::string baseline;
  bool force_compare;
  bool fail_if_unsure;
  // Absent: as in BenchmarkOptions.
  std::optional<bool> calibrate;
  bool verify;
  bool compare_precision;
  std::optional<double> max_error;

  std::vector<std::string> outputs;
  // Whether to write blobs, which are all the net's outputs if `outputs` names none.
  bool write_outputs;
  std::string output_folder;
  OutputFormat output_format;
  std::string json;
  std::string csv;
  std::string trace;
  std::string html;
  std::optional<int64_t> top;
  bool measure_memory;

  // The percentage of --fail_if_slower, as a fraction.
  std::optional<double> margin;
  // The text of --vs, and the settings of the net that it describes.
  std::string vs;
  std::shared_ptr<const Settings> vs_settings;
};

// Gives one of the sweep's dimensions this size.
void SetSweptSize(const std::string& name, int64_t size, Settings& settings);

// Throws Error for a bad flag. Returns nothing once it has answered --help or --version.
std::optional<Settings> ParseFlags(int argc, char** argv);

}  // namespace doppio::benchmark_net
