// A tensor whose elements lie in another tensor's memory. Reshaping, transposing, slicing or
// broadcasting it only changes where they are looked for.
#pragma once

#include <optional>

#include "doppio/kernels/layout/walk.h"

namespace doppio::ops {

// `size` elements or matrices, `stride` elements apart. A list of runs counts like the digits of a
// number, with the outermost first.
struct StridedRun {
  int64_t size;
  int64_t stride;

  bool operator==(const StridedRun&) const = default;
};
using StridedRuns = std::vector<StridedRun>;

// Where a kernel finds each of a batch of matrices.
struct StridedMatrices {
  int64_t first = 0;
  StridedRuns batch;
  int64_t row_stride = 0;
  int64_t column_stride = 1;

  int64_t OffsetOf(int64_t matrix) const {
    int64_t offset = first;
    for (auto run = batch.rbegin(); run != batch.rend(); matrix /= run->size, ++run)
      offset += matrix % run->size * run->stride;
    return offset;
  }
  // How many consecutive matrices are the same one.
  int64_t repeats() const {
    return !batch.empty() && batch.back().stride == 0 ? batch.back().size : 1;
  }
};

// Its runs need not match its axes, so every reshape is a view, even that of a repeated tensor. The
// other operations return nothing where the two are too different. No view is empty.
class StridedView {
 public:
  // All of a tensor, in order.
  explicit StridedView(const Shape& shape) : StridedView(shape, 0, {{shape.elements(), 1}}) {}

  const Shape& shape() const { return shape_; }
  // Of the first element.
  int64_t offset() const { return offset_; }
  // Whether the elements follow each other from the start of the memory.
  bool IsDense() const;
  // Nothing, unless each axis has one. That of an axis of size 1 is 0.
  std::optional<std::vector<int64_t>> strides() const;
  bool operator==(const StridedView&) const = default;

  StridedView Reshaped(const Shape& shape) const { return {shape, offset_, runs_}; }
  // Axis i of the result is axis order[i].
  std::optional<StridedView> Permuted(std::span<const int64_t> order) const;
  std::optional<StridedView> Sliced(int axis, int64_t start, int64_t count, int64_t step = 1) const;
  // The shape must broadcast to `shape` by NumPy's rule.
  std::optional<StridedView> BroadcastTo(const Shape& shape) const;
  // For a view that has each element of a dense tensor of `shape` once. Once the view has been
  // copied in order, the result is that tensor as a view of the copy.
  StridedView Inverse(const Shape& shape) const;

  // The last two axes are the matrices. A missing one has size 1.
  std::optional<StridedMatrices> AsMatrices() const;
  // The axes of a copy to dense memory, as Rearrangement takes them.
  std::vector<WalkAxis> CopyAxes() const;

 private:
  StridedView(const Shape& shape, int64_t offset, const StridedRuns& runs);
  static StridedView OfAxes(int64_t offset, const std::vector<StridedRuns>& axes);

  // The runs of each axis of `shape`, which has as many elements.
  std::optional<std::vector<StridedRuns>> RunsByAxis(const Shape& shape) const;

  Shape shape_;
  int64_t offset_;
  StridedRuns runs_;  // None has size 1, and no two neighbours could be one.
};

}  // namespace doppio::ops
