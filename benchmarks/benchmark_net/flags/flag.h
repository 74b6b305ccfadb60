// What the groups of flags share. Each group of --help is one file of this folder, which defines
// its flags, checks them and copies them into Settings. groups.cc lists the groups.
#pragma once

#include <gflags/gflags.h>

#include <string_view>

#include "doppio/base/error.h"
#include "doppio/base/text.h"
#include "doppio/benchmarks/benchmark_net/flags.h"

// Defines FLAGS_name, as gflags does. --help lists a group's flags in the order of their
// definitions.
#define FLAG(type, name, value, help) \
  DEFINE_##type(name, value, help);   \
  [[maybe_unused]] static const bool kListed_##name = doppio::benchmark_net::ListFlag(#name)

namespace doppio::benchmark_net {

using internal::SplitList;

bool ListFlag(std::string_view name);
const std::vector<std::string_view>& ListedFlags();

// A group may use what the groups before it have read.
void ReadModelFlags(Settings& settings);
void ReadInputFlags(Settings& settings);
void ReadRunningFlags(Settings& settings);
void ReadTimingFlags(Settings& settings);
void ReadServingFlags(Settings& settings);
void ReadComparingFlags(Settings& settings);
void ReadResultFlags(Settings& settings);
void ReadOperatorFlags(Settings& settings);
void ReadCaffe2Flags(Settings& settings);
// Reads the flags that set two nets against each other, after all groups.
void ReadBaselineFlags(Settings& settings);

// Sets the flags that `words` name. The first word is the program.
void ReadCommandLine(const std::vector<std::string>& words);
// Of the flags as they are now.
Settings CurrentSettings();

bool IsGiven(const char* flag);
void RefuseWithPlan(const Settings& settings, std::initializer_list<const char*> flags);
void RefuseWithDataParallel(const Settings& settings, std::initializer_list<const char*> flags);

// These check a flag's value, and name the flag if it is wrong.
void RequireOneOf(std::string_view flag, const std::string& value,
                  const std::vector<std::string>& choices);
// Nothing if the flag is not given.
std::optional<int64_t> Count(const char* flag, int64_t value, int64_t least);
double Seconds(std::string_view flag, double value);
// A list such as 1,2,4.
std::vector<int64_t> Sizes(std::string_view flag, const std::string& list);

}  // namespace doppio::benchmark_net
