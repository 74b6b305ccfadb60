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

Gradients Differentiate(NetDef& net, const std::vector<GradientSeed>& seeds, bool sparse) {
  internal::GradientGlue glue = {.ones_like = FillLike(1), .zeros_like = FillLike(0)};
  glue.sum.set_type("Sum");
  glue.densify.set_type("SparseToDense");
  glue.join.set_type("JoinSlices");
  return internal::Differentiate(net, seeds, internal::GlobalRegistry(), glue, sparse);
}

}  // namespace

GradientMap AddGradientOperators(NetDef& net, const std::vector<GradientSeed>& seeds) {
  return Differentiate(net, seeds, /*sparse=*/false).dense;
}

Gradients AddSparseGradientOperators(NetDef& net, const std::vector<GradientSeed>& seeds) {
  return Differentiate(net, seeds, /*sparse=*/true);
}

}  // namespace doppio
