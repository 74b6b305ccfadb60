#include "doppio/benchmarks/benchmark_net/flags/flag.h"

#include <algorithm>
#include <charconv>

namespace doppio::benchmark_net {
namespace {

std::vector<std::string_view>& FlagList() {
  static std::vector<std::string_view> names;
  return names;
}

}  // namespace

bool ListFlag(std::string_view name) {
  FlagList().push_back(name);
  return true;
}

const std::vector<std::string_view>& ListedFlags() { return FlagList(); }

bool IsGiven(const char* flag) { return !gflags::GetCommandLineFlagInfoOrDie(flag).is_default; }

void RefuseWithPlan(const Settings& settings, std::initializer_list<const char*> flags) {
  for (const char* flag : flags) {
    Require(settings.plan.empty() || !IsGiven(flag),
            "--{} is for a net, and does not go with --plan", flag);
  }
}

void RefuseWithDataParallel(const Settings& settings, std::initializer_list<const char*> flags) {
  for (const char* flag : flags)
    Require(!settings.data_parallel || !IsGiven(flag), "--{} does not go with --data_parallel",
            flag);
}

void RequireOneOf(std::string_view flag, const std::string& value,
                  const std::vector<std::string>& choices) {
  Require(std::find(choices.begin(), choices.end(), value) != choices.end(),
          "--{} is '{}', but must be one of {}", flag, value, internal::Join(choices, ", "));
}

std::optional<int64_t> Count(const char* flag, int64_t value, int64_t least) {
  if (!IsGiven(flag)) return std::nullopt;
  Require(value >= least, "--{} is {}, but must be at least {}", flag, value, least);
  return value;
}

double Seconds(std::string_view flag, double value) {
  constexpr double kDay = 24 * 60 * 60;
  Require(value >= 0 && value <= kDay, "--{} is {}, but must be 0 to {} seconds", flag, value,
          kDay);
  return value;
}

std::vector<int64_t> Sizes(std::string_view flag, const std::string& list) {
  std::vector<int64_t> sizes;
  for (const std::string& item : SplitList(list, ',')) {
    const char* end = item.data() + item.size();
    Require(std::from_chars(item.data(), end, sizes.emplace_back()).ptr == end &&
                sizes.back() >= 1 && sizes.back() <= INT32_MAX,
            "--{} has '{}' where a count belongs; write it as in 1,2,4", flag, item);
  }
  return sizes;
}

}  // namespace doppio::benchmark_net
