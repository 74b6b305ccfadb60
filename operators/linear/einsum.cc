// Einsum takes its operands two at a time. A pair becomes a batch of matrix products, which reads
// them through their strides where it can, and otherwise copies them into the order that it needs.
#include "doppio/operators/linear/einsum.h"

#include "doppio/kernels/gemm/gemm.h"
#include "doppio/operators/linear/einsum_equation.h"

namespace doppio::ops {
namespace {

bool HasLabel(std::string_view labels, char label) { return labels.find(label) != labels.npos; }

// Those of `labels` that are among `others`, and those that are not.
std::string LabelsIn(std::string labels, std::string_view others) {
  std::erase_if(labels, [&](char label) { return !HasLabel(others, label); });
  return labels;
}
std::string LabelsNotIn(std::string labels, std::string_view others) {
  std::erase_if(labels, [&](char label) { return HasLabel(others, label); });
  return labels;
}

// An input or an intermediate result. It has each label once, and no axis of size 1.
struct EinsumOperand {
  int64_t StrideOf(char label) const {
    const size_t axis = labels.find(label);
    return axis != labels.npos ? strides[axis] : 0;
  }

  Slot slot;
  std::string labels;
  Strides strides = {};
};

class EinsumPlanner {
 public:
  EinsumPlanner(const EinsumEquation& equation, DType dtype) : equation_(equation), dtype_(dtype) {
    for (const char label : equation.output) {
      if (equation.sizes[label] != 1) output_ += label;
    }
  }

  Recipe Plan(const Specs& io) {
    // needed[i] has the labels that the output, or an input after the ith, has.
    std::vector<EinsumOperand> inputs(io.input_count());
    std::vector<std::string> needed(inputs.size());
    std::string later = output_;
    for (int i = io.input_count() - 1; i >= 0; --i) {
      inputs[i] = Input(i, io.input(i).shape);
      needed[i] = later;
      later += LabelsNotIn(inputs[i].labels, later);
    }
    EinsumOperand result = Summed(inputs[0], needed[0]);
    for (size_t i = 1; i < inputs.size(); ++i)
      result = Product(result, Summed(inputs[i], needed[i] + result.labels), needed[i]);

    if (stages_.empty() || result.labels != output_) Copied(result, output_);
    stages_.back().output = Out(0);
    return {flops_, [stages = stages_, temporaries = temporaries_](const Toolkit& tools) {
              Chain chain = temporaries;
              for (const Stage& stage : stages)
                chain.Add(stage.recipe.build(tools), stage.inputs, {stage.output});
              return chain.Finish("contraction");
            }};
  }

 private:
  struct Stage {
    Recipe recipe;
    std::vector<Slot> inputs;
    Slot output;
  };

  int64_t Count(std::string_view labels) const { return equation_.ShapeOf(labels).elements(); }

  // The shape that a dense operand with `own` of these labels broadcasts from.
  Shape BroadcastShapeOf(std::string_view labels, std::string_view own) const {
    Shape shape = equation_.ShapeOf(labels);
    for (int axis = 0; axis < shape.rank(); ++axis) {
      if (!HasLabel(own, labels[axis])) shape = shape.With(axis, 1);
    }
    return shape;
  }

  // A repeated label walks along a diagonal, so its strides add up.
  EinsumOperand Input(int index, const Shape& shape) const {
    EinsumOperand x = {In(index)};
    const Strides strides = StridesOf(shape);
    for (int axis = 0; axis < shape.rank(); ++axis) {
      if (shape[axis] == 1) continue;
      const char label = equation_.inputs[index][axis];
      const size_t position = std::min(x.labels.find(label), x.labels.size());
      if (position == x.labels.size()) x.labels += label;
      x.strides[position] += strides[axis];
    }
    return x;
  }

  // Adds a stage whose result is dense.
  EinsumOperand AddStage(const Recipe& recipe, std::vector<Slot> inputs,
                         const std::string& labels) {
    const TensorSpec spec = {dtype_, equation_.ShapeOf(labels)};
    internal::RequireWithinMemoryCap(spec.bytes());
    flops_ += recipe.flops;
    stages_.push_back({recipe, std::move(inputs), temporaries_.Temporary(spec.bytes())});
    return {stages_.back().output, labels, StridesOf(spec.shape)};
  }

  // The stride of some axes as one, if they can be. It is 1 if there are none.
  std::optional<int64_t> JointStride(const EinsumOperand& x, std::string_view labels) const {
    for (size_t i = 1; i < labels.size(); ++i) {
      if (x.StrideOf(labels[i - 1]) != x.StrideOf(labels[i]) * equation_.sizes[labels[i]])
        return std::nullopt;
    }
    return labels.empty() ? 1 : x.StrideOf(labels.back());
  }

  EinsumOperand Copied(const EinsumOperand& x, const std::string& order) {
    const Shape shape = equation_.ShapeOf(order);
    Rearrangement copy = Rearrangement::Slicing(dtype_, shape, shape);
    for (size_t i = 0; i < order.size(); ++i) copy.axes[i].stride_a = x.StrideOf(order[i]);
    return AddStage(RearrangeRecipe(copy), {x.slot}, order);
  }

  EinsumOperand Dense(const EinsumOperand& x, const std::string& order) {
    return JointStride(x, order) == 1 ? x : Copied(x, order);
  }

  // Sums over the labels that are not needed.
  EinsumOperand Summed(const EinsumOperand& x, std::string_view needed) {
    const std::string kept = LabelsIn(x.labels, needed);
    if (kept == x.labels) return x;
    const Reduction sum = {Reducer::kSum, dtype_, equation_.ShapeOf(x.labels),
                           BroadcastShapeOf(x.labels, kept)};
    return AddStage(ReduceRecipe(sum), {Dense(x, x.labels).slot}, kept);
  }

  // Describes `x` as matrices, after copying it unless its rows or its columns are contiguous.
  GemmOperand AsMatrices(EinsumOperand& x, const std::string& batch, const std::string& rows,
                         const std::string& columns) {
    const std::optional<int64_t> down = JointStride(x, rows);
    const std::optional<int64_t> across = JointStride(x, columns);
    if (down && across == 1) return {rows.empty() ? Count(columns) : *down};
    if (down == 1 && across) return {*across, /*transposed=*/true};
    x = Copied(x, batch + rows + columns);
    return {Count(columns)};
  }

  EinsumOperand Product(EinsumOperand a, EinsumOperand b, const std::string& needed) {
    // `needed` starts with the output, so this order often spares a copy at the end.
    const std::string kept = LabelsIn(needed, a.labels + b.labels);
    if (!kept.empty() && !HasLabel(b.labels, kept.back())) std::swap(a, b);
    const std::string batch = LabelsIn(LabelsIn(kept, a.labels), b.labels);
    const std::string inner = LabelsNotIn(a.labels, kept);
    const std::string rows = LabelsNotIn(a.labels, b.labels);
    const std::string columns = LabelsNotIn(b.labels, a.labels);
    if (dtype_ != DType::kFloat32 || inner.empty() || kept == batch)
      return Summed(ElementwiseProduct(a, b, kept + inner), kept);

    GemmParams gemm = {Count(rows), Count(inner), Count(columns), AsMatrices(a, batch, rows, inner),
                       AsMatrices(b, batch, inner, columns)};
    for (const char label : batch)
      gemm.batch.push_back({equation_.sizes[label], a.StrideOf(label), b.StrideOf(label)});
    return AddStage({gemm.Flops(), [gemm](const Toolkit& tools) { return tools.Gemm(gemm); }},
                    {a.slot, b.slot}, batch + rows + columns);
  }

  EinsumOperand ElementwiseProduct(const EinsumOperand& a, const EinsumOperand& b,
                                   const std::string& order) {
    const Broadcast shapes = {dtype_, BroadcastShapeOf(order, a.labels),
                              BroadcastShapeOf(order, b.labels), equation_.ShapeOf(order)};
    const auto build = [shapes](const Toolkit& tools) {
      return tools.Combine(Arithmetic::kMul, shapes);
    };
    return AddStage(
        {PerElement(1, shapes.c), build},
        {Dense(a, LabelsIn(order, a.labels)).slot, Dense(b, LabelsIn(order, b.labels)).slot},
        order);
  }

  const EinsumEquation& equation_;
  DType dtype_;
  std::string output_;  // Without the axes of size 1.
  std::vector<Stage> stages_;
  Chain temporaries_;
  double flops_ = 0;
};

}  // namespace

Recipe Einsum::Infer(Specs& io) const {
  const InputSpec first = io.input(0);
  const EinsumEquation parsed = EinsumEquation::Parse(equation, io);
  const TensorSpec y = {first.dtype, parsed.ShapeOf(parsed.output)};
  io.SetOutput(0, y.dtype, y.shape);
  for (int i = 1; i < io.input_count(); ++i)
    Require(io.input(i).dtype == y.dtype, "{} and {} must have the same type", first, io.input(i));
  if (std::ranges::count(parsed.sizes, 0) > 0)
    return {0, [bytes = y.bytes()](const Toolkit& tools) { return tools.Zeros(bytes); }};
  return EinsumPlanner(parsed, y.dtype).Plan(io);
}

}  // namespace doppio::ops
