#include <nlohmann/json.hpp>

#include "doppio/runtime/profile/profile.h"

namespace doppio {
namespace {

using Json = nlohmann::ordered_json;

// Raised only when a field changes its meaning or goes; new fields keep it.
constexpr int kFormatVersion = 1;

Json TimingJson(const Timing& timing) {
  return {{"median", timing.median}, {"p25", timing.p25},  {"p75", timing.p75},
          {"p99", timing.p99},       {"min", timing.min},  {"max", timing.max},
          {"mean", timing.mean},     {"runs", timing.runs}};
}

Json BlobsJson(const std::vector<OperatorProfile::Blob>& blobs) {
  Json list = Json::array();
  for (const auto& [name, spec] : blobs) {
    list.push_back({{"name", name},
                    {"dtype", std::string(ToString(spec.dtype))},
                    {"shape", std::vector(spec.shape.begin(), spec.shape.end())}});
  }
  return list;
}

Json OperatorJson(const OperatorProfile& op) {
  Json json = {{"type", op.type},
               {"name", op.name},
               {"kernel", op.kernel},
               {"device", ToString(op.device)},
               {"fell_back", op.fell_back},
               {"is_gradient", op.is_gradient},
               {"median_ms", op.time.median},
               {"time_ms", TimingJson(op.time)},
               {"flops", op.flops},
               {"bytes", op.bytes},
               {"inputs", BlobsJson(op.inputs)},
               {"outputs", BlobsJson(op.outputs)}};
  if (op.copy_time) json["copy_ms"] = TimingJson(*op.copy_time);
  if (op.holds) json["holds"] = *op.holds;
  return json;
}

}  // namespace

std::string ToJson(const Profile& profile) {
  Json json = {{"format_version", kFormatVersion},
               {"doppio_version", DOPPIO_VERSION},
               {"net", profile.net},
               {"cpu", profile.cpu},
               {"simd", profile.simd},
               {"gpus", profile.gpus},
               {"threads", profile.threads},
               {"latency_ms", TimingJson(profile.latency)}};
  if (profile.forward) json["forward_ms"] = TimingJson(*profile.forward);
  if (profile.backward) json["backward_ms"] = TimingJson(*profile.backward);
  json["operators"] = Json::array();
  for (const OperatorProfile& op : profile.operators) json["operators"].push_back(OperatorJson(op));
  // Names are any bytes, but JSON is UTF-8.
  return json.dump(2, ' ', false, Json::error_handler_t::replace) + "\n";
}

}  // namespace doppio
