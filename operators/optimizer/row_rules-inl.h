// The maths of row_rules.h. Each device has a RuleRow of its own.
#if defined(DOPPIO_OPTIMIZER_ROW_RULES_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef DOPPIO_OPTIMIZER_ROW_RULES_INL_H_
#undef DOPPIO_OPTIMIZER_ROW_RULES_INL_H_
#else
#define DOPPIO_OPTIMIZER_ROW_RULES_INL_H_
#endif

#include "doppio/operators/optimizer/formulas-inl.h"
#include "doppio/operators/optimizer/row_rules.h"

#ifdef DOPPIO_GPU_CODE
#include "doppio/operators/optimizer/warp_row.cuh"
#else
#include "doppio/operators/optimizer/row-inl.h"
#endif

HWY_BEFORE_NAMESPACE();
namespace doppio::ops::HWY_NAMESPACE {

HWY_INLINE rule::RowWiseAdam ForThisRun(rule::RowWiseAdam f, const Arrays& io) {
  const double steps = static_cast<double>(*io.in<int64_t>(6)) + 1;
  f.correction = static_cast<float>(formula::AdamCorrection{f.beta1, f.beta2}.After(steps));
  return f;
}

HWY_INLINE void Apply(const rule::RowWiseAdagrad& f, const RuleRow& at) {
  float* parameter = at.State(0);
  const double count = f.counter_halflife > 0 ? at.io.in<double>(5)[at.row] : 0;
  const auto rarity =
      static_cast<float>(count > 0 ? static_cast<double>(f.counter_halflife) / count : 1);
  const auto gradient = [=, decay = f.weight_decay * rarity,
                         given = at.Gradient(3)](auto lanes) HWY_ATTR {
    return decay == 0 ? lanes.Load(given)
                      : MulAdd(lanes.Load(parameter), F32(decay), lanes.Load(given));
  };
  const float added = at.SumOfSquares(gradient) / static_cast<float>(at.width);
  const float squares = at.Once([&] { return at.io.out(1)[at.row] += added; });
  const float rate = *at.io.in(4) / (std::sqrt(squares) + f.epsilon);
  at.ForEach([=](auto lanes) HWY_ATTR {
    lanes.Store(MulAdd(gradient(lanes), F32(rate), lanes.Load(parameter)), parameter);
  });
}

HWY_INLINE void Apply(const rule::RowWiseAdam& f, const RuleRow& at) {
  const auto gradient = [given = at.Gradient(4)](auto lanes) HWY_ATTR { return lanes.Load(given); };
  const float added = (1 - f.beta2) * at.SumOfSquares(gradient) / static_cast<float>(at.width);
  const float squares = at.Once([&] {
    float& mean = at.io.out(2)[at.row];
    return mean = f.beta2 * mean + added;
  });
  const float factor = f.correction / (std::sqrt(squares) + f.epsilon);
  float* direction = at.io.out(3) != nullptr ? at.io.out(3) + at.position * at.width : nullptr;
  at.ForEach(
      [=, parameter = at.State(0), means = at.State(1), rate = *at.io.in(5)](auto lanes) HWY_ATTR {
        const V mean =
            FlushTiny(MulAdd(lanes.Load(means), F32(f.beta1), gradient(lanes) * F32(1 - f.beta1)));
        lanes.Store(mean, means);
        lanes.Store(MulAdd(mean, F32(rate * factor), lanes.Load(parameter)), parameter);
        if (direction != nullptr) lanes.Store(mean * F32(factor), direction);
      });
}

// The steps that a row has missed would have added a geometric series of its old mean.
HWY_INLINE void Apply(const rule::SmartDecayAdam& f, const RuleRow& at) {
  const auto now = static_cast<int64_t>(static_cast<uint64_t>(*at.io.in<int64_t>(7)) + 1);
  const int64_t last = at.Once([&] { return std::exchange(at.io.out<int64_t>(3)[at.row], now); });
  const auto steps = static_cast<float>(static_cast<double>(now) - static_cast<double>(last));
  const float keep_mean = std::pow(f.beta1, steps);
  const float keep_squares = std::pow(f.beta2, steps);
  const float missed = steps > 1 ? (f.beta1 - keep_mean) / (1 - f.beta1) : 0;
  at.ForEach([=, parameter = at.State(0), means = at.State(1), all_squares = at.State(2),
              given = at.Gradient(5), rate = *at.io.in(6)](auto lanes) HWY_ATTR {
    const V gradient = lanes.Load(given);
    const V old = lanes.Load(means);
    const V mean = MulAdd(old, F32(keep_mean), gradient * F32(1 - f.beta1));
    const V squares =
        MulAdd(lanes.Load(all_squares), F32(keep_squares), gradient * gradient * F32(1 - f.beta2));
    const V direction = MulAdd(old, F32(missed), mean) / (Sqrt(squares) + F32(f.epsilon));
    lanes.Store(MulAdd(direction, F32(rate), lanes.Load(parameter)), parameter);
    lanes.Store(FlushTiny(mean), means);
    lanes.Store(FlushTiny(squares), all_squares);
  });
}

HWY_INLINE void Apply(const rule::Counter& f, const RuleRow& at) {
  if (f.halflife <= 0) return;
  at.Once([&] {
    int64_t& last = at.io.out<int64_t>(0)[at.row];
    const int64_t now = std::max(*at.io.in<int64_t>(3), last);
    const double age = static_cast<double>(now) - static_cast<double>(std::exchange(last, now));
    double& count = at.io.out<double>(1)[at.row];
    return count = 1 + count * std::exp2(-age / static_cast<double>(f.halflife));
  });
}

// McMahan et al., "Ad click prediction: a view from the trenches", algorithm 1.
HWY_INLINE void Apply(const rule::Ftrl& f, const RuleRow& at) {
  const float* alpha = at.io.in(f.gradient + 1);
  const float inverse_rate = 1 / (alpha != nullptr ? *alpha : f.alpha);
  float* state = at.io.out(1) + 2 * at.row * at.width;
  at.ForEach([=, parameter = at.State(0), given = at.Gradient(f.gradient)](auto lanes) HWY_ATTR {
    std::array<float, kLanes<float>> ns = {};
    std::array<float, kLanes<float>> zs = {};
    float* pairs = state + 2 * lanes.index;
    for (int64_t i = 0; i < lanes.count; ++i) {
      ns[i] = pairs[2 * i];
      zs[i] = pairs[2 * i + 1];
    }
    const V gradient = lanes.Load(given);
    const V old = LoadU(Tag<float>(), ns.data());
    const V n = MulAdd(gradient, gradient, old);
    const V z = LoadU(Tag<float>(), zs.data()) + gradient -
                (Sqrt(n) - Sqrt(old)) * F32(inverse_rate) * lanes.Load(parameter);
    const V divisor = MulAdd(Sqrt(n) + F32(f.beta), F32(inverse_rate), F32(f.lambda2));
    lanes.Store(
        IfThenZeroElse(Abs(z) <= F32(f.lambda1), (CopySign(F32(f.lambda1), z) - z) / divisor),
        parameter);
    StoreU(n, Tag<float>(), ns.data());
    StoreU(z, Tag<float>(), zs.data());
    for (int64_t i = 0; i < lanes.count; ++i) {
      pairs[2 * i] = ns[i];
      pairs[2 * i + 1] = zs[i];
    }
  });
}

HWY_INLINE void Apply(const rule::Normalize& f, const RuleRow& at) {
  float* parameter = at.State(0);
  const auto value = [=](auto lanes) HWY_ATTR { return lanes.Load(parameter); };
  const float norm = std::sqrt(at.SumOfSquares(value));
  if (f.only_down && norm <= f.norm) return;
  const float factor = f.norm / (norm + 1e-12F);
  at.ForEach([=](auto lanes) HWY_ATTR { lanes.Store(value(lanes) * F32(factor), parameter); });
}

HWY_INLINE void Apply(const rule::Shrink& f, const RuleRow& at) {
  at.ForEach([f, parameter = at.State(0)](auto lanes) HWY_ATTR {
    const V x = lanes.Load(parameter);
    lanes.Store(f.p == 2 ? x * F32(1 - f.lambda) : x - Clamped(x, -f.lambda, f.lambda), parameter);
  });
}

HWY_INLINE void Apply(const rule::Clip& f, const RuleRow& at) {
  at.ForEach([f, parameter = at.State(0)](auto lanes) HWY_ATTR {
    lanes.Store(Clamped(lanes.Load(parameter), f.min, f.max), parameter);
  });
}

}  // namespace doppio::ops::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
