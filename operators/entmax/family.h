// What the operators of the entmax family share: their arguments, their plan, and the handling of
// the parameter, which is alpha or the budget.
#pragma once

#include "doppio/operators/entmax/row_function.h"
#include "doppio/operators/reduce/reduction.h"

namespace doppio::ops {

enum class Mapping : uint8_t { kSparsemax, kEntmax15, kEntmax, kNormmax, kBudget };

struct MappingTraits {
  std::string_view name;  // Of the forward operator.
  RowFunction forward;
  RowFunction backward;
};
MappingTraits TraitsOf(Mapping mapping);

// Emits the gradient of the first input from `y` and `dy`. `parameter` is a forward input.
void EmitGradient(Backward& g, Mapping mapping, GradientBlob y, GradientBlob dy,
                  std::optional<int> parameter,
                  std::vector<std::pair<std::string, int64_t>> args = {});

struct MappingPlan {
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

  DType compute_type() const;
  size_t row_bytes() const { return layout.rows() * SizeOf(compute_type()); }
  double elements() const { return static_cast<double>(layout.rows() * layout.length); }
  // From a dAlpha for each row to the second output.
  Reduction AlphaSum() const {
    return {Reducer::kSum, compute_type(), row_shape, outputs[1].shape};
  }
};

// For one that is an input.
void RequireBudget(auto budget) {
  Require(!(budget < 0), "a budget is {}, but must be at least 0", budget);
}

class MappingArgs {
 protected:
  explicit MappingArgs(Mapping mapping);

  Mapping mapping() const { return mapping_; }
  bool HasParameter() const { return mapping_ >= Mapping::kEntmax; }

  void DescribeAxis(Schema& op);
  // Its argument and `n_iter`, and with `as_input` an optional input that comes last.
  void DescribeParameter(Schema& op, bool as_input = true);
  void DescribeAlphaGradient(Schema& op) const;

  // For rows of the first input. The parameter, if it is given, is the input at `parameter_index`.
  MappingPlan PlanRows(const Specs& io, int parameter_index) const;
  static void SetOutputs(Specs& io, std::vector<TensorSpec> outputs, MappingPlan& plan);
  // dX, and dAlpha if the net asks for it.
  static void SetGradientOutputs(Specs& io, MappingPlan& plan);

 private:
  std::string_view ParameterName() const {
    return mapping_ == Mapping::kBudget ? "budget" : "alpha";
  }
  void CheckArgument() const;

  Mapping mapping_;
  int64_t axis_ = -1;
  float parameter_;
  int64_t n_iter_ = 50;
};

}  // namespace doppio::ops
