#include "doppio/operators/elementwise/broadcast_args.h"

namespace doppio::ops {

void BroadcastArgs::Describe(Schema& op) {
  op.Arg("broadcast", legacy_,
         "0: NumPy's rule. 1: the result has A's shape, and B matches a run of A's axes.");
  op.Arg("axis", axis_, "With broadcast=1, where that run starts; -1 ends it at A's last axis.");
  op.Arg("axis_str", axis_str_, "The same as a letter of `order`, such as C.");
  order_.Describe(op);
}

Broadcast BroadcastArgs::Resolve(const InputSpec& a, const InputSpec& b) const {
  Require(a.dtype == b.dtype, "{} and {} differ in type", a, b);
  if (legacy_) return {a.dtype, a.shape, LineUp(a, b), a.shape};
  const std::optional<Shape> c = BroadcastShape(a.shape, b.shape);
  Require(c.has_value(), "{} and {} do not broadcast", a, b);
  return {a.dtype, a.shape, b.shape, *c};
}

Shape BroadcastArgs::LineUp(const InputSpec& a, const InputSpec& b) const {
  const int64_t first = FirstAxis(a, b);
  if (b.shape.elements() == 1) return {};
  Require(b.shape.rank() <= a.shape.rank(), "with broadcast=1, {} cannot have more axes than {}", b,
          a);

  // Leading and trailing 1s do not have to match.
  int begin = 0;
  int end = b.shape.rank();
  while (b.shape[begin] == 1) ++begin;
  while (b.shape[end - 1] == 1) --end;
  Shape lined_up = b.shape.Before(end).From(begin);
  Require(first >= 0 && first <= a.shape.rank() - end &&
              std::equal(lined_up.begin(), lined_up.end(), a.shape.begin() + first + begin),
          "{} does not match {} from axis {} on", b, a, first);
  for (int64_t axis = first + end; axis < a.shape.rank(); ++axis) lined_up = lined_up.Append({1});
  return lined_up;
}

int64_t BroadcastArgs::FirstAxis(const InputSpec& a, const InputSpec& b) const {
  if (axis_str_.empty()) return axis_ == -1 ? a.shape.rank() - b.shape.rank() : axis_;
  Require(axis_ == -1, "axis and axis_str cannot both be given");
  const size_t axis = order_.order.find(axis_str_);
  Require(axis_str_.size() == 1 && axis != std::string::npos,
          "axis_str is '{}', but must be a letter of {}", axis_str_, order_.order);
  return static_cast<int64_t>(axis);
}

}  // namespace doppio::ops
