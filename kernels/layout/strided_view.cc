#include "doppio/kernels/layout/strided_view.h"

#include <algorithm>

namespace doppio::ops {

StridedView::StridedView(const Shape& shape, int64_t offset, const StridedRuns& runs)
    : shape_(shape), offset_(offset) {
  for (const StridedRun& run : runs) {
    if (run.size == 1) continue;
    if (!runs_.empty() && runs_.back().stride == run.size * run.stride) {
      runs_.back() = {runs_.back().size * run.size, run.stride};
    } else {
      runs_.push_back(run);
    }
  }
}

StridedView StridedView::OfAxes(int64_t offset, const std::vector<StridedRuns>& axes) {
  std::vector<int64_t> sizes;
  StridedRuns runs;
  for (const StridedRuns& axis : axes) {
    int64_t& size = sizes.emplace_back(1);
    for (const StridedRun& run : axis) size *= runs.emplace_back(run).size;
  }
  return {Shape(sizes), offset, runs};
}

std::optional<std::vector<StridedRuns>> StridedView::RunsByAxis(const Shape& shape) const {
  std::vector<StridedRuns> axes(shape.rank());
  StridedRuns left = runs_;
  for (int axis = shape.rank() - 1; axis >= 0; --axis) {
    for (int64_t missing = shape[axis]; missing > 1;) {
      StridedRun& run = left.back();
      const int64_t taken = std::min(missing, run.size);
      if (missing % taken != 0 || run.size % taken != 0) return std::nullopt;
      axes[axis].insert(axes[axis].begin(), {taken, run.stride});
      missing /= taken;
      run = {run.size / taken, run.stride * taken};
      if (run.size == 1) left.pop_back();
    }
  }
  return axes;
}

bool StridedView::IsDense() const {
  return offset_ == 0 && (runs_.empty() || (runs_.size() == 1 && runs_[0].stride == 1));
}

std::optional<std::vector<int64_t>> StridedView::strides() const {
  const auto axes = RunsByAxis(shape_);
  if (!axes) return std::nullopt;
  std::vector<int64_t> strides;
  for (const StridedRuns& axis : *axes) {
    if (axis.size() > 1) return std::nullopt;
    strides.push_back(axis.empty() ? 0 : axis[0].stride);
  }
  return strides;
}

std::optional<StridedView> StridedView::Permuted(std::span<const int64_t> order) const {
  const auto axes = RunsByAxis(shape_);
  if (!axes) return std::nullopt;
  std::vector<StridedRuns> permuted;
  for (const int64_t axis : order) permuted.push_back((*axes)[axis]);
  return OfAxes(offset_, permuted);
}

std::optional<StridedView> StridedView::Sliced(int axis, int64_t start, int64_t count,
                                               int64_t step) const {
  if (count == shape_[axis] && (step == 1 || count == 1)) return *this;
  auto axes = RunsByAxis(shape_);
  if (!axes || (*axes)[axis].size() != 1) return std::nullopt;
  const int64_t stride = (*axes)[axis][0].stride;
  (*axes)[axis] = {{count, count > 1 ? stride * step : 0}};
  return OfAxes(offset_ + start * stride, *axes);
}

std::optional<StridedView> StridedView::BroadcastTo(const Shape& shape) const {
  auto axes = RunsByAxis(shape_);
  if (!axes) return std::nullopt;
  axes->insert(axes->begin(), shape.rank() - shape_.rank(), {});
  for (int axis = 0; axis < shape.rank(); ++axis) {
    if ((*axes)[axis].empty()) (*axes)[axis] = {{shape[axis], 0}};
  }
  return OfAxes(offset_, *axes);
}

StridedView StridedView::Inverse(const Shape& shape) const {
  std::vector<WalkAxis> axes = CopyAxes();
  std::ranges::sort(axes, std::greater(), &WalkAxis::stride_a);
  StridedRuns runs;
  for (const WalkAxis& axis : axes) runs.push_back({axis.size, axis.stride_b});
  return {shape, 0, runs};
}

std::optional<StridedMatrices> StridedView::AsMatrices() const {
  const int rank = shape_.rank();
  const int64_t rows = rank > 1 ? shape_[rank - 2] : 1;
  const int64_t columns = rank > 0 ? shape_[rank - 1] : 1;
  const auto axes = RunsByAxis({shape_.elements() / (rows * columns), rows, columns});
  if (!axes || (*axes)[1].size() > 1 || (*axes)[2].size() > 1) return std::nullopt;
  return StridedMatrices{offset_, (*axes)[0], rows > 1 ? (*axes)[1][0].stride : 0,
                         columns > 1 ? (*axes)[2][0].stride : 1};
}

std::vector<WalkAxis> StridedView::CopyAxes() const {
  std::vector<WalkAxis> axes;
  int64_t dense_stride = shape_.elements();
  for (const StridedRun& run : runs_)
    axes.push_back({run.size, run.stride, dense_stride /= run.size});
  return axes;
}

}  // namespace doppio::ops
