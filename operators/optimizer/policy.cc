#include "doppio/operators/optimizer/policy.h"

#include <cmath>
#include <numbers>

#include "doppio/operators/optimizer/schedule.h"

namespace doppio::ops {
namespace {

using RateSchedule = RatePolicy::Schedule;

RateSchedule ConstantFactor(double factor) {
  return [=](double) { return factor; };
}

// `rest` counts its iterations from where `first` ends.
RateSchedule OneThenAnother(const RateSchedule& first, int64_t length, const RateSchedule& rest) {
  return [=, end = static_cast<double>(length)](double i) {
    return i < end ? first(i) : rest(i - end);
  };
}

RateSchedule RampThen(double start, int64_t length, const RateSchedule& rest) {
  const auto ramp = [=](double i) { return start + (1 - start) * i / static_cast<double>(length); };
  return OneThenAnother(ramp, length, rest);
}

}  // namespace

void RatePolicy::Describe(Schema& op,
                          const std::function<std::string_view(std::string_view)>& rename) {
  const auto arg = [&](std::string_view name, auto& field, std::string_view doc) {
    return op.Arg(rename(name), field, doc);
  };
  arg("policy", name_, "Required.")
      .OneOf({"fixed", "step", "exp", "inv", "poly", "linearWarmup", "constantWarmup", "hill",
              "gate", "slope", "pieceWarmup", "alter", "cyclical", "cosine",
              "constantThenLinearWarmup", "compositeCyclical", "compositeCosine", "composite"});
  arg("gamma", gamma_, "For step, exp, inv and hill; positive.");
  arg("power", power_, "For inv, poly and hill; positive.");
  arg("stepsize", stepsize_, "For step and cyclical; positive.");
  arg("max_iter", max_iter_, "For poly; positive.");
  arg("num_iter", num_iter_, "For linearWarmup, constantWarmup, hill and gate.");
  arg("start_multiplier", start_multiplier_, "For linearWarmup and hill.");
  arg("end_multiplier", end_multiplier_, "For hill.");
  arg("multiplier", multiplier_, "For constantWarmup.");
  arg("multiplier_1", multipliers_[0], "If absent, 1 for gate and 0 for slope.");
  arg("multiplier_2", multipliers_[1], "Likewise.");
  arg("num_iter_1", slope_ends_[0], "For slope.");
  arg("num_iter_2", slope_ends_[1], "For slope; greater.");
  arg("m1", piece_factors_[0], "For pieceWarmup.");
  arg("m2", piece_factors_[1], "Likewise.");
  arg("m3", piece_factors_[2], "Likewise.");
  arg("n1", piece_ends_[0], "Likewise.");
  arg("n2", piece_ends_[1], "Likewise.");
  arg("active_first", active_first_, "For alter: whether it starts with 1.");
  arg("active_period", active_period_, "For alter: how long it is 1.");
  arg("inactive_period", inactive_period_, "For alter: how long it is 0.");
  arg("decay", decay_, "For cyclical: each cycle rises this times as far as the one before.");
  arg("max_lr", cosine_.max_lr, "If absent, 0.005 for cyclical and 0.5 for cosine.");
  arg("min_lr", cosine_.min_lr, "For cosine.");
  arg("period", cosine_.period, "For cosine: the length of the first period.");
  arg("t_mult", cosine_.t_mult, "For cosine: each is this times as long as the one before.");
  arg("lr_shrink", cosine_.lr_shrink, "For cosine: and this times as high.");
  arg("start_warmup_multiplier", start_warmup_multiplier_,
      "For constantThenLinearWarmup, compositeCyclical and compositeCosine.");
  arg("constant_warmup_num_iter", constant_warmup_, "Likewise.");
  arg("linear_warmup_num_iter", linear_warmup_, "Likewise.");
  arg("cyclical_max_lr", cyclical_max_lr_, "For compositeCyclical, as max_lr.");
  arg("cyclical_step_size", cyclical_step_size_, "Likewise, as stepsize.");
  arg("cyclical_decay", cyclical_decay_, "Likewise, as decay.");
  arg("cosine_max_lr", later_cosine_.max_lr, "For compositeCosine, as max_lr.");
  arg("cosine_min_lr", later_cosine_.min_lr, "Likewise, as min_lr.");
  arg("cosine_period", later_cosine_.period, "Likewise, as period.");
  arg("cosine_t_mult", later_cosine_.t_mult, "Likewise, as t_mult.");
  arg("cosine_lr_shrink", later_cosine_.lr_shrink, "Likewise, as lr_shrink.");
}

double RatePolicy::Positive(std::string_view argument, double value) const {
  Require(value > 0, "the policy {} needs a positive {}", name_, argument);
  return value;
}

RateSchedule RatePolicy::Inverse() const {
  return [g = Positive("gamma", gamma_), p = Positive("power", power_)](double i) {
    return std::pow(1 + g * i, -p);
  };
}

RateSchedule RatePolicy::Cycles(double peak, int64_t steps, double decay) const {
  return [=, half = Positive("step size", static_cast<double>(steps))](double i) {
    const double cycle = std::floor(i / (2 * half));
    const double height = 1 - std::abs(i / half - 2 * cycle - 1);
    return 1 + (std::abs(peak) - 1) * height * std::pow(decay, cycle);
  };
}

RateSchedule RatePolicy::Cosines(const Cosine& cosine) const {
  const double period = Positive("period", static_cast<double>(cosine.period));
  const double growth = Positive("t_mult", cosine.t_mult);
  return [=, high = double{cosine.max_lr.value_or(0.5F)}](double i) {
    // The lengths of the periods are a geometric series.
    const auto start_of = [&](double n) {
      return period * (growth == 1 ? n : (std::pow(growth, n) - 1) / (growth - 1));
    };
    double n = std::floor(growth == 1 ? i / period
                                      : std::log1p(i / period * (growth - 1)) / std::log(growth));
    if (start_of(n + 1) <= i) ++n;  // The logarithms were rounded down.
    const double angle = std::numbers::pi * (i - start_of(n)) / (period * std::pow(growth, n));
    return std::pow(cosine.lr_shrink, n) *
           (cosine.min_lr + (high - cosine.min_lr) * (1 + std::cos(angle)) / 2);
  };
}

RateSchedule RatePolicy::AfterWarmUp(const Schedule& rest) const {
  return OneThenAnother(ConstantFactor(start_warmup_multiplier_), constant_warmup_,
                        RampThen(start_warmup_multiplier_, linear_warmup_, rest));
}

RateSchedule RatePolicy::Factor(double base_lr) const {
  Schedule one = ConstantFactor(1);
  if (name_ == "fixed") return one;
  if (name_ == "inv") return Inverse();
  if (name_ == "linearWarmup") return RampThen(start_multiplier_, num_iter_, one);
  if (name_ == "constantWarmup") return OneThenAnother(ConstantFactor(multiplier_), num_iter_, one);
  if (name_ == "constantThenLinearWarmup") return AfterWarmUp(one);
  if (name_ == "cosine") return Cosines(cosine_);
  if (name_ == "compositeCosine") return AfterWarmUp(Cosines(later_cosine_));
  if (name_ == "cyclical")
    return Cycles(cosine_.max_lr.value_or(0.005F) / base_lr, stepsize_, decay_);
  if (name_ == "compositeCyclical")
    return AfterWarmUp(Cycles(cyclical_max_lr_ / base_lr, cyclical_step_size_, cyclical_decay_));
  if (name_ == "gate") {
    return OneThenAnother(ConstantFactor(multipliers_[0].value_or(1)), num_iter_,
                          ConstantFactor(multipliers_[1].value_or(1)));
  }
  if (name_ == "hill") {
    const auto descent = [inverse = Inverse(), least = double{end_multiplier_}](double i) {
      return std::max(least, inverse(i));
    };
    return RampThen(start_multiplier_, num_iter_, descent);
  }
  if (name_ == "slope") {
    const double from = multipliers_[0].value_or(0);
    const double to = multipliers_[1].value_or(0);
    const double length =
        Positive("num_iter_2 - num_iter_1",
                 static_cast<double>(slope_ends_[1]) - static_cast<double>(slope_ends_[0]));
    return OneThenAnother(ConstantFactor(from), slope_ends_[0],
                          [=](double i) { return std::max(to, from + (to - from) * i / length); });
  }
  if (name_ == "pieceWarmup") {
    return [factors = piece_factors_, ends = piece_ends_](double i) {
      return factors[i < static_cast<double>(ends[0])   ? 0
                     : i < static_cast<double>(ends[1]) ? 1
                                                        : 2];
    };
  }
  if (name_ == "alter") {
    Require(active_period_ >= 0 && inactive_period_ >= 0,
            "the policy alter needs active_period and inactive_period");
    const auto first = static_cast<double>(active_first_ ? active_period_ : inactive_period_);
    const double both = Positive(
        "period", static_cast<double>(active_period_) + static_cast<double>(inactive_period_));
    return [=, on = active_first_](double i) { return (std::fmod(i, both) < first) == on ? 1 : 0; };
  }
  if (name_ == "poly") {
    return [p = Positive("power", power_),
            end = Positive("max_iter", static_cast<double>(max_iter_))](double i) {
      return std::pow(std::max(1 - i / end, 0.0), p);
    };
  }
  const double step = name_ == "exp" ? 1 : Positive("stepsize", static_cast<double>(stepsize_));
  return [=, g = Positive("gamma", gamma_)](double i) { return std::pow(g, std::floor(i / step)); };
}

void LearningRate::Describe(Schema& op) {
  op.Input("iter", kCount, "One element.");
  op.Output("lr", "A scalar of float32.");
  op.Arg("base_lr", base_lr_, "Required. Its sign is kept.");
  policy_.Describe(op, std::identity());
  op.Arg("sub_policy_num_iters", part_lengths_,
         "For composite: how long each policy lasts, from iteration 1 on. The last goes on.")
      .AtLeast(1);
  if (!op.given_inputs()) return;  // The reference need not list them all again.
  for (int i = 0; i < kMostParts; ++i) {
    const auto rename = [&](std::string_view name) -> std::string_view {
      return part_arguments_.emplace_back(fmt::format("sub_policy_{}_", i)).append(name);
    };
    parts_[i].Describe(op, rename);
    op.Arg(rename("lr_scale"), part_scales_[i] = 1, "Multiplies its factor.");
  }
}

// Each part sees the iteration itself, not the count since it began.
RateSchedule LearningRate::Composite() const {
  const int64_t count = std::ssize(part_lengths_);
  Require(count >= 1 && count <= kMostParts,
          "sub_policy_num_iters must have 1 to {} numbers, but has {}", kMostParts, count);
  std::vector<Schedule> factors;
  factors.reserve(count);
  for (int i = 0; i < count; ++i) {
    Require(!parts_[i].name().empty() && parts_[i].name() != "composite",
            "needs a sub_policy_{}_policy other than composite", i);
    factors.push_back(parts_[i].Factor(*base_lr_));
  }
  return [factors, lengths = part_lengths_, scales = part_scales_](double i) {
    size_t part = 0;
    for (auto end = static_cast<double>(lengths[0]); i > end && part + 1 < lengths.size();)
      end += static_cast<double>(lengths[++part]);
    return scales[part] * factors[part](i);
  };
}

RateSchedule LearningRate::Infer(Specs& io) const {
  Require(base_lr_ && !policy_.name().empty(), "needs the arguments base_lr and policy");
  RequireScalar(io.input(0));
  io.SetOutput(0, DType::kFloat32, {});
  return [base = *base_lr_,
          factor = policy_.name() == "composite" ? Composite() : policy_.Factor(*base_lr_)](
             double i) { return base * factor(i); };
}

}  // namespace doppio::ops
