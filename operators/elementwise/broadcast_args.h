// The arguments that say how two operands broadcast.
#pragma once

#include "doppio/kernels/layout/broadcast.h"
#include "doppio/operators/order.h"

namespace doppio::ops {

class BroadcastArgs {
 public:
  void Describe(Schema& op);
  Broadcast Resolve(const InputSpec& a, const InputSpec& b) const;
  // By the rule of broadcast=1: B's shape, with 1s for the axes of A that follow its run.
  Shape LineUp(const InputSpec& a, const InputSpec& b) const;

 private:
  int64_t FirstAxis(const InputSpec& a, const InputSpec& b) const;

  bool legacy_ = false;
  int64_t axis_ = -1;
  std::string axis_str_;
  Order order_;
};

}  // namespace doppio::ops
