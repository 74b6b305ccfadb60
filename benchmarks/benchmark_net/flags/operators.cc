// Which operators there are.
#include "doppio/benchmarks/benchmark_net/flags/flag.h"

FLAG(bool, list_ops, false, "List the operators and their devices.");
FLAG(string, describe, "", "Describe this operator.");
FLAG(string, load_ops, "", "Shared libraries with operators of your own, between commas.");

namespace doppio::benchmark_net {

void ReadOperatorFlags(Settings& settings) {
  settings.list_ops = FLAGS_list_ops;
  if (IsGiven("describe")) settings.describe = FLAGS_describe;
  settings.operator_libraries = SplitList(FLAGS_load_ops, ',');
}

}  // namespace doppio::benchmark_net
