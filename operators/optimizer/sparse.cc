// The optimisers for sparse gradients. Each runs its dense formula on one named row after another.
#include "doppio/operators/common/bytes.h"
#include "doppio/operators/families.h"
#include "doppio/operators/optimizer/row_update.h"
#include "doppio/operators/optimizer/updates.h"

namespace doppio::ops {
namespace {

CpuRecipe InferRows(Specs& io, const RowUpdate& update) {
  const auto is_table = [](const auto& operand) { return operand.second == Pace::kNamed; };
  const InputSpec table = io.input(std::ranges::find_if(update.operands, is_table)->first);
  const Lookup lookup = LookupOf(table, io.input(update.indices));
  const TensorSpec rows = {table.dtype, {lookup.count, lookup.inner}};
  size_t bytes = io.input(update.indices).bytes() + update.results.size() * rows.bytes();
  for (const auto& [input, pace] : update.operands) {
    if (pace == Pace::kNamed) RequireSpec(io.input(input), table);
    if (pace == Pace::kNext) RequireRows(io.input(input), lookup, table.dtype);
    if (pace == Pace::kFixed) RequireScalar(io.input(input));
    bytes += pace == Pace::kFixed ? io.input(input).bytes() : rows.bytes();
  }
  for (int i = 0; i < io.output_count(); ++i)
    io.SetOutput(i, table.dtype, io.input(update.operands[update.results[i]].first).shape);

  const auto build = [=, spec = TensorSpec(table)](const Toolkit& tools) {
    Chain chain;
    chain.Add(PrepareIndexCheck(tools, lookup), {In(update.indices)}, {});
    std::vector<Slot> inputs;
    std::vector<Slot> outputs;
    for (const auto& [input, pace] : update.operands) inputs.push_back(In(input));
    for (const int operand : update.results) {
      outputs.push_back(Out(outputs.size()));
      if (update.operands[operand].second != Pace::kNamed) continue;
      chain.Add(tools.Copy(spec), {std::exchange(inputs[operand], outputs.back())},
                {outputs.back()});
    }
    if (const auto* adam = std::get_if<formula::Adam>(&update.formula))
      inputs.back() = AddAdamCorrection(tools, chain, *adam, inputs.back());
    inputs.push_back(In(update.indices));
    chain.Add(PrepareRowUpdate(update, lookup), inputs, outputs);
    return chain.Finish("rows");
  };
  return OnCpu({PerElement(update.flops, rows.shape), build, static_cast<double>(bytes)});
}

void DescribeIndices(Schema& op) {
  op.Input("indices", kIndices, "The parameter's rows. One that repeats is updated again.");
}

void DescribeSlice(Schema& op) {
  DescribeIndices(op);
  op.Input("grad", kFloat32, "A row for each index.");
  DescribeRate(op);
}

using enum Pace;

struct SparseAdagrad : Composed {
  static constexpr std::string_view kName = "SparseAdagrad";
  static constexpr std::string_view kDoc = "Adagrad on some rows.";
  formula::Adagrad update;

  void Describe(Schema& op) {
    op.Input("param", kFloat32, "One or more axes.");
    op.Input("moment", kFloat32, "The sum of squares, shaped like it.");
    DescribeSlice(op);
    op.Output("new_param", "The parameter.").InPlace({0});
    op.Output("new_moment", "The sum of squares.").InPlace({1});
    update.Describe(op);
  }
  CpuRecipe Infer(Specs& io) const {
    return InferRows(io,
                     {update, 8, 2, {{0, kNamed}, {1, kNamed}, {3, kNext}, {4, kFixed}}, {0, 1}});
  }
};

struct SparseAdam : Composed {
  static constexpr std::string_view kName = "SparseAdam";
  static constexpr std::string_view kDoc =
      "Adam on some rows. The moments of the others do not decay.";
  formula::Adam update;

  void Describe(Schema& op) {
    op.Input("param", kFloat32, "One or more axes.");
    op.Input("moment_1", kFloat32, "The running mean, shaped like it.");
    op.Input("moment_2", kFloat32, "That of the square.");
    DescribeSlice(op);
    DescribeIteration(op);
    op.Output("new_param", "The parameter.").InPlace({0});
    op.Output("new_moment_1", "The running mean.").InPlace({1});
    op.Output("new_moment_2", "That of the square.").InPlace({2});
    update.Describe(op);
  }
  CpuRecipe Infer(Specs& io) const {
    return InferRows(io,
                     {update,
                      13,
                      3,
                      {{0, kNamed}, {1, kNamed}, {2, kNamed}, {4, kNext}, {5, kFixed}, {6, kFixed}},
                      {0, 1, 2}});
  }
};

struct SparseMomentumSGDUpdate : Composed {
  static constexpr std::string_view kName = "SparseMomentumSGDUpdate";
  static constexpr std::string_view kDoc = "MomentumSGDUpdate on some rows.";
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
  CpuRecipe Infer(Specs& io) const {
    return InferRows(io, {update,
                          update.nesterov ? 6.0 : 4.0,
                          4,
                          {{0, kNext}, {1, kNamed}, {2, kFixed}, {3, kNamed}},
                          {0, 1, 3}});
  }
};

// (indices, weight) -> (X), in place.
template <class T>
Kernel ScaleRows(const Lookup& lookup) {
  return {"rows", [lookup](const Buffers& io) {
            const T weight = *io.in<float>(1);
            if (weight == 1) return;
            UpdateRows(
                lookup, io.inputs[0], [](int64_t) {},
                [&](int64_t, int64_t row) {
                  for (T& value : std::span(io.out<T>(0) + row * lookup.inner, lookup.inner))
                    value *= weight;
                });
          }};
}

struct ScatterWeightedSum : Composed {
  static constexpr std::string_view kName = "ScatterWeightedSum";
  static constexpr std::string_view kDoc =
      "X[indices] = X[indices] * w + U0 * w0 + U1 * w1 + ... A row that is named twice is scaled "
      "by w twice.";

  static void Describe(Schema& op) {
    op.Input("X", kFloats, "One or more axes.");
    op.Input("w", kFloat32, "One element.");
    op.Input("indices", kIndices, "X's rows.");
    op.Inputs("U", kFloats,
              "Tensors with a row for each index, each followed by a float32 weight.");
    op.Output("Y", "X with those rows changed.").InPlace({0});
  }
  static CpuRecipe Infer(Specs& io) {
    const TensorSpec x = io.input(0);
    const Lookup lookup = LookupOf(io.input(0), io.input(2));
    const int inputs = io.input_count();
    Require(inputs % 2 == 1, "takes a weight after each tensor");
    RequireScalar(io.input(1));
    size_t bytes = 2 * io.input(3).bytes();
    for (int i = 1; i < inputs; ++i) bytes += io.input(i).bytes();
    for (int i = 3; i < inputs; i += 2) {
      RequireRows(io.input(i), lookup, x.dtype);
      Require(io.input(i + 1).bytes() == sizeof(float), "{} must be one float32", io.input(i + 1));
    }
    io.SetOutput(0, x.dtype, x.shape);
    const auto build = [=]<class T>(T, const CpuDevice& cpu) {
      const Kernel add = {"rows", [lookup](const Buffers& io) {
                            AddToRows<T>(lookup, io.inputs[0], io.in<T>(1), *io.in<float>(2),
                                         io.out<T>(0));
                          }};
      Chain chain;
      chain.Add(PrepareIndexCheck(cpu, lookup), {In(2)}, {});
      chain.Add(PrepareCopy(x.bytes(), cpu), {In(0)}, {Out(0)});
      chain.Add(ScaleRows<T>(lookup), {In(2), In(1)}, {Out(0)});
      for (int i = 3; i < inputs; i += 2) chain.Add(add, {In(2), In(i), In(i + 1)}, {Out(0)});
      return chain.Finish("rows");
    };
    return {PerElement(inputs - 2, io.input(3).shape),
            [=](const CpuDevice& cpu) {
              return kFloats.Visit(x.dtype, [&](auto zero) { return build(zero, cpu); });
            },
            static_cast<double>(bytes)};
  }
};

}  // namespace

Family SparseOptimizers() {
  return kFamily<SparseAdagrad, SparseAdam, SparseMomentumSGDUpdate, ScatterWeightedSum>;
}

}  // namespace doppio::ops
