#include <nlohmann/json.hpp>

#include "doppio/runtime/profile/report.h"

namespace doppio {
namespace {

using Json = nlohmann::ordered_json;

Json TimingJson(const Timing& timing) {
  return {{"median", timing.median}, {"p25", timing.p25},   {"p75", timing.p75},
          {"p99", timing.p99},       {"min", timing.min},   {"max", timing.max},
          {"mean", timing.mean},     {"runs", timing.runs}, {"p90", timing.p90}};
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
  if (op.saved_flops != 0) json["saved_flops"] = op.saved_flops;
  if (const std::optional<Roofline>& r = op.roofline) {
    json["roofline"] = {
        {"limit", r->limit}, {"share", r->share}, {"gain_ms", r->gain_ms}, {"reason", r->reason}};
  }
  return json;
}

Json LimitsJson(const Limits& limits) {
  Json json = {{"device", ToString(limits.device)}, {"flops_per_second", limits.flops_per_second}};
  for (const Limits::Level& level : limits.levels) {
    json["levels"].push_back({{"name", level.name},
                              {"capacity_bytes", level.capacity_bytes},
                              {"bytes_per_second", level.bytes_per_second}});
  }
  return json;
}

Json ChangeJson(const Change& change, Json json = Json::object()) {
  json.update({{"before_ms", change.before_ms}, {"after_ms", change.after_ms}});
  if (change.ratio > 0)
    json.update({{"ratio", change.ratio}, {"low", change.low}, {"high", change.high}});
  return json;
}

Json ComparisonJson(const Comparison& comparison) {
  Json operators = Json::array();
  for (const auto& [type, name, change] : comparison.operators)
    operators.push_back(ChangeJson(change, {{"type", type}, {"name", name}}));
  return {{"against", comparison.against},
          {"interleaved", comparison.interleaved},
          {"latency", ChangeJson(comparison.latency)},
          {"operators", operators}};
}

Json AccuracyJson(const Accuracy& accuracy) {
  Json json = {
      {"outputs", Json::array()}, {"random", accuracy.random}, {"first_non_finite", nullptr}};
  for (const auto& [name, max_error, relative] : accuracy.outputs) {
    json["outputs"].push_back(
        {{"name", name}, {"max_error", max_error}, {"relative_l2_error", relative}});
  }
  if (const auto& op = accuracy.first_non_finite)
    json["first_non_finite"] = {{"position", op->position}, {"type", op->type}, {"name", op->name}};
  return json;
}

// Evenly spaced ones, if there are many.
Json SamplesJson(const std::vector<double>& samples) {
  const size_t count = std::min<size_t>(samples.size(), 1000);
  Json list = Json::array();
  for (size_t i = 0; i < count; ++i) list.push_back(samples[i * samples.size() / count]);
  return list;
}

void AddWholePicture(const Profile& profile, Json& json) {
  if (profile.profiled_latency) json["profiled_latency_ms"] = TimingJson(*profile.profiled_latency);
  if (!profile.operators.empty())
    json["overhead_ms"] = profile.latency.median - internal::OperatorsMs(profile);
  if (profile.load_ms) json["load_ms"] = *profile.load_ms;
  if (profile.first_run_ms) json["first_run_ms"] = *profile.first_run_ms;
  const Footprint& memory = profile.memory;
  json.update(
      {{"batch", profile.batch},
       {"items_per_second", internal::ItemsPerSecond(profile.batch, profile.latency.median)},
       {"memory_bytes",
        {{"weights", memory.weights},
         {"activations", memory.activations},
         {"scratch", memory.scratch},
         {"process_peak", memory.process_peak}}},
       {"inputs", BlobsJson(profile.inputs)},
       {"why_no_roofline", profile.why_no_roofline},
       {"limits", Json::array()}});
  for (const Limits& limits : profile.limits) json["limits"].push_back(LimitsJson(limits));
  if (profile.comparison) json["comparison"] = ComparisonJson(*profile.comparison);
  if (profile.accuracy) json["accuracy"] = AccuracyJson(*profile.accuracy);
  for (const auto& [threads, batch, ms, contended] : profile.sweep) {
    json["sweep"].push_back(
        {{"threads", threads}, {"batch", batch}, {"median_ms", ms}, {"contended", contended}});
  }
  if (const std::optional<Schedule>& s = profile.schedule) {
    json["schedule"] = {{"workers", s->workers},
                        {"critical_path", s->critical_path},
                        {"critical_path_ms", s->critical_path_ms}};
  }
  for (const RankTime& rank : profile.ranks) {
    json["ranks"].push_back({{"computation_ms", rank.computation_ms},
                             {"communication_ms", rank.communication_ms},
                             {"waiting_ms", rank.waiting_ms},
                             {"hidden_ms", rank.hidden_ms},
                             {"bytes", rank.bytes}});
  }
}

}  // namespace

std::string ToJson(const Profile& profile) {
  Json json = {{"format_version", internal::kJsonVersion},
               {"warning", profile.warning},
               {"contended", profile.contended},
               {"doppio_version", DOPPIO_VERSION},
               {"build", profile.build},
               {"net", profile.net},
               {"cpu", profile.cpu},
               {"simd", profile.simd},
               {"gpus", profile.gpus},
               {"threads", profile.threads},
               {"latency_ms", TimingJson(profile.latency)}};
  if (profile.forward) json["forward_ms"] = TimingJson(*profile.forward);
  if (profile.backward) json["backward_ms"] = TimingJson(*profile.backward);
  AddWholePicture(profile, json);
  json["operators"] = Json::array();
  for (const OperatorProfile& op : profile.operators) json["operators"].push_back(OperatorJson(op));
  json["samples_ms"] = SamplesJson(profile.samples);
  // Names are any bytes, but JSON is UTF-8.
  return json.dump(2, ' ', false, Json::error_handler_t::replace) + "\n";
}

}  // namespace doppio
