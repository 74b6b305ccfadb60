// The count of iterations, and the learning rate that follows from it. Both stay on the CPU.
#pragma once

#include <deque>

#include "doppio/operators/checks.h"
#include "doppio/operators/optimizer/mutex.h"
#include "doppio/operators/optimizer/policy.h"

namespace doppio::ops {

inline constexpr TypeList<int64_t> kCount;

// Adds 1 to the count, which is input kInput. A mutex may come before it.
template <int kInput>
struct Counter {
  static void Describe(Schema& op) {
    if (kInput == 1) op.ObjectInput<Mutex>("mutex", "From CreateMutex.");
    op.Input("iter", kCount, "One element, not negative.");
    op.Output("next", "One more.").InPlace({kInput});
  }
  static std::monostate Infer(Specs& io) {
    RequireScalar(io.input(kInput));
    io.SetOutput(0, DType::kInt64, io.input(kInput).shape);
    return {};
  }
  static double Flops(std::monostate) { return 1; }
  static Kernel Cpu(std::monostate, const CpuDevice&) {
    return {"scalar", [](const Buffers& io) {
              const int64_t count = *io.in<int64_t>(kInput);
              Require(InRange(count, std::numeric_limits<int64_t>::max()),
                      "the count is {}, but must be from 0 to 2^63 - 2", count);
              *io.out<int64_t>(0) = count + 1;
            }};
  }
};

using Iter = Named<"Iter", Counter<0>, "Adds 1 to a count.">;
using AtomicIter =
    Named<"AtomicIter", Counter<1>,
          "Iter. The concurrent steps of a plan take turns on a blob, so no count is lost.">;

struct CreateMutex {
  static constexpr std::string_view kName = "CreateMutex";
  static constexpr std::string_view kDoc = "Makes the first input of AtomicIter.";

  static void Describe(Schema& op) { op.ObjectOutput<Mutex>("mutex", "A new mutex."); }
  static std::monostate Infer(Specs&) { return {}; }
  static Kernel Cpu(std::monostate, const CpuDevice&) {
    return {"scalar", [](const Buffers&) {}};
  }
};

struct LearningRate {
  static constexpr std::string_view kName = "LearningRate";
  static constexpr std::string_view kDoc =
      "base_lr times a factor for iteration i. fixed: 1. step: gamma ^ floor(i / stepsize). exp: "
      "gamma ^ i. inv: (1 + gamma * i) ^ -power. poly: (1 - i / max_iter) ^ power, and then 0. "
      "linearWarmup: from start_multiplier to 1 over num_iter. constantWarmup: multiplier until "
      "num_iter, and then 1. hill: linearWarmup, and then inv down to end_multiplier. gate: "
      "multiplier_1 until num_iter, and then multiplier_2. slope: a line from multiplier_1 at "
      "num_iter_1 down to multiplier_2 at num_iter_2. pieceWarmup: m1 until n1, m2 until n2, and "
      "then m3. alter: 1 and 0 in turn. cyclical: up to max_lr / base_lr and back, in stepsize "
      "iterations each way. cosine: from max_lr to min_lr in each period. "
      "constantThenLinearWarmup: constantWarmup, and then linearWarmup. compositeCyclical and "
      "compositeCosine: that, and then cyclical or cosine. composite: up to 16 policies in turn, "
      "whose arguments start with sub_policy_0_ and so on; each also takes an lr_scale.";

  using Schedule = RatePolicy::Schedule;

  void Describe(Schema& op);
  Schedule Infer(Specs& io) const;
  static double Flops(const Schedule&) { return 1; }
  static Kernel Cpu(const Schedule& rate, const CpuDevice&) {
    return {"scalar", [rate](const Buffers& io) {
              *io.out<float>(0) = static_cast<float>(rate(static_cast<double>(*io.in<int64_t>(0))));
            }};
  }

 private:
  static constexpr int kMostParts = 16;

  Schedule Composite() const;

  std::optional<float> base_lr_;
  RatePolicy policy_;
  Integers part_lengths_;
  std::array<RatePolicy, kMostParts> parts_;
  std::array<float, kMostParts> part_scales_ = {};
  std::deque<std::string> part_arguments_;  // The schema keeps only views of these names.
};

}  // namespace doppio::ops
