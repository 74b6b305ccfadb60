#include "doppio/runtime/profile/advice.h"

#include <map>

#include "doppio/base/text.h"
#include "doppio/runtime/profile/report.h"
#include "doppio/runtime/profile/step_names.h"
#include "doppio/runtime/profile/text_table.h"

namespace doppio::internal {
namespace {

// The operators of one type. A net repeats its blocks, so mending one of them mends them all.
struct TypeTotal {
  void Add(const OperatorProfile& op, int position) {
    ++count;
    calls += static_cast<double>(op.calls);
    ms += op.time.median;
    if (positions.empty() || positions.back() != position) positions.push_back(position);
    if (!op.roofline) return;
    gain_ms += op.roofline->gain_ms;
    if (op.roofline->limit == "FLOP") arithmetic_ms += op.time.median;
  }

  int count = 0;
  double calls = 0;
  double ms = 0;
  double gain_ms = 0;
  // The time of those whose limit is arithmetic.
  double arithmetic_ms = 0;
  std::vector<int> positions;
};

// An operator that holds nets gives way to theirs. The slowest type comes first.
std::vector<std::pair<std::string, TypeTotal>> TotalsByType(const Profile& profile) {
  std::map<std::string, TypeTotal> by_type;
  for (int position = 0; const OperatorProfile& op : profile.operators) {
    if (op.nested.empty()) by_type[op.type].Add(op, position);
    for (const OperatorProfile& inner : op.nested) by_type[inner.type].Add(inner, position);
    ++position;
  }
  std::vector<std::pair<std::string, TypeTotal>> totals(by_type.begin(), by_type.end());
  std::ranges::stable_sort(totals, {}, [](const auto& total) { return -total.second.ms; });
  return totals;
}

// "the 53 Conv operators. They take 48.9 ms"
std::string OperatorsAndTime(const std::string& type, const TypeTotal& total) {
  const std::string name = ShortenedType(type, kShortTypeWidth);
  const std::string ms = MillisecondsText(total.ms);
  return total.count == 1
             ? fmt::format("the {} operator. It takes {} ms", name, ms)
             : fmt::format("the {} {} operators. They take {} ms", total.count, name, ms);
}

const char* RemedyFor(const TypeTotal& total) {
  constexpr double kShortCallMs = 0.002;
  // The share of the time that could be won.
  constexpr double kNearLimit = 0.2;
  constexpr double kFarFromLimit = 0.9;
  if (total.ms < kShortCallMs * total.calls) return "Calls this short gain from a larger batch.";
  if (total.gain_ms > kFarFromLimit * total.ms)
    return "So wide a gap may be work that the limit hardly counts, such as exponentials.";
  if (total.arithmetic_ms < total.ms / 2)
    return "The limit is memory traffic, which fusing or a narrower type cuts.";
  return total.gain_ms < kNearLimit * total.ms
             ? "To win more takes less arithmetic, as in a quantised or pruned model."
             : "The limit is arithmetic, so look at the kernel and the shapes.";
}

Advice AdviceForType(const std::string& type, const TypeTotal& total) {
  return {fmt::format("Speed up {}, at {:.0f}% of the hardware's limit. {}",
                      OperatorsAndTime(type, total), 100 * (1 - total.gain_ms / total.ms),
                      RemedyFor(total)),
          total.gain_ms, total.positions};
}

Advice AdviceForCopies(const Profile& profile) {
  Advice advice = {"Keep the data on one device. Inputs are copied between devices at every run."};
  double ms = 0;
  for (int position = 0; const OperatorProfile& op : profile.operators) {
    if (op.copy_time) {
      ms += op.copy_time->median;
      advice.operators.push_back(position);
    }
    ++position;
  }
  advice.gain_ms = ms;
  if (std::ranges::any_of(profile.operators, &OperatorProfile::fell_back))
    advice.text += " Some operators have no GPU kernel, and run on the CPU.";
  return advice;
}

// The time between the operators is also where noise ends up, so it has to be large and steady.
Advice AdviceForOverhead(const Profile& profile) {
  constexpr double kLeastShare = 0.1;
  const double ms = profile.latency.median - OperatorsMs(profile);
  const bool counts = profile.operators.size() > 1 && profile.warning.empty() &&
                      !profile.schedule && ms > kLeastShare * profile.latency.median;
  return {"Use fewer and larger operators. Much of a run passes between them.", counts ? ms : 0};
}

// Breaks `text` at spaces, and indents the lines after the first.
std::string WrappedLines(const std::string& text, size_t indent) {
  std::string lines;
  size_t column = indent;
  for (const std::string& word : SplitList(text, ' ')) {
    if (!lines.empty()) {
      const bool fits = column + 1 + word.size() <= kLineWidth;
      lines += fits ? " " : "\n" + std::string(indent, ' ');
      column = fits ? column + 1 : indent;
    }
    lines += word;
    column += word.size();
  }
  return lines + "\n";
}

}  // namespace

std::vector<Advice> TopAdvice(const Profile& profile) {
  constexpr size_t kShown = 3;
  const auto totals = TotalsByType(profile);
  std::vector<Advice> advice = {AdviceForCopies(profile), AdviceForOverhead(profile)};
  for (const auto& [type, total] : totals) advice.push_back(AdviceForType(type, total));
  std::erase_if(advice, [](const Advice& item) { return !(item.gain_ms > 0.0); });
  std::ranges::stable_sort(advice, std::greater(), &Advice::gain_ms);

  // Without limits, the profile knows only where the time goes.
  for (size_t i = 0; profile.limits.empty() && i < std::min(kShown, totals.size()); ++i) {
    const auto& [type, total] = totals[i];
    advice.push_back(
        {fmt::format("Look at {}, {:.0f}% of all operators' time.", OperatorsAndTime(type, total),
                     100 * total.ms / OperatorsMs(profile)),
         std::nullopt, total.positions});
  }

  // These change all the other figures.
  std::vector<Advice> first;
  if (profile.contended)
    first.push_back({"Measure again with the cores free. Other work distorted these times."});
  for (const std::string& hint : profile.hints) first.push_back({hint});
  advice.insert(advice.begin(), first.begin(), first.end());
  advice.resize(std::min(advice.size(), kShown));
  return advice;
}

std::string AdviceSection(const Profile& profile) {
  std::string text;
  for (int number = 1; const Advice& advice : TopAdvice(profile)) {
    const std::string gain =
        advice.gain_ms ? fmt::format(" Up to {} ms to win.", MillisecondsText(*advice.gain_ms))
                       : "";
    text += fmt::format("{}. {}", number++, WrappedLines(Printable(advice.text) + gain, 3));
  }
  return text.empty() ? "" : "\nWhat to do first:\n" + text;
}

}  // namespace doppio::internal
