// The text report's section for a PrecisionComparison.
#include "doppio/base/text.h"
#include "doppio/runtime/profile/report.h"
#include "doppio/runtime/profile/step_names.h"
#include "doppio/runtime/profile/text_table.h"

namespace doppio::internal {
namespace {

std::string ErrorText(std::optional<double> error) {
  return error ? fmt::format("{:.1e}", *error) : "-";
}

std::string LayersTable(const PrecisionComparison& comparison, const std::string& precision,
                        size_t count) {
  constexpr auto kAtLeft = TextTable::Align::kLeft;
  TextTable table({{"", kAtLeft},
                   {"type", kAtLeft, 24, 12, ShortenedType},
                   {"name", kAtLeft, 60, 16},
                   {"float32"},
                   {precision},
                   {"ms won"},
                   {"error"}});
  const auto add_row = [&](std::vector<std::string> row, const Change& time, std::string error) {
    for (const double ms : {time.before_ms, time.after_ms, MsWon(time)})
      row.push_back(fmt::format("{:.4f}", ms));
    row.push_back(std::move(error));
    table.AddRow(std::move(row));
  };
  const std::span layers = comparison.layers;
  count = count == 0 ? layers.size() : std::min(count, layers.size());
  for (const auto& [type, name, time, error, keep] : layers.first(count))
    add_row({keep ? "keep" : "", type, name}, time, ErrorText(error));
  Change others;
  for (const PrecisionComparison::Layer& layer : layers.subspan(count)) {
    others.before_ms += layer.time.before_ms;
    others.after_ms += layer.time.after_ms;
  }
  if (count < layers.size())
    add_row({"", fmt::format("{} more", layers.size() - count), ""}, others, "");
  add_row({"", "other steps", ""}, comparison.rest, "");
  return table.ToString();
}

std::string OutcomeLine(const std::string& title, const PrecisionComparison::Outcome& outcome) {
  const Change& time = outcome.time;
  return fmt::format(
      "{}: {} ms against {}, {:+.1f}%{}, with an error of {}.\n", title,
      MillisecondsText(time.after_ms), MillisecondsText(time.before_ms), 100 * (time.ratio - 1),
      time.low <= 1 && time.high >= 1 ? " (within noise)" : "", ErrorText(outcome.error));
}

std::string AdviceText(const PrecisionComparison& comparison) {
  const auto kept = std::ranges::count(comparison.layers, true, &PrecisionComparison::Layer::keep);
  if (kept == 0) return "No layer needs to be kept in float32.\n";
  if (!comparison.mixed)
    return "To keep a layer in float32, quantise the model again without its nodes.\n";
  return OutcomeLine(fmt::format("With {} of {} kept", kept, comparison.layers.size()),
                     *comparison.mixed) +
         fmt::format("--keep_float32 '{}'\n", Printable(Join(comparison.keep_float32, ",")));
}

}  // namespace

std::string PrecisionText(const Profile& profile, size_t layers) {
  if (!profile.precision_comparison) return "";
  const PrecisionComparison& comparison = *profile.precision_comparison;
  return fmt::format(
      "\nEach layer's time in ms, and the relative L2 error of the worst output with only it "
      "lowered.\nThose with the most error for the time won come first:\n{}\n{}{}{}",
      LayersTable(comparison, profile.precision, layers),
      comparison.random_inputs
          ? "The inputs are random, and real ones may give other errors; --input_file gives them.\n"
          : "",
      OutcomeLine("All in " + profile.precision, comparison.lowered), AdviceText(comparison));
}

}  // namespace doppio::internal
