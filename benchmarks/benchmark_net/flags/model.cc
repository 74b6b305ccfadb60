// Where the net and its weights come from.
#include "doppio/benchmarks/benchmark_net/flags/flag.h"

FLAG(string, net, "", "The net to time: an ONNX model, or Caffe2's text or binary.");
FLAG(string, init_net, "",
     "A net to run once beforehand, which makes the weights. With neither this nor --weights, they "
     "are random.");
FLAG(string, weights, "", "A file of weights: a minidb, or safetensors, dense or sparse-bitmask.");
FLAG(bool, allow_incomplete, false,
     "Let weights that this file lacks keep the init net's values, and make up those that have "
     "none.");
FLAG(string, plan, "", "Or a plan to run once, with the time of each of its nets.");
FLAG(string, allow_writes, "",
     "Files or folders outside the current one that the nets may write, between commas.");

namespace doppio::benchmark_net {

void ReadModelFlags(Settings& settings) {
  settings.net = FLAGS_net;
  settings.init_net = FLAGS_init_net;
  settings.weights = FLAGS_weights;
  settings.allow_incomplete = FLAGS_allow_incomplete;
  settings.plan = FLAGS_plan;
  settings.writable_places = SplitList(FLAGS_allow_writes, ',');
  RefuseWithPlan(settings, {"net"});
}

}  // namespace doppio::benchmark_net
