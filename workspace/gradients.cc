#include "doppio/workspace/gradients.h"

#include "doppio/runtime/gradient/differentiate.h"
#include "doppio/runtime/op/arguments.h"
#include "doppio/workspace/registry.h"

namespace doppio {
namespace {

OperatorDef FillLike(float value) {
  OperatorDef fill;
  fill.set_type("ConstantFill");
  internal::ResetArgument(fill, "value").set_f(value);
  internal::ResetArgument(fill, "dtype_from_input").set_i(1);
  return fill;
}

}  // namespace

GradientMap AddGradientOperators(NetDef& net, const std::vector<GradientSeed>& seeds) {
  internal::GradientGlue glue = {.ones_like = FillLike(1), .zeros_like = FillLike(0)};
  glue.sum.set_type("Sum");
  return internal::Differentiate(net, seeds, internal::GlobalRegistry(), glue);
}

}  // namespace doppio
