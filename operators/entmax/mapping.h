// What the operators of the entmax family share: their arguments, their params, and the handling of
// the parameter, which is alpha or the budget.
#pragma once

#include <cmath>

#include "doppio/kernels/chain/chain.h"
#include "doppio/kernels/entmax/row_function.h"
#include "doppio/kernels/layout/broadcast.h"
#include "doppio/kernels/map/in_float32.h"
#include "doppio/kernels/reduce/reduction.h"
#include "doppio/operators/named.h"
#include "doppio/runtime/op/operator.h"

namespace doppio::ops {

enum class Mapping : uint8_t { kSparsemax, kEntmax15, kEntmax, kNormmax, kBudget };

struct MappingTraits {
  std::string_view name;  // Of the forward operator.
  RowFunction forward;
  RowFunction backward;
};

constexpr MappingTraits TraitsOf(Mapping mapping) {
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

struct MappingParams {
  Mapping mapping;
  RowLayout layout;
  double parameter;
  int64_t max_steps;
  std::vector<TensorSpec> inputs;
  std::vector<TensorSpec> outputs;
  // That of X, with the axis of size 1.
  Shape row_shape;
  // Its position among the inputs, if the parameter is one.
  std::optional<int> parameter_input;
  int64_t ignore_index = 0;  // Only for a loss and its gradient.

  DType compute_type() const { return Widened(inputs[0].dtype); }
  size_t row_bytes() const { return layout.rows() * SizeOf(compute_type()); }
  double elements() const { return static_cast<double>(layout.rows() * layout.length); }
  RowFunction BackwardFunction() const {
    return outputs.size() > 1 ? RowFunction::kEntmaxAndAlphaGradient : TraitsOf(mapping).backward;
  }
  // From a dAlpha for each row to the second output.
  Reduction AlphaSum() const {
    return {Reducer::kSum, compute_type(), row_shape, outputs[1].shape};
  }
  void RequireLabel(int64_t row, int64_t label) const {
    Require(label == ignore_index || (label >= 0 && label < layout.length),
            "the label of row {} is {}, but there are {} classes and ignore_index is {}", row,
            label, layout.length, ignore_index);
  }
};

// For one that is an input.
void RequireBudget(auto budget) {
  Require(!(budget < 0), "a budget is {}, but must be at least 0", budget);
}

// Above alpha = 2, normmax takes a root of each entry's distance from the threshold. That would
// turn float32's rounding of the threshold into errors of 1e-4 and more.
inline bool NeedsFloat64(const MappingParams& params) {
  return params.mapping == Mapping::kNormmax && params.compute_type() == DType::kFloat32 &&
         (params.parameter_input || params.parameter > 2);
}

// `prepare(params, device)` makes the mapping's kernel, and `convert(from, to)` one that changes a
// tensor's type to or from float64.
Kernel InFloat64(const MappingParams& params, const auto& device, const auto& prepare,
                 const auto& convert) {
  MappingParams wide = params;
  wide.outputs[0].dtype = DType::kFloat64;
  Chain chain;
  std::vector<Slot> inputs;
  for (size_t i = 0; i < params.inputs.size(); ++i) {
    wide.inputs[i].dtype = DType::kFloat64;
    inputs.push_back(chain.Temporary(wide.inputs[i].bytes()));
    chain.Add(convert(params.inputs[i], wide.inputs[i]), {In(i)}, {inputs[i]});
  }
  const Kernel kernel = prepare(wide, device);
  chain.Add(kernel, inputs, {inputs[0]});
  chain.Add(convert(wide.outputs[0], params.outputs[0]), {inputs[0]}, {Out(0)});
  return chain.Finish(kernel.name);
}

class MappingArgs {
 protected:
  explicit MappingArgs(Mapping mapping) : mapping_(mapping) {}

  Mapping mapping() const { return mapping_; }
  bool HasParameter() const { return mapping_ >= Mapping::kEntmax; }

  void DescribeAxis(Schema& op) { op.Arg("axis", axis_, "The one axis that a row runs along."); }
  // Its argument and `n_iter`, and with `as_input` an optional input that comes last.
  void DescribeParameter(Schema& op, bool as_input = true) {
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

  void DescribeAlphaGradient(Schema& op) const {
    if (mapping_ == Mapping::kEntmax) op.OptionalOutput("dAlpha", "Shaped like the input alpha.");
  }

  // For rows of the first input. The parameter, if it is given, is the input at `parameter_index`.
  MappingParams ResolveRows(const Specs& io, int parameter_index) const {
    if (mapping_ == Mapping::kBudget) {
      Require(parameter_ >= 0, "argument 'budget' is {}, but must be at least 0", parameter_);
    } else {
      const float bound = mapping_ == Mapping::kNormmax ? 1 : 0;
      Require(parameter_ > bound && std::isfinite(parameter_),
              "argument 'alpha' is {}, but must be a finite number above {}", parameter_, bound);
    }
    const InputSpec x = io.input(0);
    const int axis = x.Axis(axis_);
    Require(x.shape[axis] < int64_t{1} << 31, "the rows of {} are longer than 2^31 - 1", x);
    const InputSpec parameter = io.input(parameter_index);
    MappingParams params = {
        .mapping = parameter.present ? mapping_ : Simplest(mapping_, parameter_),
        .layout = {x.shape.Before(axis).elements(), x.shape[axis],
                   x.shape.From(axis + 1).elements()},
        .parameter = parameter_,
        .max_steps = HasParameter() ? n_iter_ : kExactSteps,
        .row_shape = x.shape.With(axis, 1)};
    for (int i = 0; i < io.input_count(); ++i) params.inputs.push_back(io.input(i));
    if (!parameter.present) return params;

    Require(Widened(parameter.dtype) == Widened(x.dtype), "{} is {}, but must have the type of {}",
            ParameterName(), parameter, x);
    Require(BroadcastShape(parameter.shape, params.row_shape) == params.row_shape,
            "{} is {}, but must broadcast to {}: one value for each row of {}", ParameterName(),
            parameter, params.row_shape, x);
    params.parameter_input = parameter_index;
    return params;
  }

  static MappingParams WithOutputs(Specs& io, MappingParams params,
                                   std::vector<TensorSpec> outputs) {
    for (int i = 0; i < std::ssize(outputs); ++i)
      io.SetOutput(i, outputs[i].dtype, outputs[i].shape);
    params.outputs = std::move(outputs);
    return params;
  }

  // dX, and dAlpha if the net asks for it.
  static MappingParams WithGradientOutputs(Specs& io, const MappingParams& params) {
    if (io.output_count() == 1) return WithOutputs(io, params, {params.inputs[0]});
    Require(params.parameter_input.has_value(), "dAlpha needs alpha as an input");
    return WithOutputs(io, params, {params.inputs[0], params.inputs[*params.parameter_input]});
  }

  // Emits the gradient of the first input from that of the probabilities, which are `output`.
  void EmitGradient(Backward& g, int output, int parameter_index,
                    std::vector<std::pair<std::string, int64_t>> args = {}) const {
    std::vector inputs = {g.Out(output), g.GradOut(output)};
    std::vector outputs = {g.GradIn(0)};
    const bool given = g.input_count() > parameter_index;
    if (given && mapping_ != Mapping::kBudget) inputs.push_back(g.In(parameter_index));
    if (given && mapping_ == Mapping::kEntmax) outputs.push_back(g.GradIn(parameter_index));
    g.Emit(fmt::format("{}Gradient", TraitsOf(mapping_).name), inputs, outputs, std::move(args));
  }

 private:
  // Far more than Sparsemax and Entmax15, which have no `n_iter`, ever take.
  static constexpr int64_t kExactSteps = 200;

  // An alpha of 2 or 1.5 has a kernel that needs no logarithms.
  static Mapping Simplest(Mapping mapping, float alpha) {
    if (mapping != Mapping::kEntmax) return mapping;
    if (alpha == 2) return Mapping::kSparsemax;
    return alpha == 1.5F ? Mapping::kEntmax15 : mapping;
  }

  std::string_view ParameterName() const {
    return mapping_ == Mapping::kBudget ? "budget" : "alpha";
  }

  Mapping mapping_;
  int64_t axis_ = -1;
  float parameter_ = mapping_ == Mapping::kEntmax15 || mapping_ == Mapping::kEntmax ? 1.5 : 2;
  int64_t n_iter_ = 50;
};

}  // namespace doppio::ops
