// Gather and its like, and the operators that add rows back.
#include "doppio/operators/common/bytes.h"
#include "doppio/operators/families.h"
#include "doppio/operators/index/rows.h"

namespace doppio::ops {
namespace {

template <class T, class Row>
void GatherShare(const Lookup lookup, Share share, const T* all, const Row row, T* y) {
  const int64_t inner = lookup.inner;
  for (int64_t table = share.begin / lookup.count; table * lookup.count < share.end; ++table) {
    const T* x = all + table * lookup.length * inner;
    const int64_t first = lookup.FirstIndex(table);
    const int64_t begin = first + std::max<int64_t>(share.begin - table * lookup.count, 0);
    const int64_t end = first + std::min(share.end - table * lookup.count, lookup.count);
    if (inner == 1) {
      for (int64_t i = begin; i < end; ++i) *y++ = x[row(i)];
      continue;
    }
    for (int64_t i = begin; i < end; ++i) {
      if (i + kRowsAhead < end) Prefetch(x + row(i + kRowsAhead) * inner, inner * sizeof(T));
      y = std::copy_n(x + row(i) * inner, inner, y);
    }
  }
}

// Copying a string may throw, which only the calling thread can survive.
template <class T>
Kernel GatherKernel(const Lookup& lookup) {
  return {"rows", [lookup](const Buffers& io) {
            ParallelForDynamic(lookup.tables * lookup.count,
                               std::is_arithmetic_v<T> ? lookup.inner : 0, [&](Share share) {
                                 WithTypedRows(lookup, io.inputs[1], [&](const auto& row) {
                                   GatherShare(lookup, share, io.in<T>(0), row,
                                               io.out<T>(0) + share.begin * lookup.inner);
                                 });
                               });
          }};
}

Kernel PrepareGather(const Toolkit& tools, const Lookup& lookup, const TensorSpec& y) {
  const Kernel copy =
      !tools.cpu()
          ? tools.ForEach(body::GatherElement{lookup, {SizeOf(y.dtype)}}, {y.shape.elements()})
      : y.dtype == DType::kString
          ? GatherKernel<std::string>(lookup)
          : ForElementSize(y.dtype, [&]<class T>(T) { return GatherKernel<T>(lookup); });
  Chain chain;
  chain.Add(PrepareIndexCheck(tools, lookup), {In(1)}, {});
  chain.Add(copy, {In(0), In(1)}, {Out(0)});
  return chain.Finish("rows");
}

// Zeros shaped like `dense`, with the rows of input `values` added.
CpuRecipe Densified(Specs& io, const Lookup& lookup, const TensorSpec& dense, int indices,
                    int values) {
  RequireRows(io.input(values), lookup, dense.dtype);
  io.SetOutput(0, dense.dtype, dense.shape);
  const Kernel add = kFloats.Visit(dense.dtype, [&]<class T>(T) {
    return Kernel{"rows", [lookup](const Buffers& io) {
                    AddToRows<T>(lookup, io.inputs[0], io.in<T>(1), 1, io.out<T>(0));
                  }};
  });
  return {PerElement(1, io.input(values).shape), [=](const CpuDevice& cpu) {
            Chain chain;
            chain.Add(PrepareIndexCheck(cpu, lookup), {In(indices)}, {});
            chain.Add(PrepareZeros(dense.bytes(), cpu), {}, {Out(0)});
            chain.Add(add, {In(indices), In(values)}, {Out(0)});
            return chain.Finish("rows");
          }};
}

struct GatherArgs : Composed {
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

  void Describe(Schema& op) {
    op.Input("X", kAnyType, "One or more axes.");
    op.Input("indices", kIndices, "Any shape.");
    op.Output("Y", "X, with the axes of the indices in place of `axis`.");
    DescribeArgs(op);
    op.Arg("dense_gradient", dense_gradient,
           "Along the first axis too, the gradient is shaped like X.");
  }
  Recipe Infer(Specs& io) const {
    const auto [lookup, shape] = Resolve(io.input(0), io.input(1));
    const TensorSpec y = {io.input(0).dtype, shape};
    io.SetOutput(0, y.dtype, y.shape);
    return {0, [y, plan = lookup](const Toolkit& tools) { return PrepareGather(tools, plan, y); },
            static_cast<double>(2 * y.bytes() + io.input(1).bytes())};
  }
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

struct BatchGatherGradient : GatherArgs {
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
  CpuRecipe Infer(Specs& io) const {
    return Densified(io, Resolve(io.input(0), io.input(1)).first, io.input(0), 1, 2);
  }
};

struct SparseToDense : Composed {
  static constexpr std::string_view kName = "SparseToDense";
  static constexpr std::string_view kDoc =
      "Zeros, to whose row indices[i] the row values[i] is added.";

  int64_t output_first_dim = 0;

  void Describe(Schema& op) {
    op.Input("indices", kIndices, "They may repeat. A negative one counts from the end.");
    op.Input("values", kFloats, "A row for each index.");
    op.OptionalInput("like", kFloats, "Gives the number of rows, and their shape.").ShapeOnly();
    op.Output("Y", "Shaped like `like`.");
    op.Arg("output_first_dim", output_first_dim, "The number of rows, in place of `like`.")
        .AtLeast(0);
  }
  CpuRecipe Infer(Specs& io) const {
    const auto [indices, values, like] = io.inputs<3>();
    Require(like.present != (output_first_dim > 0),
            "takes the number of rows either from a third input or from output_first_dim");
    InputSpec dense = like.present ? like : values;
    if (!like.present) {
      const int row_axis = std::min(indices.shape.rank(), values.shape.rank());
      dense.shape = Shape{output_first_dim}.Append(values.shape.From(row_axis));
    }
    Lookup lookup = LookupOf(dense, indices);
    lookup.wraps = true;
    return Densified(io, lookup, dense, 0, 1);
  }
};

struct JoinSlices : Composed {
  static constexpr std::string_view kName = "JoinSlices";
  static constexpr std::string_view kDoc = "Makes one sparse gradient of several.";

  static void Describe(Schema& op) {
    op.Inputs("slices", kNumbers, "Indices of any shape, each followed by their values.");
    op.Output("indices", "All of them, as a vector of int64.");
    op.Output("values", "A row for each.");
  }
  static CpuRecipe Infer(Specs& io) {
    Require(io.input_count() % 2 == 0, "takes values after each tensor of indices");
    const InputSpec first = io.input(1);
    const Shape row = first.shape.From(std::min(io.input(0).shape.rank(), first.shape.rank()));
    std::vector<Lookup> parts;
    int64_t count = 0;
    for (int i = 0; i < io.input_count(); i += 2) {
      const InputSpec indices = io.input(i);
      Require(indices.dtype == DType::kInt32 || indices.dtype == DType::kInt64, "{} are no indices",
              indices);
      parts.push_back({1, 0, row.elements(), indices.shape.elements(), IndexTypeOf(indices)});
      RequireRows(io.input(i + 1), parts.back(), first.dtype);
      count += indices.shape.elements();
    }
    io.SetOutput(0, DType::kInt64, {count});
    io.SetOutput(1, first.dtype, Shape{count}.Append(row));
    const auto run = [parts, bytes = TensorSpec(first.dtype, row).bytes()](const Buffers& io) {
      auto* indices = io.out<int64_t>(0);
      auto* values = io.out<std::byte>(1);
      for (size_t k = 0; k < parts.size(); ++k) {
        for (int64_t i = 0; i < parts[k].count; ++i) *indices++ = parts[k].Row(io.inputs[2 * k], i);
        values = std::copy_n(io.in<std::byte>(2 * k + 1), parts[k].count * bytes, values);
      }
    };
    return {0, [=](const CpuDevice&) { return Kernel{"copy", run}; }};
  }
};

struct OneHot : Composed {
  static constexpr std::string_view kName = "OneHot";
  static constexpr std::string_view kDoc = "A row of zeros with a single 1 for each index.";

  static void Describe(Schema& op) {
    op.Input("indices", kIndices, "[N].");
    op.Input("size", kIndices, "One element: the length of a row.");
    op.Output("Y", "[N, size], of float32.");
  }
  static Recipe Infer(Specs& io) {
    const InputSpec indices = io.input(0);
    Require(indices.shape.rank() == 1, "{} must be a vector", indices);
    RequireScalar(io.input(1));
    const TensorSpec y = {DType::kFloat32, {indices.shape[0], io.ReadIntegers(1)[0]}};
    io.SetOutput(0, y.dtype, y.shape);
    return {0, [y, place = body::PlaceElement{y.shape[1], 1, 1, IndexTypeOf(indices)}](
                   const Toolkit& tools) {
              Chain chain;
              chain.Add(tools.Zeros(y.bytes()), {}, {Out(0)});
              chain.Add(tools.ForEach(
                            place, {y.shape[0], 1, OutOfRange("index", place.length, "columns")}),
                        {In(0)}, {Out(0)});
              return chain.Finish("rows");
            }};
  }
};

}  // namespace

Family Lookups() {
  return kFamily<Gather, BatchGather, BatchGatherGradient, SparseToDense, JoinSlices, OneHot>;
}

}  // namespace doppio::ops
