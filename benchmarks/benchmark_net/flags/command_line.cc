// Hands the command line to gflags, and accepts what Caffe2's own parser did.
#include "doppio/benchmarks/benchmark_net/flags/flag.h"

namespace doppio::benchmark_net {
namespace {

// gflags would refuse a misspelt flag too, but without a suggestion.
bool IsSwitch(const std::string& name) {
  gflags::CommandLineFlagInfo flag;
  if (gflags::GetCommandLineFlagInfo(name.c_str(), &flag)) return flag.type == "bool";
  if (name.starts_with("no") && gflags::GetCommandLineFlagInfo(name.c_str() + 2, &flag))
    return true;

  Fail("unknown flag '{}'{}", name, internal::Suggestion(name, ListedFlags()));
}

// Joins each flag to its value. Caffe2's own parser took `--run_individual true`, where gflags
// would see a switch and a stray word.
std::vector<std::string> JoinedArguments(const std::vector<std::string>& given) {
  std::vector<std::string> arguments = {given[0]};
  for (size_t i = 1; i < given.size(); ++i) {
    std::string& word = arguments.emplace_back(given[i]);
    const size_t start = word.find_first_not_of('-');
    Require(start == 1 || start == 2,
            "'{}' is not a flag; a net is named with --net, and a value with spaces goes in quotes",
            word);
    const size_t equals = word.find('=');
    const bool is_switch = IsSwitch(word.substr(start, equals - start));
    if (equals == std::string::npos && i + 1 < given.size() &&
        (!is_switch || given[i + 1][0] != '-')) {
      word += fmt::format("={}", given[++i]);
    }
  }
  return arguments;
}

// Each use of `flag` adds to those before it, where gflags would keep only the last. An empty one
// clears.
void Accumulate(const std::string& flag, std::vector<std::string>& arguments) {
  std::string all = gflags::GetCommandLineFlagInfoOrDie(flag.c_str()).current_value;
  for (std::string& word : arguments) {
    if (!word.starts_with("--" + flag + "=") && !word.starts_with("-" + flag + "=")) continue;
    const std::string more = word.substr(word.find('=') + 1);
    all = all.empty() || more.empty() ? more : fmt::format("{},{}", all, more);
    word = fmt::format("--{}={}", flag, all);
  }
}

}  // namespace

void ReadCommandLine(const std::vector<std::string>& words) {
  std::vector<std::string> arguments = JoinedArguments(words);
  Accumulate("dim", arguments);
  Accumulate("sweep_dim", arguments);
  std::vector<char*> pointers;
  pointers.reserve(arguments.size());
  for (std::string& argument : arguments) pointers.push_back(argument.data());
  int argc = static_cast<int>(pointers.size());
  char** argv = pointers.data();
  gflags::ParseCommandLineNonHelpFlags(&argc, &argv, /*remove_flags=*/false);
}

}  // namespace doppio::benchmark_net
