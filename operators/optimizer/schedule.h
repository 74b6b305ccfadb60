// The count of iterations, and the learning rate that follows from it. Both stay on the CPU.
#pragma once

#include <cmath>

#include "doppio/operators/checks.h"
#include "doppio/operators/optimizer/mutex.h"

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
      "num_iter, and then 1.";
  std::optional<float> base_lr;
  std::string policy;
  float gamma = 0;
  float power = 0;
  float start_multiplier = 0;
  float multiplier = 0.5;
  int64_t stepsize = 0;
  int64_t max_iter = 0;
  int64_t num_iter = 0;

  void Describe(Schema& op) {
    op.Input("iter", kCount, "One element.");
    op.Output("lr", "A scalar of float32.");
    op.Arg("base_lr", base_lr, "Required. Its sign is kept.");
    op.Arg("policy", policy, "Required.")
        .OneOf({"fixed", "step", "exp", "inv", "poly", "linearWarmup", "constantWarmup"});
    op.Arg("gamma", gamma, "For step, exp and inv; positive.");
    op.Arg("power", power, "For inv and poly; positive.");
    op.Arg("stepsize", stepsize, "For step; positive.");
    op.Arg("max_iter", max_iter, "For poly; positive.");
    op.Arg("num_iter", num_iter, "For the warm-ups.");
    op.Arg("start_multiplier", start_multiplier, "For linearWarmup.");
    op.Arg("multiplier", multiplier, "For constantWarmup.");
  }

  // From the iteration to the rate, or to its factor.
  using Schedule = std::function<double(double)>;

  Schedule Factor() const {
    const auto positive = [&](std::string_view name, auto value) {
      Require(value > 0, "the policy {} needs a positive {}", policy, name);
      return static_cast<double>(value);
    };
    const auto warm = static_cast<double>(num_iter);
    if (policy == "fixed") return [](double) { return 1.0; };
    if (policy == "constantWarmup")
      return [warm, low = multiplier](double i) { return i < warm ? low : 1.0; };
    if (policy == "linearWarmup")
      return [warm, low = start_multiplier](double i) {
        return i < warm ? low + (1.0 - low) * i / warm : 1.0;
      };
    if (policy == "poly") {
      return [p = positive("power", power), end = positive("max_iter", max_iter)](double i) {
        return std::pow(std::max(1 - i / end, 0.0), p);
      };
    }
    const double g = positive("gamma", gamma);
    if (policy == "inv")
      return [g, p = positive("power", power)](double i) { return std::pow(1 + g * i, -p); };
    return [g, step = policy == "exp" ? 1 : positive("stepsize", stepsize)](double i) {
      return std::pow(g, std::floor(i / step));
    };
  }

  Schedule Infer(Specs& io) const {
    Require(base_lr && !policy.empty(), "needs the arguments base_lr and policy");
    RequireScalar(io.input(0));
    io.SetOutput(0, DType::kFloat32, {});
    return [base = *base_lr, factor = Factor()](double i) { return base * factor(i); };
  }
  static double Flops(const Schedule&) { return 1; }
  static Kernel Cpu(const Schedule& rate, const CpuDevice&) {
    return {"scalar", [rate](const Buffers& io) {
              *io.out<float>(0) = static_cast<float>(rate(static_cast<double>(*io.in<int64_t>(0))));
            }};
  }
};

}  // namespace doppio::ops
