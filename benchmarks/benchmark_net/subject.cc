#include "doppio/benchmarks/benchmark_net/subject.h"

#include "doppio/base/lists.h"
#include "doppio/benchmarks/benchmark_net/between_runs.h"
#include "doppio/runtime/net/dataflow.h"
#include "doppio/runtime/net/placement.h"

namespace doppio::benchmark_net {

using internal::Contains;
using internal::EnvironmentOf;

Subject::Subject(const NetDef& net, std::vector<std::string> outputs, const Settings& settings,
                 Workspace& workspace)
    : net_(net),
      outputs_(std::move(outputs)),
      settings_(settings),
      workspace_(workspace),
      weights_(*EnvironmentOf(workspace).blobs) {
  if (!settings.optimize) return;
  if (Contains(settings.outputs, "*")) {
    weights_.Keep();
    for (const OperatorDef& op : net.op())
      outputs_.insert(outputs_.end(), op.output().begin(), op.output().end());
  }
  optimized_.emplace(net, settings.inputs, outputs_, EnvironmentOf(workspace), weights_,
                     internal::StandardOptimizer());
}

Profile Subject::Measure(const std::vector<Input>& inputs) {
  BetweenRuns between(settings_, inputs, workspace_);
  const BenchmarkOptions options = {.warmup = settings_.warmup,
                                    .iterations = settings_.iterations,
                                    .per_operator = settings_.per_operator,
                                    .before_run = [&](BenchmarkOptions::Phase phase, int64_t run) {
                                      between.BeforeRun(phase, run);
                                    }};
  if (!optimized_) return workspace_.BenchmarkNet(net_.name(), options);

  Profile profile = optimized_->Benchmark(options);
  // All are copied first, since one may be an input that another is named after.
  std::vector<Tensor> results(outputs_.size());
  for (size_t i = 0; i < results.size(); ++i) results[i] = optimized_->Output(i);
  for (size_t i = 0; i < results.size(); ++i)
    workspace_.FeedBlob(outputs_[i], std::move(results[i]));
  return profile;
}

std::string Subject::Advice() const {
  const auto any_op = [&](const auto& test) {
    return std::any_of(net_.op().begin(), net_.op().end(), test);
  };
  const bool has_layers = net_.op_size() > 1 && any_op([&](const OperatorDef& op) {
                            return (op.type() == "Conv" || op.type() == "FC") &&
                                   !internal::DeviceOf(op, net_).is_cuda();
                          });
  const std::vector<std::string> overwritten = internal::OverwrittenInputs(net_);
  const bool trains =
      any_op([](const OperatorDef& op) { return op.type().ends_with("Gradient"); }) ||
      std::any_of(overwritten.begin(), overwritten.end(),
                  [&](const std::string& name) { return !Contains(settings_.inputs, name); });
  if (optimized_ || !has_layers || trains) return "";
  return fmt::format(
      "This is the net as written. --opt=1{} times it as a Predictor runs it, which is faster.\n",
      settings_.inputs.empty() ? ", with --input," : "");
}

std::string Subject::MemoryReport() const {
  if (!optimized_) return "";
  return fmt::format("Activations: {:.1f} MiB.\n",
                     static_cast<double>(optimized_->activation_bytes()) / (1 << 20));
}

}  // namespace doppio::benchmark_net
