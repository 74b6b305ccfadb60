#include "doppio/kernels/conv/window_matrix.h"

namespace doppio::ops {

WindowMatrix::WindowMatrix(const Convolution& conv, const StagedImages& staged, int64_t images,
                           const OutputStrides& y, Clamp clamp)
    : layout_(PackedLayoutOf(conv)),
      y_(y),
      clamp_(clamp),
      depthwise_(IsDepthwise(conv)),
      pitch_(staged.WindowAxes(images).back().stride_a) {
  FindAxes(staged.WindowAxes(images));
  FindSegments(staged.TapOffsets(), conv.window.extents.back().kernel);
}

// Merges axes wherever both X and Y allow it, so that a 1x1 convolution has a single axis.
void WindowMatrix::FindAxes(const std::array<WalkAxis, 4>& all) {
  int64_t next_step = 0;
  rows_in_place_ = y_.channel == 1;
  for (size_t i = all.size(); i-- > 0;) {
    const WalkAxis axis = {all[i].size, all[i].stride_a, y_.pixels[i]};
    if (axis.size == 1) continue;
    const bool follows = !axes_.empty() && axis.stride_b == next_step;
    rows_in_place_ = rows_in_place_ && (axes_.empty() || follows);
    next_step = axis.size * axis.stride_b;
    if (follows && axis.stride_a == axes_.front().size * axes_.front().stride_a) {
      axes_.front().size *= axis.size;
    } else {
      axes_.insert(axes_.begin(), axis);
    }
  }
  if (axes_.empty()) axes_.push_back({1, 0, 0});
}

void WindowMatrix::FindSegments(const std::vector<int64_t>& taps, int64_t width) {
  const int64_t spacing = width > 1 ? taps[1] : layout_.channels;
  const bool whole_rows = depthwise_ || spacing == layout_.channels;
  step_ = depthwise_ ? spacing : 1;
  for (size_t tap = 0; tap < taps.size(); tap += whole_rows ? width : 1)
    segments_.push_back(taps[tap]);
  segment_length_ = layout_.depth() / segments();
}

WindowMatrix::Operands WindowMatrix::OperandsOf(const Buffers& io, int64_t first_image,
                                                const float* x) const {
  const Epilogue epilogue = {io.in<float>(2), io.in<float>(3), io.in<float>(4), clamp_};
  const int64_t start = first_image * y_.pixels[0];
  return {x, io.in<float>(1), layout_.packed_group(), epilogue.From(0, start),
          io.out<float>(0) + start};
}

// A line at a time: with few channels, an odometer's step takes a tenth of a pixel's time.
WindowMatrix::Block WindowMatrix::Locate(Interval windows, int64_t skipped) const {
  const WalkAxis across = axes_.back();
  int64_t column = windows.begin % across.size;
  Odometer line({axes_.data(), axes_.size() - 1}, windows.begin / across.size);
  Block block;
  block.rows = windows.size();
  block.results[0] = line.b() + column * across.stride_b;
  for (int64_t i = 0; i < windows.size(); line.Advance(), column = 0) {
    const int64_t count = std::min(across.size - column, windows.size() - i);
    const auto fill = [=](int64_t* offsets, int64_t line_start, int64_t step) {
      int64_t offset = line_start + column * step;
#pragma GCC unroll 4
      for (int64_t j = 0; j < count; ++j, offset += step) offsets[j] = offset;
    };
    fill(&block.windows[i], line.a() - skipped, across.stride_a);
    if (!rows_in_place_) fill(&block.results[i], line.b(), across.stride_b);
    i += count;
  }
  return block;
}

void WindowMatrix::Multiply(GemmFunction multiply, const Operands& at, const Block& block,
                            Interval groups, Interval columns) const {
  const auto product = [&](int64_t group, Interval part, float* c, int64_t c_stride) {
    const int64_t filter = group * layout_.filters + part.begin;
    const GemmLhs a = LhsOf(at.x + (depthwise_ ? filter : group * layout_.channels), block);
    multiply({block.rows, part.size(), a,
              at.filters + group * at.group_elements + part.begin * layout_.depth(), c, c_stride,
              at.epilogue.From(filter, filter + block.results[0])});
  };
  if (rows_in_place_) {
    float* const y = at.y + block.results[0] + columns.begin;
    for (int64_t group = groups.begin; group < groups.end; ++group)
      product(group, columns, y + group * layout_.filters, axes_.back().stride_b);
    return;
  }

  // Groups of so few filters are scattered together, since a transpose is slow with fewer columns.
  const int64_t together = layout_.filters < 4 ? kMaxNr / layout_.filters : 1;
  alignas(64) float sums[kMaxRows * kMaxNr];
  for (int64_t group = groups.begin; group < groups.end; group += together) {
    const int64_t count = std::min(together, groups.end - group);
    for (int64_t column = columns.begin; column < columns.end; column += kMaxNr) {
      const Interval part = {column, std::min(column + kMaxNr, columns.end)};
      for (int64_t i = 0; i < count; ++i)
        product(group + i, part, sums + i * part.size(), count * part.size());
      Scatter(sums, count * part.size(), block,
              at.y + (group * layout_.filters + column) * y_.channel);
    }
  }
}

void WindowMatrix::Scatter(const float* sums, int64_t columns, const Block& block, float* y) const {
  const int64_t rows = block.rows;
  const auto& results = block.results;
  if (y_.channel == 1) {
    for (int64_t i = 0; i < rows; ++i) std::copy_n(sums + i * columns, columns, y + results[i]);
  } else if (axes_.back().stride_b == 1) {
    for (int64_t i = 0, end = 1; i < rows; i = end++) {
      if (results[rows - 1] - results[i] == rows - 1 - i) end = rows;
      while (end < rows && results[end] == results[end - 1] + 1) ++end;
      transpose_(sums + i * columns, columns, end - i, columns, y + results[i], y_.channel);
    }
  } else {
    for (int64_t column = 0; column < columns; ++column, y += y_.channel) {
      // These runs are too short and too many for the hardware prefetcher.
      for (int64_t i = 0; i < rows; i += 4) __builtin_prefetch(y + 2 * y_.channel + results[i]);
      for (int64_t i = 0; i < rows; ++i) y[results[i]] = sums[i * columns + column];
    }
  }
}

}  // namespace doppio::ops
