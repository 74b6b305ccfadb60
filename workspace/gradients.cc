#include "doppio/workspace/gradients.h"

#include "doppio/runtime/gradient/differentiate.h"
#include "doppio/runtime/net/missing_operators.h"
#include "doppio/runtime/op/arguments.h"
#include "doppio/workspace/registry.h"

namespace doppio {
namespace {

OperatorDef FillLike(float value) {
  OperatorDef fill = internal::MakeOperator("ConstantFill");
  internal::ResetArgument(fill, "value").set_f(value);
  internal::ResetArgument(fill, "dtype_from_input").set_i(1);
  return fill;
}

Gradients Differentiate(NetDef& net, const std::vector<GradientSeed>& seeds, bool sparse) {
  internal::RefuseMissingOperators({&net}, internal::GlobalRegistry());
  internal::HelperOperators helpers = {.ones_like = FillLike(1), .zeros_like = FillLike(0)};
  helpers.sum.set_type("Sum");
  helpers.identity.set_type("Alias");
  helpers.reshape_like.set_type("ResizeLike");
  helpers.densify.set_type("SparseToDense");
  helpers.join.set_type("JoinSlices");
  helpers.flag.set_type("ConstantFill");
  internal::ResetArgument(helpers.flag, "dtype").set_i(TensorProto::BOOL);
  helpers.create_tape.set_type("CreateTape");
  helpers.push.set_type("TapePush");
  helpers.pop.set_type("TapePop");
  return internal::Differentiate(net, seeds, internal::GlobalRegistry(), helpers, sparse);
}

}  // namespace

GradientMap AddGradientOperators(NetDef& net, const std::vector<GradientSeed>& seeds) {
  return Differentiate(net, seeds, /*sparse=*/false).dense;
}

Gradients AddSparseGradientOperators(NetDef& net, const std::vector<GradientSeed>& seeds) {
  return Differentiate(net, seeds, /*sparse=*/true);
}

}  // namespace doppio
