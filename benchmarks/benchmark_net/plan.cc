#include "doppio/benchmarks/benchmark_net/plan.h"
#include "doppio/base/text.h"
#include "doppio/benchmarks/benchmark_net/inputs.h"
#include "doppio/benchmarks/benchmark_net/nets.h"
#include "doppio/benchmarks/benchmark_net/outputs.h"
#include "doppio/runtime/cpu/threads.h"
#include "doppio/runtime/net/missing_operators.h"
#include "doppio/runtime/plan/plan.h"
#include "doppio/runtime/profile/contention.h"
#include "doppio/runtime/profile/text_table.h"
#include "doppio/runtime/profile/timing.h"

namespace doppio::benchmark_net {
namespace {

std::string Report(const PlanDef& plan, double ms,
                   const std::map<std::string, internal::NetTime>& times) {
  using internal::TextTable;
  TextTable table({{.title = "net", .align = TextTable::Align::kLeft, .min_width = 20},
                   {"runs"},
                   {"ms"},
                   {"ms each"}});
  for (const NetDef& net : plan.network()) {
    const auto [runs, total] = times.at(net.name());
    table.AddRow({net.name(), std::to_string(runs), fmt::format("{:.3f}", total),
                  runs > 0 ? fmt::format("{:.4f}", total / static_cast<double>(runs)) : "-"});
  }
  return fmt::format("plan '{}' took {:.3f} ms\n\n{}", internal::Printable(plan.name()), ms,
                     table.ToString());
}

}  // namespace

void TimePlan(const Settings& settings) {
  PlanDef plan = ReadPlan(settings.plan);
  Require(plan.execution_step_size() > 0, "{} has no steps", settings.plan);
  NetDef all;
  for (NetDef& net : *plan.mutable_network()) {
    ApplyFlags(settings, net);
    all.mutable_op()->MergeFrom(net.op());
  }
  Workspace workspace;
  Configure(settings, workspace);
  NetDef init = settings.init_net.empty() ? NetDef() : ReadNet(settings.init_net);
  internal::RefuseMissingOperators({&init, &all}, internal::EnvironmentOf(workspace).registry);
  ApplyFlags(settings, init);
  RunInitNet(init, workspace);
  ApplyWeights(settings, all, workspace);
  std::mt19937_64 random(settings.seed);
  for (const Input& input : LoadInputs(settings, random))
    workspace.FeedBlob(input.name, input.tensors[0]);

  const internal::ContentionMonitor monitor;
  const internal::Stopwatch stopwatch;
  const auto times = internal::RunPlan(plan, internal::EnvironmentOf(workspace));
  const double ms = stopwatch.Elapsed();
  if (const auto warning = monitor.Warning(internal::ScopedThreads(settings.threads).count()))
    fmt::print("warning   {}\n", *warning);
  fmt::print("{}", Report(plan, ms, times));
  OutputFiles(settings, OutputsOf(all, settings), workspace).Write(workspace);
}

}  // namespace doppio::benchmark_net
