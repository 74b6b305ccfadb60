// Operators that pick elements by their values, or by a mask.
#include <cmath>

#include "doppio/operators/common/bytes.h"
#include "doppio/operators/families.h"
#include "doppio/operators/toolkit/recipe.h"
#include "doppio/runtime/cpu/threads.h"

namespace doppio::ops {
namespace {

RowLayout RowsAlong(const InputSpec& x, int axis) {
  return {x.shape.Before(axis).elements(), x.shape[axis], x.shape.From(axis + 1).elements()};
}

template <bool kMax>
struct ArgExtreme : Composed {
  static constexpr std::string_view kName = kMax ? "ArgMax" : "ArgMin";
  static constexpr std::string_view kDoc =
      kMax ? "The first position of the maximum along an axis, or of a NaN."
           : "The first position of the minimum along an axis, or of a NaN.";
  int64_t axis = -1;
  bool keepdims = true;

  void Describe(Schema& op) {
    op.Input("X", kNumbers, "One or more axes.");
    op.Output("indices", "int64.");
    op.Arg("axis", axis, "The one to search along.");
    op.Arg("keepdims", keepdims, "Whether it stays, with size 1.");
  }
  Recipe Infer(Specs& io) const {
    const InputSpec x = io.input(0);
    const int along = x.Axis(axis);
    const RowLayout rows = RowsAlong(x, along);
    Require(rows.length > 0 || rows.rows() == 0, "axis {} of {} is empty", along, x);
    io.SetOutput(
        0, DType::kInt64,
        keepdims ? x.shape.With(along, 1) : x.shape.Before(along).Append(x.shape.From(along + 1)));
    const Body find = kNumbers.Visit(
        x.dtype, [&]<class T>(T) -> Body { return body::FindExtreme<T, kMax>{rows}; });
    return {PerElement(1, x.shape), [=](const Toolkit& tools) {
              return tools.ForEach(find, {rows.rows(), rows.length});
            }};
  }
};

struct Ranked {
  float value;
  int64_t position;

  // Comes first in the result.
  bool operator<(const Ranked& other) const {
    if (value > other.value || value < other.value) return value > other.value;
    return std::isnan(value) == std::isnan(other.value) ? position < other.position
                                                        : std::isnan(value);
  }
};

// Collects what beats the kth best so far, and keeps the best k whenever its room of 2k is full.
void FindBest(const float* x, const RowLayout& rows, int64_t k, std::span<Ranked> room) {
  auto end = room.begin();
  float bar = std::numeric_limits<float>::quiet_NaN();  // Nothing is at or below that.
  for (int64_t i = 0; i < rows.length; ++i) {
    const float value = x[i * rows.inner];
    if (value <= bar) continue;
    *end++ = {value, i};
    if (end != room.end()) continue;
    std::nth_element(room.begin(), room.begin() + (k - 1), end);
    end = room.begin() + k;
    bar = end[-1].value;
  }
  std::nth_element(room.begin(), room.begin() + (k - 1), end);
  std::sort(room.begin(), room.begin() + k);
}

Kernel PrepareTopK(const RowLayout& rows, int64_t k, const CpuDevice& cpu) {
  const int64_t room = 2 * k;
  const size_t worker_bytes = internal::AlignUp(room * sizeof(Ranked));
  const auto run = [=](const Buffers& io) {
    ParallelForDynamic(rows.rows(), rows.length, [&](Share share) {
      auto* best = reinterpret_cast<Ranked*>(io.scratch + share.worker * worker_bytes);
      for (int64_t row = share.begin; row < share.end; ++row) {
        const int64_t start = rows.Start(row);
        FindBest(io.in<float>(0) + start, rows, k, {best, best + room});
        int64_t at = RowLayout{rows.outer, k, rows.inner}.Start(row);
        for (int64_t i = 0; i < k; ++i, at += rows.inner) {
          io.out<float>(0)[at] = best[i].value;
          io.out<int64_t>(1)[at] = best[i].position;
          if (auto* flat = io.out<int64_t>(2)) flat[at] = start + best[i].position * rows.inner;
        }
      }
    });
  };
  return {"rows", run, worker_bytes * cpu.threads};
}

struct TopK : Composed {
  static constexpr std::string_view kName = "TopK";
  static constexpr std::string_view kDoc =
      "The k greatest values along an axis, from the greatest down. A tie goes to the earlier one, "
      "and a NaN comes first.";
  int64_t k = 0;
  int64_t axis = -1;

  void Describe(Schema& op) {
    op.Input("X", kFloat32, "One or more axes.");
    op.OptionalInput("k", kIndices, "One element, in place of the argument.");
    op.Output("values", "X with k along the axis.");
    op.Output("indices", "Their positions along it, as int64.");
    op.OptionalOutput("flat_indices", "Their positions in all of X, as a vector.");
    op.Arg("k", k, "From 1 to the length of the axis.");
    op.Arg("axis", axis, "The one to search along.");
  }
  CpuRecipe Infer(Specs& io) const {
    const auto [x, given] = io.inputs<2>();
    if (given.present) RequireScalar(given);
    const int64_t count = given.present ? io.ReadIntegers(1)[0] : k;
    const int along = x.Axis(axis);
    const RowLayout rows = RowsAlong(x, along);
    Require(count >= 1 && count <= rows.length, "k is {}, but axis {} of {} has {} elements", count,
            along, x, rows.length);
    const Shape y = x.shape.With(along, count);
    io.SetOutput(0, x.dtype, y);
    io.SetOutput(1, DType::kInt64, y);
    io.SetOutput(2, DType::kInt64, {y.elements()});
    return {PerElement(1, x.shape),
            [=](const CpuDevice& cpu) { return PrepareTopK(rows, count, cpu); }};
  }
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
    const body::PlaceElement place = {rows.length, k, rows.inner, IndexTypeOf(indices)};
    return {0, [place, bytes = x.bytes(), count = dy.shape.elements()](const Toolkit& tools) {
              Chain chain;
              chain.Add(tools.Zeros(bytes), {}, {Out(0)});
              chain.Add(
                  tools.ForEach(place, {count, 1, OutOfRange("index", place.length, "positions")}),
                  {In(1), In(0)}, {Out(0)});
              return chain.Finish("rows");
            }};
  }
};

int64_t CountTrue(const bool* mask, int64_t rows) { return std::count(mask, mask + rows, true); }

// Each row is written where the next kept one belongs, which needs no branch.
template <class T, class Source>
void KeepRows(const bool* mask, int64_t kept, const Source& source, T* y) {
  for (int64_t row = 0, done = 0; done < kept; done += mask[row++] ? 1 : 0) y[done] = source(row);
}

template <class T>
Kernel MaskKernel(const Shape& x) {
  return {"rows", [x, inner = x.From(1).elements()](const Buffers& io) {
            const T* from = io.in<T>(0);
            const bool* mask = io.in<bool>(1);
            const int64_t kept = CountTrue(mask, x[0]);
            auto* y = static_cast<T*>(io.late->Resize(0, x.With(0, kept)));
            if (io.outputs.size() == 2)
              KeepRows(mask, kept, std::identity(),
                       static_cast<int64_t*>(io.late->Resize(1, {kept})));
            if (inner == 1)
              return KeepRows(
                  mask, kept, [=](int64_t row) { return from[row]; }, y);
            ParallelForDynamic(x[0], std::is_arithmetic_v<T> ? inner : 0, [&](Share share) {
              T* to = y + CountTrue(mask, share.begin) * inner;
              for (int64_t row = share.begin; row < share.end; ++row) {
                if (mask[row]) to = std::copy_n(from + row * inner, inner, to);
              }
            });
          }};
}

struct BooleanMask : Composed {
  static constexpr std::string_view kName = "BooleanMask";
  static constexpr std::string_view kDoc = "The rows of X whose mask is true.";

  static void Describe(Schema& op) {
    op.Input("X", kAnyType, "One or more axes.");
    op.Input("mask", kBool, "One for each position along X's first axis.");
    op.Output("Y", "Those rows.");
    op.OptionalOutput("indices", "Their positions, as int64.");
  }
  static CpuRecipe Infer(Specs& io) {
    const InputSpec x = io.input(0);
    RequireSpec(io.input(1), {DType::kBool, {x.shape[x.Axis(0)]}});
    io.SetLateOutput(0, x.dtype);
    io.SetLateOutput(1, DType::kInt64);
    return {0, [dtype = x.dtype, shape = x.shape](const CpuDevice&) {
              if (dtype == DType::kString) return MaskKernel<std::string>(shape);
              return ForElementSize(dtype, [&]<class T>(T) { return MaskKernel<T>(shape); });
            }};
  }
  static void Gradient(Backward& g) {
    g.Emit("BooleanMaskGradient", {g.In(1), g.GradOut(0)}, {g.GradIn(0)});
  }
};

template <class T>
Kernel UnmaskKernel(int64_t rows, const Shape& dy) {
  return {"rows", [rows, given = dy[0], inner = dy.From(1).elements()](const Buffers& io) {
            const bool* mask = io.in<bool>(0);
            const int64_t kept = CountTrue(mask, rows);
            Require(kept == given, "the mask keeps {} rows, but dY has {}", kept, given);
            ParallelForDynamic(rows, inner, [&](Share share) {
              const T* from = io.in<T>(1) + CountTrue(mask, share.begin) * inner;
              T* to = io.out<T>(0) + share.begin * inner;
              std::fill_n(to, (share.end - share.begin) * inner, T{0});
              for (int64_t row = share.begin; row < share.end; ++row, to += inner) {
                if (!mask[row]) continue;
                inner == 1 ? void(*to = *from) : void(std::copy_n(from, inner, to));
                from += inner;
              }
            });
          }};
}

struct BooleanMaskGradient : Composed {
  static constexpr std::string_view kName = "BooleanMaskGradient";
  static constexpr std::string_view kDoc = "Puts dY's rows where the mask is true, among zeros.";

  static void Describe(Schema& op) {
    op.Input("mask", kBool, "That of the forward pass.");
    op.Input("dY", kAnyFloat, "The gradient of the result.");
    op.Output("dX", "Shaped like the forward input.");
  }
  static CpuRecipe Infer(Specs& io) {
    const auto [mask, dy] = io.inputs<2>();
    const int64_t rows = mask.shape.elements();
    io.SetOutput(0, dy.dtype, dy.shape.With(dy.Axis(0), rows));
    return {0, [rows, dtype = dy.dtype, shape = dy.shape](const CpuDevice&) {
              return ForElementSize(dtype,
                                    [&]<class T>(T) { return UnmaskKernel<T>(rows, shape); });
            }};
  }
};

}  // namespace

Family Selections() {
  return kFamily<ArgExtreme<true>, ArgExtreme<false>, TopK, TopKGradient, BooleanMask,
                 BooleanMaskGradient>;
}

}  // namespace doppio::ops
