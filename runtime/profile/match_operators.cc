#include "doppio/runtime/profile/match_operators.h"

#include <deque>
#include <map>

#include "doppio/base/text.h"
#include "doppio/runtime/profile/timing.h"

namespace doppio::internal {
namespace {

using OperatorProfiles = std::vector<OperatorProfile>;

// Whether `written` has the step's operators at the positions that the step names.
bool HasPartsOf(const OperatorProfiles& written, const OperatorProfile& step) {
  if (!step.holds || step.holds->size() < 2) return false;
  std::vector<std::string> types;
  for (const int position : *step.holds) {
    if (position < 0 || position >= std::ssize(written) || written[position].holds) return false;
    types.push_back(written[position].type);
  }
  return written[step.holds->front()].name == step.name && Join(types, "+") == step.type;
}

// A stored profile has no samples, so its quartiles are added, as if the parts varied together.
void AddTimeOf(const OperatorProfile& part, OperatorProfile& sum) {
  if (!sum.samples.empty() && sum.samples.size() == part.samples.size()) {
    std::ranges::transform(sum.samples, part.samples, sum.samples.begin(), std::plus());
    sum.time = Summarize(sum.samples);
    return;
  }
  for (double Timing::*quartile : {&Timing::p25, &Timing::median, &Timing::p75})
    sum.time.*quartile += part.time.*quartile;
}

// The operators of `written`, with those that one of `steps` holds added up into one.
OperatorProfiles GroupedLike(const OperatorProfiles& written, const OperatorProfiles& steps) {
  OperatorProfiles grouped;
  std::vector<bool> taken(written.size());
  for (const OperatorProfile& step : steps) {
    if (!HasPartsOf(written, step)) continue;
    const std::vector<int>& parts = *step.holds;
    if (std::ranges::all_of(parts, [&](int position) { return taken[position]; })) continue;
    OperatorProfile& sum = grouped.emplace_back(OperatorProfile{step.type, step.name});
    sum.time.runs = written[parts[0]].time.runs;
    sum.samples.resize(written[parts[0]].samples.size());
    // An operator that several steps hold counts in the first.
    for (const int position : parts) {
      if (!taken[position]) AddTimeOf(written[position], sum);
      taken[position] = true;
    }
  }
  for (size_t i = 0; i < written.size(); ++i) {
    if (!taken[i]) grouped.push_back(written[i]);
  }
  return grouped;
}

}  // namespace

std::vector<Comparison::Operator> MatchOperators(const Profile& profile, const Profile& other,
                                                 const ChangeOf& change_of) {
  const OperatorProfiles after = GroupedLike(profile.operators, other.operators);
  const OperatorProfiles before = GroupedLike(other.operators, profile.operators);
  std::map<std::pair<std::string, std::string>, std::deque<size_t>> unmatched;
  for (size_t i = 0; i < before.size(); ++i)
    unmatched[{before[i].name, before[i].type}].push_back(i);

  std::vector<Comparison::Operator> rows;
  std::vector<bool> taken(before.size());
  for (const OperatorProfile& op : after) {
    Change& change =
        rows.emplace_back(Comparison::Operator{op.type, op.name, {0, op.time.median}}).change;
    std::deque<size_t>& candidates = unmatched[{op.name, op.type}];
    if (candidates.empty()) continue;
    change = change_of(op, before[candidates.front()]);
    taken[candidates.front()] = true;
    candidates.pop_front();
  }
  for (size_t i = 0; i < taken.size(); ++i) {
    if (!taken[i]) rows.push_back({before[i].type, before[i].name, {before[i].time.median, 0}});
  }
  return rows;
}

}  // namespace doppio::internal
