#include "doppio/runtime/profile/nested_profile.h"

#include "doppio/runtime/profile/describe.h"
#include "doppio/runtime/profile/timing.h"

namespace doppio::internal {

NestedProfile::NestedProfile(Net& net)
    : net_(net), holds_nets_(std::ranges::any_of(net.steps(), [](const Step& step) {
        return step.op().is_workspace_op();
      })) {}

void NestedProfile::RunTimed(std::span<StepTime> times) {
  const ScopedStepListener listening(holds_nets_ ? this : nullptr);
  net_.RunTimed(times);
  ++run_;
}

void NestedProfile::BeforeStep(Net& net, size_t step) {
  if (&net == &net_) {
    holder_ = step;
    running_.clear();
  } else if (holder_) {
    running_.emplace_back();
  }
}

void NestedProfile::AfterStep(Net& net, size_t step) {
  if (&net == &net_ || !holder_) return holder_.reset();
  const double ms = running_.back().stopwatch.Elapsed();
  const double own_ms = ms - running_.back().deeper_ms;
  running_.pop_back();
  if (!running_.empty()) running_.back().deeper_ms += ms;
  // On a GPU the work has only been queued.
  if (!net.steps()[step].prepared().device.is_cuda()) Record(net, step, own_ms);
}

void NestedProfile::Record(Net& net, size_t index, double ms) {
  constexpr size_t kMaxRows = 10000;  // An operator may create its nets anew at each run.
  constexpr double kLeastMs = 1e-6;
  const Step& step = net.steps()[index];
  const std::tuple key = {*holder_, &step, &step.op().entry()};
  auto position = positions_.find(key);
  if (position == positions_.end()) {
    if (rows_.size() == kMaxRows) return;
    position = positions_.emplace(key, rows_.size()).first;
    rows_.push_back({*holder_, DescribeStep(net, index, {}), run_});
    rows_.back().op.is_gradient |= net_.IsGradient(*holder_);
  } else if (Row& row = rows_[position->second]; row.first_run == run_) {
    const Cost cost = step.LastCost();
    ++row.op.calls;
    row.op.flops += cost.flops;
    row.op.saved_flops += step.prepared().kernel.saved_flops;
    row.op.bytes += cost.bytes;
  }
  Row& row = rows_[position->second];
  if (std::exchange(row.last_run, run_) != run_) row.op.samples.push_back(kLeastMs);
  row.op.samples.back() += ms;
}

void NestedProfile::AddTo(Profile& profile) {
  for (Row& row : rows_) {
    OperatorProfile& holder = profile.operators[row.holder];
    row.op.time = Summarize(row.op.samples);
    if (row.first_run == 0) {
      holder.flops += row.op.flops;
      holder.bytes += row.op.bytes;
    }
    holder.nested.push_back(std::move(row.op));
  }
}

}  // namespace doppio::internal
