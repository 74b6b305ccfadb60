// The policies of LearningRate.
#pragma once

#include <functional>

#include "doppio/runtime/op/schema.h"

namespace doppio::ops {

// A policy and its arguments, with Caffe2's defaults.
class RatePolicy {
 public:
  // From the iteration to the rate, or to its factor.
  using Schedule = std::function<double(double)>;

  // `rename` gives an argument the name that it has in the operator.
  void Describe(Schema& op, const std::function<std::string_view(std::string_view)>& rename);

  const std::string& name() const { return name_; }

  // For any policy but composite. Throws if an argument does not suit it.
  Schedule Factor(double base_lr) const;

 private:
  struct Cosine {
    std::optional<float> max_lr;
    float min_lr = 0.1F;
    int64_t period = 50;
    float t_mult = 1;
    float lr_shrink = 0.99F;
  };

  double Positive(std::string_view argument, double value) const;
  Schedule Inverse() const;
  Schedule Cycles(double peak, int64_t steps, double decay) const;
  Schedule Cosines(const Cosine& cosine) const;
  Schedule AfterWarmUp(const Schedule& rest) const;

  std::string name_;
  float gamma_ = 0;
  float power_ = 0;
  int64_t stepsize_ = 0;
  int64_t max_iter_ = 0;
  int64_t num_iter_ = 0;
  float start_multiplier_ = 0;
  float end_multiplier_ = 0;
  float multiplier_ = 0.5;
  std::array<std::optional<float>, 2> multipliers_;
  std::array<int64_t, 2> slope_ends_ = {};
  std::array<float, 3> piece_factors_ = {0.5, 0.5, 0.5};
  std::array<int64_t, 2> piece_ends_ = {};
  bool active_first_ = true;
  int64_t active_period_ = -1;
  int64_t inactive_period_ = -1;
  float decay_ = 1;
  Cosine cosine_;  // Its max_lr is also that of cyclical.
  float start_warmup_multiplier_ = 0.1F;
  int64_t constant_warmup_ = 10'000'000;
  int64_t linear_warmup_ = 10'000'000;
  float cyclical_max_lr_ = 0.05F;
  int64_t cyclical_step_size_ = 1'000'000;
  float cyclical_decay_ = 1;
  Cosine later_cosine_;
};

}  // namespace doppio::ops
