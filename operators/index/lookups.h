// Gather and its like, and the operators that add rows back.
#pragma once

#include "doppio/operators/index/index_loops.h"
#include "doppio/operators/recipe.h"

namespace doppio::ops {

// The base of the operators that start from zeros and add rows to them.
struct ScatterAdd {
  struct Params {
    Lookup lookup;
    TensorSpec dense;
    int indices;        // The input that has them. The rows to add are the next.
    bool late = false;  // There are as many rows as the indices need.
  };

  static Params InferScatter(Specs& io, const Params& params) {
    RequireRows(io.input(params.indices + 1), params.lookup, params.dense.dtype);
    io.SetOutput(0, params.dense.dtype, params.dense.shape);
    if (params.late) io.SetLateOutput(0, params.dense.dtype);
    return params;
  }
  static double Flops(const Params& params) {
    return PerElement(1, {params.lookup.tables, params.lookup.count, params.lookup.inner});
  }
  static Kernel Cpu(const Params& params, const CpuDevice& cpu);
  static Kernel Cuda(const Params& params, const CudaDevice& gpu);
};

struct GatherArgs {
  int64_t axis = 1;
  bool match_outer = false;
  std::optional<int64_t> wrap_indices;

  void DescribeArgs(Schema& op) {
    op.Arg("axis", axis, "The one of X that the indices go along.");
    op.Arg("match_outer", match_outer,
           "The indices start with X's axes before `axis`, and differ along them.");
    op.Arg("wrap_indices", wrap_indices,
           "Whether a negative index counts from the end; if absent, only for axis 0.");
  }

  std::pair<Lookup, Shape> Resolve(const InputSpec& x, const InputSpec& indices) const {
    const int along = x.Axis(axis);
    const Shape outer = x.shape.Before(along);
    const Shape inner = x.shape.From(along + 1);
    Require(!match_outer || (indices.shape.rank() >= along && indices.shape.Before(along) == outer),
            "with match_outer=1, {} must start with {}", indices, outer);
    const Shape taken = indices.shape.From(match_outer ? along : 0);
    return {{outer.elements(), x.shape[along], inner.elements(), taken.elements(),
             IndexTypeOf(indices), wrap_indices.value_or(axis == 0) != 0, match_outer},
            outer.Append(taken).Append(inner)};
  }
};

struct BatchGather : GatherArgs {
  static constexpr std::string_view kName = "BatchGather";
  static constexpr std::string_view kDoc = "Gather, along the second axis by default.";

  bool dense_gradient = false;

  struct Params {
    Lookup lookup;
    TensorSpec y;
    size_t index_bytes;
  };

  void Describe(Schema& op) {
    op.Input("X", kAnyType, "One or more axes.");
    op.Input("indices", kIndices, "Any shape.");
    op.Output("Y", "X, with the axes of the indices in place of `axis`.");
    DescribeArgs(op);
    op.Arg("dense_gradient", dense_gradient,
           "Along the first axis too, the gradient is shaped like X.");
  }
  Params Infer(Specs& io) const {
    const auto [lookup, shape] = Resolve(io.input(0), io.input(1));
    io.SetOutput(0, io.input(0).dtype, shape);
    return {lookup, {io.input(0).dtype, shape}, io.input(1).bytes()};
  }
  static double Bytes(const Params& params) {
    return static_cast<double>(2 * params.y.bytes() + params.index_bytes);
  }
  static Kernel Cpu(const Params& params, const CpuDevice&);
  static Kernel Cuda(const Params& params, const CudaDevice& gpu);
  void Gradient(Backward& g) const {
    if (axis == 0 && !dense_gradient) return g.Slice(0, g.In(1), g.GradOut(0));
    g.Emit("BatchGatherGradient", {g.In(0), g.In(1), g.GradOut(0)}, {g.GradIn(0)},
           {{"axis", axis}});
  }
};

struct Gather : BatchGather {
  static constexpr std::string_view kName = "Gather";
  static constexpr std::string_view kDoc =
      "Takes the slices of X that the indices name. Along the first axis its gradient is sparse.";
  Gather() { axis = 0; }
};

struct BatchGatherGradient : GatherArgs, ScatterAdd {
  static constexpr std::string_view kName = "BatchGatherGradient";
  static constexpr std::string_view kDoc =
      "Adds each slice of dY to the one of dX that it came from.";

  void Describe(Schema& op) {
    op.Input("X", kFloats, "The forward input.").ShapeOnly();
    op.Input("indices", kIndices, "Those of the forward pass.");
    op.Input("dY", kFloats, "The gradient of the result.");
    op.Output("dX", "Shaped like X.");
    DescribeArgs(op);
  }
  Params Infer(Specs& io) const {
    return InferScatter(io, {Resolve(io.input(0), io.input(1)).first, io.input(0), 1});
  }
};

struct SparseToDense : ScatterAdd {
  static constexpr std::string_view kName = "SparseToDense";
  static constexpr std::string_view kDoc =
      "Zeros, to whose row indices[i] the row values[i] is added.";

  int64_t output_first_dim = 0;

  void Describe(Schema& op) {
    op.Input("indices", kIndices, "They may repeat. A negative one counts from the end.");
    op.Input("values", kNumbers, "A row for each index.");
    op.OptionalInput("like", kAnyType, "Its first axis gives the number of rows.").ShapeOnly();
    op.Output("Y", "If nothing gives the number of rows, one more than the greatest index.");
    op.Arg("output_first_dim", output_first_dim, "The number of rows, in place of `like`.")
        .AtLeast(0);
  }
  Params Infer(Specs& io) const {
    const auto [indices, values, like] = io.inputs<3>();
    Require(!like.present || output_first_dim == 0,
            "takes the number of rows either from a third input or from output_first_dim");
    InputSpec dense = values;
    const Shape row = values.shape.From(std::min(indices.shape.rank(), values.shape.rank()));
    dense.shape = Shape{like.present ? like.shape[like.Axis(0)] : output_first_dim}.Append(row);
    const bool late = !like.present && output_first_dim == 0;
    Lookup lookup = LookupOf(dense, indices);
    lookup.wraps = !late;
    return InferScatter(io, {lookup, dense, 0, late});
  }
  static void Gradient(Backward& g) { g.Emit("Gather", {g.GradOut(0), g.In(0)}, {g.GradIn(1)}); }
};

struct JoinSlices {
  static constexpr std::string_view kName = "JoinSlices";
  static constexpr std::string_view kDoc = "Makes one sparse gradient of several.";

  struct Params {
    std::vector<Lookup> parts;
    size_t row_bytes;
  };

  static void Describe(Schema& op) {
    op.Inputs("slices", kNumbers, "Indices of any shape, each followed by their values.");
    op.Output("indices", "All of them, as a vector of int64.");
    op.Output("values", "A row for each.");
  }
  static Params Infer(Specs& io) {
    Require(io.input_count() % 2 == 0, "each tensor of indices must be followed by its values");
    const InputSpec first = io.input(1);
    const Shape row = first.shape.From(std::min(io.input(0).shape.rank(), first.shape.rank()));
    std::vector<Lookup> parts;
    int64_t count = 0;
    for (int i = 0; i < io.input_count(); i += 2) {
      const InputSpec indices = io.input(i);
      Require(indices.dtype == DType::kInt32 || indices.dtype == DType::kInt64,
              "the indices {} must be int32 or int64", indices);
      parts.push_back({1, 0, row.elements(), indices.shape.elements(), IndexTypeOf(indices)});
      RequireRows(io.input(i + 1), parts.back(), first.dtype);
      count += indices.shape.elements();
    }
    io.SetOutput(0, DType::kInt64, {count});
    io.SetOutput(1, first.dtype, Shape{count}.Append(row));
    return {parts, TensorSpec(first.dtype, row).bytes()};
  }
  static Kernel Cpu(const Params& params, const CpuDevice&);
  static Kernel Cuda(const Params& params, const CudaDevice& gpu);
};

struct OneHot : Composed {
  static constexpr std::string_view kName = "OneHot";
  static constexpr std::string_view kDoc =
      "A row of zeros with a single 1 for each index. With `values`, a negative index counts from "
      "the end, and one that is out of range marks nothing.";
  int64_t axis = -1;

  void Describe(Schema& op) {
    op.Input("indices", kIndices, "[N]; with `values`, any shape.");
    op.Input("size", kIndices, "One element: the length of a row.");
    op.OptionalInput("values", kFixedSize, "Two elements, in place of 0 and 1.");
    op.Output("Y", "[N, size], of float32 or of the type of `values`.");
    op.Arg("axis", axis, "With `values`: the axis of Y that the rows run along.");
  }
  Recipe InferMarks(Specs& io) const {
    const auto [indices, size, values] = io.inputs<3>();
    RequireScalar(size);
    Require(values.shape.elements() == 2, "{} must have two elements", values);
    const int along = indices.shape.Append({1}).Axis(axis);
    const Shape outer = indices.shape.Before(along);
    const Shape inner = indices.shape.From(along);
    const TensorSpec y = {values.dtype, outer.Append({io.ReadIntegers(1)[0]}).Append(inner)};
    io.SetOutput(0, y.dtype, y.shape);
    const formula::MarkElement mark = {{outer.elements(), y.shape[along], inner.elements()},
                                       IndexTypeOf(indices),
                                       SizeOf(y.dtype)};
    return ChainRecipe("rows", 0, [=](const Toolkit& tools, Chain& chain) {
      chain.Add(tools.Rearrange({y.dtype, {{y.shape.elements(), 0, 1}}}), {In(2)}, {Out(0)});
      chain.Add(tools.ForEach(mark, {mark.rows.rows()}), {In(0), In(2)}, {Out(0)});
    });
  }
  Recipe Infer(Specs& io) const {
    if (io.input_count() == 3) return InferMarks(io);
    Require(axis == -1, "the argument axis needs the input values");
    const InputSpec indices = io.input(0);
    Require(indices.shape.rank() == 1, "{} must be a vector", indices);
    RequireScalar(io.input(1));
    const TensorSpec y = {DType::kFloat32, {indices.shape[0], io.ReadIntegers(1)[0]}};
    io.SetOutput(0, y.dtype, y.shape);
    const formula::PlaceElement place = {y.shape[1], 1, 1, IndexTypeOf(indices)};
    return ChainRecipe("rows", 0, [=](const Toolkit& tools, Chain& chain) {
      const Loop loop = {y.shape[0], 1, OutOfRange("index", place.length, "columns")};
      chain.Add(tools.Zeros(y.bytes()), {}, {Out(0)});
      chain.Add(tools.ForEach(place, loop), {In(0)}, {Out(0)});
    });
  }
};

}  // namespace doppio::ops
