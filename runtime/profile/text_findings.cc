#include <cmath>

#include "doppio/base/text.h"
#include "doppio/runtime/profile/report.h"
#include "doppio/runtime/profile/step_names.h"
#include "doppio/runtime/profile/sweep.h"
#include "doppio/runtime/profile/text_table.h"

namespace doppio::internal {
namespace {

constexpr auto kLeft = TextTable::Align::kLeft;

std::string Percent(double ratio) { return fmt::format("{:+.1f}%", 100 * (ratio - 1)); }

std::vector<std::string> ChangeRow(const std::string& type, const std::string& name,
                                   const Change& change) {
  const auto time = [](double ms) { return ms > 0 ? MillisecondsText(ms) : "-"; };
  std::vector<std::string> row = {type, name, time(change.before_ms), time(change.after_ms)};
  if (change.ratio == 0) {
    row.insert(row.end(), {"", "", change.before_ms > 0 ? "gone" : "new"});
  } else if (!std::isfinite(change.high)) {
    row.insert(row.end(), {Percent(change.ratio), "", "too few runs"});
  } else {
    row.insert(row.end(),
               {Percent(change.ratio), Percent(change.low) + " to " + Percent(change.high),
                change.low > 1    ? "slower"
                : change.high < 1 ? "faster"
                                  : "within noise"});
  }
  return row;
}

std::string ComparisonNotes(const Comparison& comparison, int threads) {
  std::string notes = comparison.doubt.empty() ? "" : Printable(comparison.doubt) + ".\n";
  if (!comparison.drift) return notes;
  notes += fmt::format("By the calibrations, {} is due to the machine. The changes leave it out.\n",
                       Percent(*comparison.drift));
  if (comparison.one_thread && threads > 1)
    notes +=
        "The whole net's change is that of its work on one thread, and may miss a loss of "
        "scaling.\n";
  return notes;
}

std::string ComparisonText(const Comparison& comparison, int threads) {
  constexpr size_t kShown = 10;
  std::vector<Comparison::Operator> operators = comparison.operators;
  std::ranges::stable_sort(operators, std::greater(), [](const Comparison::Operator& op) {
    return std::abs(op.change.after_ms - op.change.before_ms);
  });
  operators.resize(std::min(operators.size(), kShown));

  TextTable table({{"type", kLeft, 32, 9, ShortenedType},
                   {"name", kLeft, 32, 8},
                   {"other, ms"},
                   {"this, ms"},
                   {"change"},
                   {"95% interval"},
                   {"", kLeft}});
  table.AddRow(ChangeRow("whole net", "", comparison.latency));
  for (const auto& [type, name, change] : operators) table.AddRow(ChangeRow(type, name, change));
  return fmt::format("\nAgainst {}, {}, with the operators that changed most:\n{}{}",
                     Shortened(Printable(comparison.against), 32),
                     comparison.interleaved ? "in turns" : "timed earlier", table.ToString(),
                     ComparisonNotes(comparison, threads));
}

std::string AccuracyText(const Accuracy& accuracy) {
  TextTable table({{"output", kLeft, 50}, {"largest error"}, {"relative L2 error"}});
  for (const auto& [name, largest, relative] : accuracy.outputs)
    table.AddRow({name, fmt::format("{:.2g}", largest), fmt::format("{:.2g}", relative)});
  const auto& op = accuracy.first_non_finite;
  return "\nAgainst the net as written, on the CPU and with direct convolutions:\n" +
         table.ToString() +
         (accuracy.random ? "The net may draw random numbers, which differ between the two runs.\n"
                          : "") +
         (op ? fmt::format("The first NaN or infinity comes from #{}, {} {}.\n", op->position,
                           ShortenedType(op->type, 24), Shortened(Printable(op->name), 24))
             : "No operator makes a NaN or an infinity.\n");
}

std::string RanksText(const std::vector<RankTime>& ranks) {
  TextTable table({{"rank"}, {"computation"}, {"communication"}, {"waiting"}, {"hidden"}, {"MiB"}});
  int number = 0;
  for (const RankTime& rank : ranks) {
    table.AddRow({std::to_string(number++), MillisecondsText(rank.computation_ms),
                  MillisecondsText(rank.communication_ms), MillisecondsText(rank.waiting_ms),
                  MillisecondsText(rank.hidden_ms), fmt::format("{:.2f}", rank.bytes / (1 << 20))});
  }
  return "\nThe mean run of each rank, in ms; `hidden` is communication beside the computation:\n" +
         table.ToString();
}

}  // namespace

std::string FindingsText(const Profile& profile) {
  return (profile.ranks.empty() ? "" : RanksText(profile.ranks)) + SweepText(profile) +
         (profile.accuracy ? AccuracyText(*profile.accuracy) : "") +
         (profile.comparison ? ComparisonText(*profile.comparison, profile.threads) : "");
}

}  // namespace doppio::internal
