// What is timed: the net as written, or with --opt its optimised form.
#pragma once

#include "doppio/benchmarks/benchmark_net/inputs.h"
#include "doppio/workspace/optimizer.h"

namespace doppio::benchmark_net {

class Subject {
 public:
  // `net` has been created in `workspace`, and both must outlive this.
  Subject(const NetDef& net, std::vector<std::string> outputs, const Settings& settings,
          Workspace& workspace);

  const NetDef& def() const { return optimized_ ? optimized_->def() : net_; }

  // Leaves the outputs in the workspace.
  Profile Measure(const std::vector<Input>& inputs);

  // Lines for the report, or nothing.
  std::string Advice() const;
  std::string MemoryReport() const;

 private:
  const NetDef& net_;
  std::vector<std::string> outputs_;
  const Settings& settings_;
  Workspace& workspace_;
  internal::Weights weights_;
  std::optional<internal::OptimizedNet> optimized_;
};

}  // namespace doppio::benchmark_net
