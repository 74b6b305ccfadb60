#include <nlohmann/json.hpp>
#include <set>
#include <utility>

#include "doppio/runtime/profile/report.h"

namespace doppio {
namespace {

using Json = nlohmann::ordered_json;

// The library would cast any number, whether or not it fits.
template <class T>
T IntegerOf(const Json& json) {
  const bool fits = json.is_number_unsigned()
                        ? std::in_range<T>(json.get<uint64_t>())
                        : json.is_number_integer() && std::in_range<T>(json.get<int64_t>());
  Require(fits, "it has {} where a count belongs",
          json.is_number() ? json.dump() : json.type_name());
  return json.get<T>();
}

template <class T>
std::vector<T> IntegersOf(const Json& list) {
  std::vector<T> integers;
  for (const Json& item : list) integers.push_back(IntegerOf<T>(item));
  return integers;
}

// A field that the first release did not write may be missing.

Timing TimingOf(const Json& json) {
  return {IntegerOf<int64_t>(json.at("runs")),
          json.at("min"),
          json.at("p25"),
          json.at("median"),
          json.at("p75"),
          json.at("p99"),
          json.at("max"),
          json.at("mean"),
          json.value("p90", 0.0)};
}

std::optional<Timing> TimingAt(const Json& json, const char* key) {
  return json.contains(key) ? std::optional(TimingOf(json[key])) : std::nullopt;
}

template <class T>
std::optional<T> ValueAt(const Json& json, const char* key) {
  return json.contains(key) ? std::optional(json[key].get<T>()) : std::nullopt;
}

Device DeviceOf(const Json& json) {
  constexpr std::string_view kCuda = "cuda:";
  const std::string name = json.value("device", "cpu");
  return name.starts_with(kCuda) ? Device{DeviceType::kCuda, std::atoi(name.c_str() + kCuda.size())}
                                 : Device();
}

DType DTypeOf(const std::string& name) {
  if (name == ToString(DType::kUndefined)) return DType::kUndefined;  // An action's blobs may be.
  for (int number = 0; number < 32; ++number) {
    const auto dtype = static_cast<DType>(number);
    if ((kAnyType.kMask >> number & 1) != 0 && ToString(dtype) == name) return dtype;
  }
  Fail("it has the unknown type '{}'", name);
}

std::vector<OperatorProfile::Blob> BlobsOf(const Json& list) {
  std::vector<OperatorProfile::Blob> blobs;
  for (const Json& blob : list) {
    blobs.push_back({blob.at("name"),
                     {DTypeOf(blob.at("dtype")), Shape(IntegersOf<int64_t>(blob.at("shape")))}});
  }
  return blobs;
}

OperatorProfile OperatorOf(const Json& json) {
  OperatorProfile op = {
      json.at("type"),
      json.at("name"),
      json.at("kernel"),
      json.at("is_gradient"),
      BlobsOf(json.at("inputs")),
      BlobsOf(json.at("outputs")),
      json.at("flops"),
      json.at("bytes"),
      TimingOf(json.at("time_ms")),
      DeviceOf(json),
      json.value("fell_back", false),
      TimingAt(json, "copy_ms"),
      json.contains("holds") ? std::optional(IntegersOf<int>(json["holds"])) : std::nullopt,
      json.value("saved_flops", 0.0)};
  if (const std::optional<Json> r = ValueAt<Json>(json, "roofline"))
    op.roofline = {r->at("limit"), r->at("share"), r->at("gain_ms"), r->at("reason")};
  return op;
}

std::vector<OperatorProfile::Blob> InputsOf(const std::vector<OperatorProfile>& operators) {
  std::vector<OperatorProfile::Blob> inputs;
  std::set<std::string_view> seen;
  for (const OperatorProfile& op : operators) {
    for (const OperatorProfile::Blob& blob : op.inputs) {
      if (seen.insert(blob.name).second) inputs.push_back(blob);
    }
    for (const OperatorProfile::Blob& blob : op.outputs) seen.insert(blob.name);
  }
  return inputs;
}

Limits LimitsOf(const Json& json) {
  Limits limits = {DeviceOf(json), json.at("flops_per_second")};
  for (const Json& level : json.at("levels"))
    limits.levels.push_back(
        {level.at("name"), level.at("capacity_bytes"), level.at("bytes_per_second")});
  Require(limits.flops_per_second > 0 && !limits.levels.empty(), "its limits are empty");
  return limits;
}

Profile ProfileOf(const Json& json) {
  Require(json.is_object() && json.contains("format_version"), "it has no format_version");
  const int version = IntegerOf<int>(json["format_version"]);
  Require(version <= internal::kJsonVersion, "its format, {}, is that of a later release", version);
  Profile profile = {.net = json.at("net"),
                     .cpu = json.at("cpu"),
                     .simd = json.at("simd"),
                     .threads = IntegerOf<int>(json.at("threads")),
                     .latency = TimingOf(json.at("latency_ms")),
                     .forward = TimingAt(json, "forward_ms"),
                     .backward = TimingAt(json, "backward_ms"),
                     .gpus = json.value("gpus", std::vector<std::string>()),
                     .build = json.value("build", ""),
                     .samples = json.value("samples_ms", std::vector<double>()),
                     .profiled_latency = TimingAt(json, "profiled_latency_ms"),
                     .load_ms = ValueAt<double>(json, "load_ms"),
                     .first_run_ms = ValueAt<double>(json, "first_run_ms"),
                     .batch = IntegerOf<int64_t>(json.value("batch", Json(1))),
                     .warning = json.value("warning", ""),
                     .contended = json.value("contended", false),
                     .why_no_roofline = json.value("why_no_roofline", "")};
  if (const std::optional<Json> m = ValueAt<Json>(json, "memory_bytes"))
    profile.memory = {IntegerOf<size_t>(m->at("weights")), IntegerOf<size_t>(m->at("activations")),
                      IntegerOf<size_t>(m->at("scratch")),
                      IntegerOf<size_t>(m->at("process_peak"))};
  for (const Json& op : json.at("operators")) profile.operators.push_back(OperatorOf(op));
  profile.inputs = json.contains("inputs") ? BlobsOf(json["inputs"]) : InputsOf(profile.operators);
  for (const Json& limits : json.value("limits", Json::array()))
    profile.limits.push_back(LimitsOf(limits));
  if (const std::optional<Json> s = ValueAt<Json>(json, "schedule"))
    profile.schedule = {IntegerOf<int>(s->at("workers")), IntegersOf<int>(s->at("critical_path")),
                        s->at("critical_path_ms")};
  for (const Json& rank : json.value("ranks", Json::array())) {
    profile.ranks.push_back({rank.at("computation_ms"), rank.at("communication_ms"),
                             rank.at("waiting_ms"), rank.at("hidden_ms"), rank.at("bytes")});
  }
  return profile;
}

}  // namespace

Profile ProfileFromJson(std::string_view json) {
  const auto limit_depth = [](int depth, Json::parse_event_t, const Json&) {
    Require(depth < 16, "it is nested too deeply");
    return true;
  };
  try {
    return ProfileOf(Json::parse(json, limit_depth));
  } catch (const Json::exception& error) {
    const std::string_view reason = error.what();
    Fail("this is not a profile in JSON: {}", reason.substr(reason.find("] ") + 2));
  } catch (const Error& error) {
    Fail("this is not a profile that can be read: {}", error.what());
  }
}

}  // namespace doppio
