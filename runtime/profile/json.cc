// A profile as JSON. Each struct's keys are listed once, in a Fields that both writes and reads.
#include <cmath>
#include <nlohmann/json.hpp>
#include <utility>

#include "doppio/runtime/profile/advice.h"
#include "doppio/runtime/profile/report.h"
#include "doppio/runtime/profile/step_names.h"

namespace doppio {
namespace {

using Json = nlohmann::ordered_json;

// Raised only when a field changes its meaning or goes; new fields keep it.
constexpr int kFormatVersion = 1;

// `io` is a Writer, for which T is const, or a Reader. It has three kinds of key:
//   io(key, field)           always there, unless the field is a std::optional
//   io.Optional(key, field)  written if `present`, and may be missing from a file
//   io.Output(key, value)    written, and never read
template <class T, class Struct>
concept Is = std::same_as<std::remove_const_t<T>, Struct>;

// For a struct whose keys are the names of its members.
#define DOPPIO_JSON_MEMBER(member) io(#member, value.member);
#define DOPPIO_JSON_FIELDS(Struct, ...)                  \
  void Fields(auto& io, Is<Struct> auto& value) {        \
    NLOHMANN_JSON_PASTE(DOPPIO_JSON_MEMBER, __VA_ARGS__) \
  }

DOPPIO_JSON_FIELDS(Timing, median, p25, p75, p99, min, max, mean, runs, p90)
DOPPIO_JSON_FIELDS(Roofline, limit, share, gain_ms, reason)
DOPPIO_JSON_FIELDS(Limits::Level, name, capacity_bytes, bytes_per_second)
DOPPIO_JSON_FIELDS(Limits, device, flops_per_second, levels)
DOPPIO_JSON_FIELDS(Ceiling, precision, flops_per_second)
DOPPIO_JSON_FIELDS(Footprint, weights, activations, scratch, process_peak)
DOPPIO_JSON_FIELDS(internal::Advice, text, gain_ms, operators)
DOPPIO_JSON_FIELDS(Schedule, workers, critical_path, critical_path_ms)
DOPPIO_JSON_FIELDS(RankTime, computation_ms, communication_ms, waiting_ms, hidden_ms, bytes)
DOPPIO_JSON_FIELDS(Calibration::MemoryProbe, bytes, ms)
DOPPIO_JSON_FIELDS(Calibration, version, net_flops, net_bytes, footprint, net_ms, scalar_ms,
                   arithmetic_flops, arithmetic_ms, memory)
DOPPIO_JSON_FIELDS(PrecisionComparison, random_inputs, lowered, mixed, keep_float32, layers, rest)
DOPPIO_JSON_FIELDS(Accuracy::Output, name, max_error, relative_l2_error)
DOPPIO_JSON_FIELDS(Accuracy::Culprit, position, type, name)
DOPPIO_JSON_FIELDS(Profile::Dimension, name, size)
DOPPIO_JSON_FIELDS(SweepSummary, arrivals, seconds, max_p99_ms, conclusions)

void Fields(auto& io, Is<std::pair<std::string, int64_t>> auto& dimension) {
  io("name", dimension.first)("size", dimension.second);
}

// Release 0.1.0 wrote only the first three keys.
void Fields(auto& io, Is<SweepPoint> auto& p) {
  io("threads", p.threads)("batch", p.batch)("median_ms", p.median_ms);
  io.Optional("contended", p.contended);
  io.Optional("dimensions", p.dimensions);
  io.Optional("callers", p.callers, p.callers > 0);
  io("rate", p.rate);
  io.Optional("p90_ms", p.p90_ms);
  io("p99_ms", p.p99_ms);
  io.Optional("max_ms", p.max_ms);
  io.Optional("mean_ms", p.mean_ms);
  io.Optional("requests", p.requests);
  io.Optional("unserved", p.unserved);
  io.Optional("requests_per_second", p.requests_per_second);
  io.Output("items_per_second", p.items_per_second());
  io.Optional("overloaded", p.overloaded);
  io.Optional("peak_bytes", p.peak_bytes);
  io.Optional("loading_peak_bytes", p.loading_peak_bytes);
  io.Optional("gpu_bytes", p.gpu_bytes, p.gpu_bytes > 0);
  io.Optional("best", p.best);
}

void Fields(auto& io, Is<OperatorProfile::Blob> auto& blob) {
  io("name", blob.name)("dtype", blob.spec.dtype)("shape", blob.spec.shape);
}

void Fields(auto& io, Is<Profile::RandomWeights> auto& weights) {
  io("tensors", weights.tensors)("elements", weights.elements);
  io("assumed_sizes", weights.assumed_sizes)("assumed_inputs", weights.assumed_inputs);
  io.Output("notice", internal::RandomWeightsNotice(weights));
}

void Fields(auto& io, Is<OperatorProfile> auto& op) {
  io("type", op.type)("name", op.name)("kernel", op.kernel)("device", op.device);
  if (op.type.size() > internal::kShortTypeWidth)
    io.Output("short_type", internal::ShortenedType(op.type, internal::kShortTypeWidth));
  io.Optional("precision", op.precision);
  io("fell_back", op.fell_back)("is_gradient", op.is_gradient);
  io.Output("median_ms", op.time.median);
  io("time_ms", op.time)("flops", op.flops)("bytes", op.bytes);
  io("inputs", op.inputs)("outputs", op.outputs)("copy_ms", op.copy_time)("holds", op.holds);
  io.Optional("nodes", op.nodes, !op.nodes.empty());
  io.Optional("saved_flops", op.saved_flops, op.saved_flops != 0);
  io("mean_support", op.mean_support)("roofline", op.roofline)("live_bytes", op.live_bytes);
  io.Optional("calls", op.calls, op.calls != 1);
  io.Optional("nested", op.nested, !op.nested.empty());
}

void Fields(auto& io, Is<Change> auto& change) {
  io("before_ms", change.before_ms)("after_ms", change.after_ms);
  const bool on_both_sides = change.ratio > 0;
  io.Optional("ratio", change.ratio, on_both_sides);
  io.Optional("low", change.low, on_both_sides);
  io.Optional("high", change.high, on_both_sides);
}

void Fields(auto& io, Is<Comparison> auto& comparison) {
  io("against", comparison.against)("interleaved", comparison.interleaved);
  io("drift", comparison.drift);
  io.Optional("one_thread", comparison.one_thread, comparison.one_thread);
  io.Optional("doubt", comparison.doubt, !comparison.doubt.empty());
  io("latency", comparison.latency)("operators", comparison.operators);
}

void Fields(auto& io, Is<Comparison::Operator> auto& op) {
  Fields(io("type", op.type)("name", op.name), op.change);
}

void Fields(auto& io, Is<PrecisionComparison::Outcome> auto& outcome) {
  Fields(io, outcome.time);
  io("error", outcome.error);
}

void Fields(auto& io, Is<PrecisionComparison::Layer> auto& layer) {
  Fields(io("type", layer.type)("name", layer.name), layer.time);
  io("error", layer.error)("keep", layer.keep);
}

void Fields(auto& io, Is<Accuracy> auto& accuracy) {
  io("outputs", accuracy.outputs)("random", accuracy.random);
  io.Optional("first_non_finite", accuracy.first_non_finite, /*present=*/true);  // Perhaps as null.
}

// Release 0.1.0 did not write `contended`, `inputs`, `why_no_roofline` or any precision.
void Fields(auto& io, Is<Profile> auto& p) {
  io.Output("format_version", kFormatVersion);
  io("warning", p.warning);
  io.Optional("contended", p.contended);
  io.Output("doppio_version", std::string(DOPPIO_VERSION));
  io("build", p.build)("net", p.net)("cpu", p.cpu)("simd", p.simd)("gpus", p.gpus);
  io("threads", p.threads);
  io.Optional("precision", p.precision);
  io.Optional("keep_float32", p.keep_float32, !p.keep_float32.empty());
  io("latency_ms", p.latency);
  io("forward_ms", p.forward)("backward_ms", p.backward)("profiled_latency_ms", p.profiled_latency);
  if (!p.operators.empty()) io.Output("overhead_ms", p.latency.median - internal::OperatorsMs(p));
  io("load_ms", p.load_ms)("first_run_ms", p.first_run_ms)("batch", p.batch);
  io.Output("items_per_second", internal::ItemsPerSecond(p.batch, p.latency.median));
  io("memory_bytes", p.memory);
  io.Output("advice", internal::TopAdvice(p));
  io.Optional("hints", p.hints, !p.hints.empty());
  io.Optional("inputs", p.inputs);
  io.Optional("free_dimensions", p.free_dimensions, !p.free_dimensions.empty());
  io("random_weights", p.random_weights);
  io.Optional("why_no_roofline", p.why_no_roofline);
  io("limits", p.limits);
  io.Optional("ceilings", p.ceilings, !p.ceilings.empty());
  io("comparison", p.comparison);
  io("precision_comparison", p.precision_comparison);
  io("accuracy", p.accuracy);
  io.Optional("sweep", p.sweep, !p.sweep.empty());
  io("sweep_summary", p.sweep_summary);
  io("schedule", p.schedule);
  io.Optional("ranks", p.ranks, !p.ranks.empty());
  io("operators", p.operators)("samples_ms", p.samples)("calibration", p.calibration);
}

template <class T>
constexpr bool kIsOptional = requires(T value) {
  value.has_value();
};

struct Writer {
  template <class T>
  static Json Write(const T& value) {
    if constexpr (std::is_arithmetic_v<T> || std::is_same_v<T, std::string>) {
      return value;
    } else if constexpr (std::is_same_v<T, DType> || std::is_same_v<T, Device>) {
      return std::string(ToString(value));
    } else if constexpr (kIsOptional<T>) {
      return value ? Write(*value) : Json();
    } else if constexpr (std::ranges::range<T>) {
      Json list = Json::array();
      for (const auto& item : value) list.push_back(Write(item));
      return list;
    } else {
      Writer writer;
      Fields(writer, value);
      return std::move(writer.object);
    }
  }

  Writer& operator()(const char* key, const auto& field) {
    if (Json json = Write(field); !json.is_null()) object[key] = std::move(json);
    return *this;
  }
  void Optional(const char* key, const auto& field, bool present = true) {
    if (present) object[key] = Write(field);
  }
  void Output(const char* key, const auto& value) { (*this)(key, value); }

  Json object;
};

DType DTypeNamed(const std::string& name) {
  for (int number = 0; number < 32; ++number) {
    if (const auto dtype = static_cast<DType>(number); ToString(dtype) == name) return dtype;
  }
  Fail("it has the unknown type '{}'", name);
}

struct Reader {
  template <class T>
  static T Read(const Json& json) {
    if constexpr (std::is_integral_v<T> && !std::is_same_v<T, bool>) {
      // The library would cast any number, whether or not it fits.
      const bool fits = json.is_number_unsigned()
                            ? std::in_range<T>(json.get<uint64_t>())
                            : json.is_number_integer() && std::in_range<T>(json.get<int64_t>());
      Require(fits, "it has {} where a count belongs",
              json.is_number() ? json.dump() : json.type_name());
    }
    if constexpr (std::is_floating_point_v<T>) {
      return json.is_null() ? std::numeric_limits<T>::infinity() : json.get<T>();
    } else if constexpr (std::is_arithmetic_v<T> || std::is_same_v<T, std::string>) {
      return json.get<T>();
    } else if constexpr (std::is_same_v<T, DType>) {
      return DTypeNamed(json);
    } else if constexpr (std::is_same_v<T, Device>) {
      const std::string name = json;
      return name.starts_with("cuda:") ? T{DeviceType::kCuda, std::atoi(&name[5])} : T();
    } else if constexpr (std::is_same_v<T, Shape>) {
      return Shape(Read<std::vector<int64_t>>(json));
    } else if constexpr (kIsOptional<T>) {
      if (json.is_null() && !std::is_floating_point_v<typename T::value_type>) return std::nullopt;
      return Read<typename T::value_type>(json);
    } else if constexpr (std::ranges::range<T>) {
      T list;
      for (const Json& item : json) list.push_back(Read<typename T::value_type>(item));
      return list;
    } else {
      T value;
      Reader reader = {json};
      Fields(reader, value);
      return value;
    }
  }

  template <class T>
  Reader& operator()(const char* key, T& field) {
    if (!kIsOptional<T> || object.contains(key)) field = Read<T>(object.at(key));
    return *this;
  }
  void Optional(const char* key, auto& field, bool /*present*/ = true) {
    if (object.contains(key)) (*this)(key, field);
  }
  void Output(const char* /*key*/, const auto& /*value*/) {}

  const Json& object;
};

Profile ReadProfile(const Json& json) {
  Require(json.is_object() && json.contains("format_version"), "it has no format_version");
  const int version = Reader::Read<int>(json["format_version"]);
  Require(version <= kFormatVersion, "its format, {}, is that of a later release", version);
  auto profile = Reader::Read<Profile>(json);
  Require(std::isfinite(profile.latency.median), "it has no median time");
  const auto is_rate = [](double rate) { return rate >= 1 && rate < 1e30; };
  for (const Limits& limits : profile.limits) {
    Require(is_rate(limits.flops_per_second) && !limits.levels.empty() &&
                std::ranges::all_of(limits.levels, is_rate, &Limits::Level::bytes_per_second),
            "its limits are empty");
  }
  for (const Ceiling& ceiling : profile.ceilings)
    Require(is_rate(ceiling.flops_per_second), "its limits are empty");
  for (SweepPoint& point : profile.sweep) {
    if (point.requests == 0)
      point.requests_per_second = internal::ItemsPerSecond(1, point.median_ms);
  }
  if (!json.contains("precision")) {
    for (OperatorProfile& op : profile.operators) op.precision = internal::PrecisionOfTensors(op);
  }
  if (!json.contains("inputs")) profile.inputs = internal::InputsOf(profile.operators);
  return profile;
}

}  // namespace

std::string ToJson(const Profile& profile) {
  Json json = Writer::Write(profile);
  constexpr size_t kMaxSamples = 1000;  // Of more, evenly spaced ones are kept.
  if (const size_t count = profile.samples.size(); count > kMaxSamples) {
    json["samples_ms"] = Json::array();
    for (size_t i = 0; i < kMaxSamples; ++i)
      json["samples_ms"].push_back(profile.samples[i * count / kMaxSamples]);
  }
  // Names are any bytes, but JSON is UTF-8.
  return json.dump(2, ' ', false, Json::error_handler_t::replace) + "\n";
}

Profile ProfileFromJson(std::string_view json) {
  const auto limit_depth = [](int depth, Json::parse_event_t, const Json&) {
    Require(depth < 16, "it is nested too deeply");
    return true;
  };
  try {
    return ReadProfile(Json::parse(json, limit_depth));
  } catch (const Json::exception& error) {
    const std::string_view reason = error.what();
    Fail("this is not a profile in JSON: {}", reason.substr(reason.find("] ") + 2));
  } catch (const Error& error) {
    Fail("this is not a profile that can be read: {}", error.what());
  }
}

}  // namespace doppio
