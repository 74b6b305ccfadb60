// Operators that pick elements by their values, or by a mask.
#pragma once

#include "doppio/operators/index/index_loops.h"
#include "doppio/operators/recipe.h"

namespace doppio::ops {

// The kernels of ArgMax and ArgMin.
struct ExtremeSearch {
  struct Params {
    RowLayout rows;
    DType dtype;
    bool max;
    bool last;
    LoopBody find;  // For one row.
  };

  static double Flops(const Params& params) {
    return PerElement(1, {params.rows.rows(), params.rows.length});
  }
  static Kernel Cpu(const Params& params, const CpuDevice&) {
    return PrepareLoop(params.find, {params.rows.rows(), params.rows.length});
  }
  static Kernel Cuda(const Params& params, const CudaDevice&);
};

template <bool kMax>
struct ArgExtreme : ExtremeSearch {
  static constexpr std::string_view kName = kMax ? "ArgMax" : "ArgMin";
  static constexpr std::string_view kDoc =
      kMax ? "The first position of the maximum along an axis, or of a NaN."
           : "The first position of the minimum along an axis, or of a NaN.";
  int64_t axis = -1;
  bool keepdims = true;
  bool select_last_index = false;

  void Describe(Schema& op) {
    op.Input("X", kNumbers, "One or more axes.");
    op.Output("indices", "int64.");
    op.Arg("axis", axis, "The one to search along.");
    op.Arg("keepdims", keepdims, "Whether it stays, with size 1.");
    op.Arg("select_last_index", select_last_index, "Takes the last such position instead.");
  }
  Params Infer(Specs& io) const {
    const InputSpec x = io.input(0);
    const int along = x.Axis(axis);
    const RowLayout rows = RowsAlong(x, along);
    Require(rows.length > 0 || rows.rows() == 0, "axis {} of {} is empty", along, x);
    io.SetOutput(
        0, DType::kInt64,
        keepdims ? x.shape.With(along, 1) : x.shape.Before(along).Append(x.shape.From(along + 1)));
    const LoopBody find = kNumbers.Visit(x.dtype, [&]<class T>(T) -> LoopBody {
      return formula::FindExtreme<T, kMax>{rows, select_last_index};
    });
    return {rows, x.dtype, kMax, select_last_index, find};
  }
};

struct TopK {
  static constexpr std::string_view kName = "TopK";
  static constexpr std::string_view kDoc =
      "The k greatest values along an axis, from the greatest down. A tie goes to the earlier one, "
      "and a NaN comes first.";
  int64_t k = 0;
  int64_t axis = -1;
  bool largest = true;
  bool pad = true;

  struct Params {
    RowLayout rows;
    int64_t k;
    DType dtype;
    bool largest;
  };

  void Describe(Schema& op) {
    op.Input("X", kNumbers, "One or more axes.");
    op.OptionalInput("k", kIndices, "One element, in place of the argument. It may be 0.");
    op.Output("values", "X with k along the axis.");
    op.Output("indices", "Their positions along it, as int64.");
    op.OptionalOutput("flat_indices", "Their positions in all of X, as a vector.");
    op.Arg("k", k, "At least 1.");
    op.Arg("axis", axis, "The one to search along.");
    op.Arg("largest", largest, "If 0, the least values, from the least up. A NaN then comes last.");
    op.Arg("pad", pad,
           "A k beyond the axis gives the value 0 and the index -1 for the rest. If 0, an error.");
  }
  Params Infer(Specs& io) const {
    const auto [x, given] = io.inputs<2>();
    if (given.present) RequireScalar(given);
    const int64_t count = given.present ? io.ReadIntegers(1)[0] : k;
    const int along = x.Axis(axis);
    const RowLayout rows = RowsAlong(x, along);
    Require(count >= (given.present ? 0 : 1) && (pad || count <= rows.length),
            "k is {}, but axis {} of {} has {} elements", count, along, x, rows.length);
    const Shape y = x.shape.With(along, count);
    io.SetOutput(0, x.dtype, y);
    io.SetOutput(1, DType::kInt64, y);
    io.SetOutput(2, DType::kInt64, {y.elements()});
    return {rows, count, x.dtype, largest};
  }
  static double Flops(const Params& params) {
    return PerElement(1, {params.rows.rows(), params.rows.length});
  }
  static Kernel Cpu(const Params& params, const CpuDevice& cpu);
  static Kernel Cuda(const Params& params, const CudaDevice&);
  static void Gradient(Backward& g) {
    g.Emit("TopKGradient", {g.GradOut(0), g.Out(1), g.In(0)}, {g.GradIn(0)});
  }
};

struct TopKGradient : Composed {
  static constexpr std::string_view kName = "TopKGradient";
  static constexpr std::string_view kDoc =
      "Puts each gradient where its value came from, among zeros.";
  int64_t axis = -1;

  void Describe(Schema& op) {
    op.Input("dvalues", kFloat32, "The gradient of the values.");
    op.Input("indices", kIndices, "Those of the forward pass.");
    op.Input("X", kFloat32, "The forward input.").ShapeOnly();
    op.Output("dX", "Shaped like X.");
    op.Arg("axis", axis, "As in the forward pass.");
  }
  Recipe Infer(Specs& io) const {
    const auto [dy, indices, x] = io.inputs<3>();
    const int along = x.Axis(axis);
    const int64_t k = dy.shape[dy.Axis(axis)];
    RequireSpec(dy, {x.dtype, x.shape.With(along, k)});
    RequireSpec(indices, {indices.dtype, dy.shape});
    io.SetOutput(0, x.dtype, x.shape);
    const RowLayout rows = RowsAlong(x, along);
    const formula::PlaceElement place = {rows.length, k, rows.inner, IndexTypeOf(indices)};
    const Loop loop = {dy.shape.elements(), 1, OutOfRange("index", rows.length, "positions")};
    return ChainRecipe("rows", 0, [=, bytes = x.bytes()](const Toolkit& tools, Chain& chain) {
      chain.Add(tools.Zeros(bytes), {}, {Out(0)});
      chain.Add(tools.ForEach(place, loop), {In(1), In(0)}, {Out(0)});
    });
  }
};

struct BooleanMask {
  static constexpr std::string_view kName = "BooleanMask";
  static constexpr std::string_view kDoc = "The rows of X whose mask is true.";

  static void Describe(Schema& op) {
    op.Input("X", kAnyType, "One or more axes.");
    op.Input("mask", kBool, "One for each position along X's first axis.");
    op.Output("Y", "Those rows.");
    op.OptionalOutput("indices", "Their positions, as int64.");
  }
  static TensorSpec Infer(Specs& io) {
    const InputSpec x = io.input(0);
    RequireSpec(io.input(1), {DType::kBool, {x.shape[x.Axis(0)]}});
    io.SetLateOutput(0, x.dtype);
    io.SetLateOutput(1, DType::kInt64);
    return {x.dtype, x.shape};
  }
  static Kernel Cpu(const TensorSpec& x, const CpuDevice&);
  static void Gradient(Backward& g) {
    g.Emit("BooleanMaskGradient", {g.In(1), g.GradOut(0)}, {g.GradIn(0)});
  }
};

struct BooleanMaskGradient {
  static constexpr std::string_view kName = "BooleanMaskGradient";
  static constexpr std::string_view kDoc = "Puts dY's rows where the mask is true, among zeros.";

  struct Params {
    int64_t rows;
    TensorSpec dy;
  };

  static void Describe(Schema& op) {
    op.Input("mask", kBool, "That of the forward pass.");
    op.Input("dY", kFixedSize, "The gradient of the result.");
    op.Output("dX", "Shaped like the forward input.");
  }
  static Params Infer(Specs& io) {
    const auto [mask, dy] = io.inputs<2>();
    const int64_t rows = mask.shape.elements();
    io.SetOutput(0, dy.dtype, dy.shape.With(dy.Axis(0), rows));
    return {rows, dy};
  }
  static Kernel Cpu(const Params& params, const CpuDevice&);
};

}  // namespace doppio::ops
