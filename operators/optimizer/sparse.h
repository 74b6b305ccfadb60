// The optimisers for sparse gradients. Each runs its dense formula on one named row after another.
#pragma once

#include "doppio/operators/optimizer/row_update.h"
#include "doppio/operators/optimizer/updates.h"

namespace doppio::ops {

struct SparseOptimizer {
  using enum RowChoice;

  struct Params {
    RowUpdate update;
    Lookup lookup;
    TensorSpec table;
    size_t bytes;

    // Adds `kernel`, which is (operands..., indices) -> (results), and the links that it needs.
    void AddUpdate(const Toolkit& tools, Chain& chain, Kernel kernel, Slot indices) const {
      std::vector<Slot> inputs(update.operands.size());
      std::vector<Slot> outputs;
      for (int i = 0; i < std::ssize(inputs); ++i) inputs[i] = In(update.InputOf(i));
      for (const int operand : update.results) {
        outputs.push_back(Out(outputs.size()));
        if (update.operands[operand] != kByIndex) continue;
        chain.Add(tools.Copy(table), {std::exchange(inputs[operand], outputs.back())},
                  {outputs.back()});
      }
      if (const auto* adam = std::get_if<formula::Adam>(&update.formula))
        inputs.back() = AddAdamCorrection(tools, chain, *adam, inputs.back());
      if (const auto* adam = std::get_if<formula::RectifiedAdam>(&update.formula)) {
        const Slot iteration = std::exchange(inputs.back(), TemporaryFloats(chain, {}));
        chain.Add(tools.ForEach(formula::RectifiedCorrection{{adam->beta1, adam->beta2}}, {1}),
                  {iteration}, {inputs.back()});
      }
      inputs.push_back(indices);
      chain.Add(std::move(kernel), inputs, outputs);
    }
  };

  static Params InferRows(Specs& io, const RowUpdate& update);
  static double Flops(const Params& params) {
    return PerElement(params.update.flops, {params.lookup.count, params.lookup.inner});
  }
  static double Bytes(const Params& params) { return static_cast<double>(params.bytes); }
  static Kernel Cpu(const Params& params, const CpuDevice& cpu);
  static Kernel Cuda(const Params& params, const CudaDevice& gpu);
};

struct SparseAdagrad : Named<"SparseAdagrad", SparseOptimizer, "Adagrad on some rows."> {
  formula::Adagrad update;

  void Describe(Schema& op) {
    op.Input("param", kFloat32, "One or more axes.");
    op.Input("moment", kFloat32, "The sum of squares, shaped like it.");
    DescribeSlice(op);
    op.Output("new_param", "The parameter.").InPlace({0});
    op.Output("new_moment", "The sum of squares.").InPlace({1});
    update.Describe(op);
  }
  Params Infer(Specs& io) const {
    return InferRows(io, {update, 8, 2, {kByIndex, kByIndex, kByPosition, kScalar}, {0, 1}});
  }
};

struct SparseAdam : SparseOptimizer {
  static constexpr std::string_view kName = "SparseAdam";
  static constexpr std::string_view kDoc =
      "Adam on some rows. The moments of the others do not decay.";
  formula::Adam update;
  bool rectified = false;

  void Describe(Schema& op) {
    op.Input("param", kFloat32, "One or more axes.");
    op.Input("moment_1", kFloat32, "The running mean, shaped like it.");
    op.Input("moment_2", kFloat32, "That of the square.");
    DescribeSlice(op);
    DescribeIteration(op);
    op.Output("new_param", "The parameter.").InPlace({0});
    op.Output("new_moment_1", "The running mean.").InPlace({1});
    op.Output("new_moment_2", "That of the square.").InPlace({2});
    op.OptionalOutput("direction", "What lr was multiplied by, shaped like grad.").InPlace({4});
    update.Describe(op);
    op.Arg("enableRAdam", rectified, "Rectified Adam, which damps the first steps.");
  }
  Params Infer(Specs& io) const {
    const std::vector operands = {kByIndex, kByIndex, kByIndex, kByPosition, kScalar, kScalar};
    RowUpdate rows = {update, 13, 3, operands, {0, 1, 2, 3}};
    rows.results.resize(io.output_count());
    if (rectified) rows.formula = formula::RectifiedAdam{update};
    return InferRows(io, rows);
  }
};

struct SparseAdadelta : Named<"SparseAdadelta", SparseOptimizer, "Adadelta on some rows."> {
  formula::Adadelta update;

  void Describe(Schema& op) {
    DescribeAdadeltaState(op);
    DescribeSlice(op);
    update.Describe(op);
  }
  Params Infer(Specs& io) const {
    const std::vector operands = {kByIndex, kByIndex, kByIndex, kByPosition, kScalar};
    return InferRows(io, {update, 15, 3, operands, {0, 1, 2}});
  }
};

struct SparseWngrad {
  static constexpr std::string_view kName = "SparseWngrad";
  static constexpr std::string_view kDoc =
      "Wngrad on some rows. As in Caffe2, what is added to b is divided by b without epsilon.";
  float epsilon = 1e-5F;

  struct Params {
    Lookup lookup;
    float epsilon;
    size_t table_bytes;
    size_t bytes;
  };

  void Describe(Schema& op) {
    DescribeWngradState(op, epsilon);
    DescribeSlice(op);
  }
  Params Infer(Specs& io) const {
    const auto [table, b, indices, gradient, rate] = io.inputs<5>();
    const Lookup lookup = LookupOf(table, indices);
    RequireRows(gradient, lookup, table.dtype);
    RequireScalar(b);
    RequireScalar(rate);
    io.SetOutput(0, table.dtype, table.shape);
    io.SetOutput(1, b.dtype, b.shape);
    return {lookup, epsilon, table.bytes(), 3 * (gradient.bytes() + b.bytes()) + indices.bytes()};
  }
  static double Flops(const Params& params) {
    return PerElement(4, {params.lookup.count, params.lookup.inner});
  }
  static double Bytes(const Params& params) { return static_cast<double>(params.bytes); }
  static Kernel Cpu(const Params& params, const CpuDevice& cpu);
  static Kernel Cuda(const Params& params, const CudaDevice& gpu);
};

struct SparseMomentumSGDUpdate
    : Named<"SparseMomentumSGDUpdate", SparseOptimizer, "MomentumSGDUpdate on some rows."> {
  formula::Momentum update;

  void Describe(Schema& op) {
    op.Input("grad", kFloat32, "A row for each index.");
    op.Input("moment", kFloat32, "Shaped like the parameter.");
    DescribeRate(op);
    op.Input("param", kFloat32, "One or more axes.");
    DescribeIndices(op);
    op.Output("step", "What was subtracted.").InPlace({0});
    op.Output("new_moment", "The moment.").InPlace({1});
    op.Output("new_param", "The parameter.").InPlace({3});
    update.Describe(op);
  }
  Params Infer(Specs& io) const {
    const std::vector operands = {kByPosition, kByIndex, kScalar, kByIndex};
    return InferRows(io, {update, update.nesterov ? 6.0 : 4.0, 4, operands, {0, 1, 3}});
  }
};

struct ScatterWeightedSum {
  static constexpr std::string_view kName = "ScatterWeightedSum";
  static constexpr std::string_view kDoc =
      "X[indices] = X[indices] * w + U0 * w0 + U1 * w1 + ... A row that is named twice is scaled "
      "by w twice.";

  struct Params {
    TensorSpec x;
    Lookup lookup;
    int inputs;
    size_t bytes;
  };

  static void Describe(Schema& op) {
    op.Input("X", kFloats, "One or more axes.");
    op.Input("w", kFloat32, "One element.");
    op.Input("indices", kIndices, "X's rows.");
    op.Inputs("U", kFloats,
              "Tensors with a row for each index, each followed by a float32 weight.");
    op.Output("Y", "X with those rows changed.").InPlace({0});
  }
  static Params Infer(Specs& io) {
    const TensorSpec x = io.input(0);
    const Lookup lookup = LookupOf(io.input(0), io.input(2));
    const int inputs = io.input_count();
    Require(inputs % 2 == 1, "each tensor must be followed by its weight");
    RequireScalar(io.input(1));
    size_t bytes = 2 * io.input(3).bytes();
    for (int i = 1; i < inputs; ++i) bytes += io.input(i).bytes();
    for (int i = 3; i < inputs; i += 2) {
      RequireRows(io.input(i), lookup, x.dtype);
      Require(io.input(i + 1).bytes() == sizeof(float), "{} must be one float32", io.input(i + 1));
    }
    io.SetOutput(0, x.dtype, x.shape);
    return {x, lookup, inputs, bytes};
  }
  static double Flops(const Params& params) {
    return PerElement(params.inputs - 2, {params.lookup.count, params.lookup.inner});
  }
  static double Bytes(const Params& params) { return static_cast<double>(params.bytes); }
  static Kernel Cpu(const Params& params, const CpuDevice& cpu);
  static Kernel Cuda(const Params& params, const CudaDevice& gpu);
};

}  // namespace doppio::ops
