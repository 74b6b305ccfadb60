#include "doppio/workspace/recurrent/step_values.h"

namespace doppio::internal {

void StepValues::Link(const StepLink& link, const Tensor& buffer) {
  whole_ = link.window == StepLink::kWhole;
  TensorSpec rows = buffer.spec();
  if (!whole_) rows.shape = rows.shape.With(0, link.window);
  if (linked_spec_ != rows) linked_spec_ = spec_ = rows;
  stride_ = whole_ ? 0 : static_cast<int64_t>(rows.bytes()) / link.window;
  first_ = static_cast<std::byte*>(const_cast<void*>(buffer.data())) + link.offset * stride_;
  stored_any_ = false;
}

void StepValues::Allocate(int64_t steps) {
  steps_ = steps;
  stored_any_ = false;
  irregular_.clear();
  if (spec_.dtype != DType::kUndefined) ResizeStorage();
}

void StepValues::ResizeStorage() {
  stride_ = static_cast<int64_t>(spec_.bytes());
  storage_.Resize({DType::kUInt8, {steps_, stride_}});
  first_ = static_cast<std::byte*>(storage_.data());
}

void StepValues::Refer(const StepValues& other) {
  spec_ = other.spec_;
  first_ = other.first_;
  stride_ = other.stride_;
  irregular_.clear();
  for (const Tensor& value : other.irregular_)
    irregular_.push_back(Borrowed(value.spec(), value.data()));
}

void StepValues::ShapeLike(const StepValues& other) {
  Require(other.spec_.dtype == spec_.dtype && other.spec_.bytes() == spec_.bytes(),
          "a state is {}, but its gradient {}", other.spec_, spec_);
  spec_ = other.spec_;
}

bool StepValues::joinable() const {
  return whole_ || (irregular_.empty() && spec_.shape.rank() > 0 &&
                    static_cast<int64_t>(spec_.bytes()) == stride_);
}

Tensor StepValues::View(Timesteps steps) const {
  if (!irregular_.empty() && irregular_[steps.first].dtype() != DType::kUndefined)
    return Borrowed(irregular_[steps.first].spec(), irregular_[steps.first].data());
  if (steps.count == 1 || whole_ || spec_.dtype == DType::kUndefined)
    return Borrowed(spec_, first_ + steps.first * stride_);
  const int64_t rows = Shape{steps.count, spec_.shape[0]}.elements();
  return Borrowed({spec_.dtype, spec_.shape.With(0, rows)}, first_);
}

void StepValues::Store(Timesteps steps, const Tensor& value) {
  TensorSpec spec = value.spec();
  if (steps.count > 1 && !whole_) spec.shape = spec.shape.With(0, spec.shape[0] / steps.count);
  const bool is_first = !std::exchange(stored_any_, true);
  if (linked_spec_ && spec != spec_) {
    Require(is_first && spec.dtype == spec_.dtype && spec.bytes() == spec_.bytes(),
            "the result is {}, but is linked to a row of {}", spec, spec_);
    spec_ = spec;
  } else if (spec.cpu_only() || spec.dtype == DType::kUndefined || (spec != spec_ && !is_first)) {
    irregular_.resize(steps_);
    irregular_[steps.first] = value;
    return;
  } else if (spec != spec_) {
    spec_ = spec;
    ResizeStorage();
  }
  std::byte* const place = first_ + steps.first * stride_;
  if (value.data() != place)
    CopyElements(spec.dtype, value.data(), value.shape().elements(), place);
}

}  // namespace doppio::internal
