#include "doppio/operators/entmax/family.h"

#include <cmath>

#include "doppio/operators/common/in_float32.h"
#include "doppio/operators/elementwise/broadcast.h"

namespace doppio::ops {
namespace {

// Far more than Sparsemax and Entmax15, which have no `n_iter`, ever take.
constexpr int64_t kExactSteps = 200;

// An alpha of 2 or 1.5 has a kernel that needs no logarithms.
Mapping Simplest(Mapping mapping, float alpha) {
  if (mapping != Mapping::kEntmax) return mapping;
  if (alpha == 2) return Mapping::kSparsemax;
  return alpha == 1.5F ? Mapping::kEntmax15 : mapping;
}

}  // namespace

MappingTraits TraitsOf(Mapping mapping) {
  using enum RowFunction;
  switch (mapping) {  // clang-format off
    case Mapping::kSparsemax: return {"Sparsemax", kSparsemax, kSparsemaxGradient};
    case Mapping::kEntmax15: return {"Entmax15", kEntmax15, kEntmax15Gradient};
    case Mapping::kEntmax: return {"EntmaxBisect", kEntmax, kEntmaxGradient};
    case Mapping::kNormmax: return {"NormmaxBisect", kNormmax, kNormmaxGradient};
    case Mapping::kBudget: break;
  }  // clang-format on
  return {"BudgetBisect", kBudget, kBudgetGradient};
}

void EmitGradient(Backward& g, Mapping mapping, GradientBlob y, GradientBlob dy,
                  std::optional<int> parameter, std::vector<std::pair<std::string, int64_t>> args) {
  std::vector inputs = {y, dy};
  std::vector outputs = {g.GradIn(0)};
  if (parameter && mapping != Mapping::kBudget) inputs.push_back(g.In(*parameter));
  if (parameter && mapping == Mapping::kEntmax) outputs.push_back(g.GradIn(*parameter));
  g.Emit(fmt::format("{}Gradient", TraitsOf(mapping).name), inputs, outputs, std::move(args));
}

DType MappingPlan::compute_type() const { return Widened(inputs[0].dtype); }

MappingArgs::MappingArgs(Mapping mapping)
    : mapping_(mapping),
      parameter_(mapping == Mapping::kEntmax15 || mapping == Mapping::kEntmax ? 1.5 : 2) {}

void MappingArgs::DescribeAxis(Schema& op) {
  op.Arg("axis", axis_, "The one axis that a row runs along.");
}

void MappingArgs::DescribeParameter(Schema& op, bool as_input) {
  if (!HasParameter()) return;
  if (as_input) {
    op.OptionalInput(
        ParameterName(), kAnyFloat,
        "Replaces the argument. Broadcasts to the rows, so its size along the axis is 1.");
  }
  std::string_view doc = "Above 0. 1 is softmax and 2 is sparsemax; the higher, the sparser.";
  if (mapping_ == Mapping::kNormmax) doc = "Above 1. The higher, the more even the support.";
  if (mapping_ == Mapping::kBudget) doc = "What a row sums to. At least 0.";
  op.Arg(ParameterName(), parameter_, doc);
  op.Arg("n_iter", n_iter_, "The most steps to take. It stops once it has converged.").AtLeast(1);
}

void MappingArgs::DescribeAlphaGradient(Schema& op) const {
  if (mapping_ == Mapping::kEntmax) op.OptionalOutput("dAlpha", "Shaped like the input alpha.");
}

void MappingArgs::CheckArgument() const {
  if (mapping_ == Mapping::kBudget) {
    Require(parameter_ >= 0, "argument 'budget' is {}, but must be at least 0", parameter_);
    return;
  }
  const float bound = mapping_ == Mapping::kNormmax ? 1 : 0;
  Require(parameter_ > bound && std::isfinite(parameter_),
          "argument 'alpha' is {}, but must be a finite number above {}", parameter_, bound);
}

MappingPlan MappingArgs::PlanRows(const Specs& io, int parameter_index) const {
  CheckArgument();
  const InputSpec x = io.input(0);
  const int axis = x.Axis(axis_);
  Require(x.shape[axis] < int64_t{1} << 31, "the rows of {} are longer than 2^31 - 1", x);
  const InputSpec parameter = io.input(parameter_index);
  MappingPlan plan = {
      .mapping = parameter.present ? mapping_ : Simplest(mapping_, parameter_),
      .layout = {x.shape.Before(axis).elements(), x.shape[axis], x.shape.From(axis + 1).elements()},
      .parameter = parameter_,
      .max_steps = HasParameter() ? n_iter_ : kExactSteps,
      .row_shape = x.shape.With(axis, 1)};
  for (int i = 0; i < io.input_count(); ++i) plan.inputs.push_back(io.input(i));
  if (!parameter.present) return plan;

  Require(Widened(parameter.dtype) == Widened(x.dtype), "{} is {}, but must have the type of {}",
          ParameterName(), parameter, x);
  Require(BroadcastShape(parameter.shape, plan.row_shape) == plan.row_shape,
          "{} is {}, but must broadcast to {}: one value for each row of {}", ParameterName(),
          parameter, plan.row_shape, x);
  plan.parameter_input = parameter_index;
  return plan;
}

void MappingArgs::SetOutputs(Specs& io, std::vector<TensorSpec> outputs, MappingPlan& plan) {
  for (int i = 0; i < std::ssize(outputs); ++i) io.SetOutput(i, outputs[i].dtype, outputs[i].shape);
  plan.outputs = std::move(outputs);
}

void MappingArgs::SetGradientOutputs(Specs& io, MappingPlan& plan) {
  std::vector<TensorSpec> outputs = {plan.inputs[0]};
  if (io.output_count() > 1) {
    Require(plan.parameter_input.has_value(), "dAlpha needs alpha as an input");
    outputs.push_back(plan.inputs[*plan.parameter_input]);
  }
  SetOutputs(io, std::move(outputs), plan);
}

}  // namespace doppio::ops
