// How the shapes of two operands combine.
#pragma once

#include "doppio/operators/common/order.h"

namespace doppio::ops {

// `a` and `b` broadcast to `c` by NumPy's rule. They have the operands' elements, though not
// always their shapes.
struct Broadcast {
  DType dtype;
  Shape a;
  Shape b;
  Shape c;
};

// NumPy's result shape, if there is one.
std::optional<Shape> BroadcastShape(const Shape& a, const Shape& b);

class BroadcastArgs {
 public:
  void Describe(Schema& op);
  bool legacy() const { return legacy_; }
  Broadcast Resolve(const InputSpec& a, const InputSpec& b) const;

 private:
  Shape LineUp(const InputSpec& a, const InputSpec& b) const;
  int64_t FirstAxis(const InputSpec& a, const InputSpec& b) const;

  bool legacy_ = false;
  int64_t axis_ = -1;
  std::string axis_str_;
  Order order_;
};

}  // namespace doppio::ops
