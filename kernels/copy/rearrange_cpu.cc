#include <utility>

#include "doppio/kernels/copy/bytes.h"
#include "doppio/kernels/copy/rearrange.h"
#include "doppio/kernels/copy/short_rows.h"
#include "doppio/kernels/copy/transpose.h"
#include "doppio/kernels/layout/runs.h"

namespace doppio::ops {
namespace {

template <class T>
void MoveRun(const T* from, const WalkAxis row, int64_t count, T* to) {
  if (row.stride_a == 1 && row.stride_b == 1) {
    std::copy_n(from, count, to);
  } else if (row.stride_a == 0 && row.stride_b == 1) {
    const T value = *from;
    if constexpr (!std::is_arithmetic_v<T>) return void(std::fill_n(to, count, value));
#pragma omp simd
    for (int64_t i = 0; i < count; ++i) to[i] = value;
  } else if (std::is_arithmetic_v<T> && row.stride_a == 2 && row.stride_b == 1) {
#pragma omp simd
    for (int64_t i = 0; i < count; ++i) to[i] = from[2 * i];
  } else {
    for (int64_t i = 0; i < count; ++i) to[i * row.stride_b] = from[i * row.stride_a];
  }
}

// Copying a string may throw, so strings are left to the calling thread.
template <class T>
Kernel RunsKernel(const Rearrangement& copy) {
  return {"strided", [copy](const Buffers& io) {
            const WalkAxis row = copy.axes.back();
            ForRuns(
                std::span(copy.axes).first(copy.axes.size() - 1), row,
                [row, from = io.in<T>(0) + copy.from, to = io.out<T>(0) + copy.to](
                    int64_t a, int64_t b, int64_t, int64_t count) {
                  MoveRun(from + a, row, count, to + b);
                },
                /*parallel=*/std::is_arithmetic_v<T>);
          }};
}

// The last axis is short, and contiguous on both sides.
Kernel ShortRowsKernel(const Rearrangement& copy) {
  return {"strided", [copy, bytes = static_cast<int64_t>(SizeOf(copy.dtype))](const Buffers& io) {
            const WalkAxis rows = copy.axes[copy.axes.size() - 2];
            const int64_t columns = copy.axes.back().size;
            const std::span outer = std::span(copy.axes).first(copy.axes.size() - 2);
            ParallelForDynamic(copy.elements() / columns, columns, [&](Share share) {
              Odometer at(outer, share.begin / rows.size);
              int64_t first = share.begin % rows.size;
              for (int64_t row = share.begin; row < share.end; at.Advance(), first = 0) {
                const int64_t count = std::min(rows.size - first, share.end - row);
                CopyShortRows(
                    io.in<std::byte>(0) + (copy.from + at.a() + first * rows.stride_a) * bytes,
                    rows.stride_a * bytes, count, columns * bytes,
                    io.out<std::byte>(0) + (copy.to + at.b() + first * rows.stride_b) * bytes,
                    rows.stride_b * bytes);
                row += count;
              }
            });
          }};
}

// A TransposeFunction for any type. Its inner loop takes the longer side.
template <class T>
void TransposeByRuns(const T* from, int64_t from_stride, int64_t rows, int64_t columns, T* to,
                     int64_t to_stride) {
  WalkAxis outer = {rows, from_stride, 1};
  WalkAxis inner = {columns, 1, to_stride};
  if (rows >= columns) std::swap(outer, inner);
  for (int64_t i = 0; i < outer.size; ++i)
    MoveRun(from + i * outer.stride_a, inner, inner.size, to + i * outer.stride_b);
}

// The source is contiguous along `columns` and the target along the last axis. Those matrices go in
// tiles, so that both what is read and what is written stay in the cache.
template <class T>
Kernel TilesKernel(Rearrangement copy, size_t contiguous, auto transpose) {
  constexpr int64_t kArea = 4096;
  constexpr int64_t kSide = 64;
  const WalkAxis rows = copy.axes.back();
  const WalkAxis columns = copy.axes[contiguous];
  copy.axes.pop_back();
  copy.axes.erase(copy.axes.begin() + static_cast<int>(contiguous));
  const auto tile_side = [](int64_t other) {
    return kArea / std::min(other, int64_t{kSide}) / 16 * 16;
  };
  const int64_t height = tile_side(columns.size);
  const int64_t width = tile_side(rows.size);
  return {"transpose", [=](const Buffers& io) {
            const int64_t down = internal::CeilDiv(rows.size, height);
            const int64_t tiles = down * internal::CeilDiv(columns.size, width);
            ParallelForDynamic(
                copy.elements() * tiles, rows.size * columns.size / tiles, [&](Share share) {
                  Odometer matrix(copy.axes, share.begin / tiles);
                  for (int64_t i = share.begin, tile = i % tiles; i < share.end; ++i) {
                    const int64_t row = tile % down * height;
                    const int64_t column = tile / down * width;
                    transpose(io.in<T>(0) + copy.from + matrix.a() + row * rows.stride_a + column,
                              rows.stride_a, std::min(height, rows.size - row),
                              std::min(width, columns.size - column),
                              io.out<T>(0) + copy.to + matrix.b() + column * columns.stride_b + row,
                              columns.stride_b);
                    if (++tile < tiles) continue;
                    tile = 0;
                    matrix.Advance();
                  }
                });
          }};
}

}  // namespace

Kernel PrepareRearrangement(const Rearrangement& copy, const CpuDevice&) {
  if (copy.dtype == DType::kString) return RunsKernel<std::string>(copy);
  const size_t contiguous =
      std::ranges::find(copy.axes, 1, &WalkAxis::stride_a) - copy.axes.begin();
  const WalkAxis& last = copy.axes.back();
  if (contiguous + 1 < copy.axes.size() && last.stride_a > 1 && last.stride_b == 1) {
    if (SizeOf(copy.dtype) == sizeof(float))
      return TilesKernel<float>(copy, contiguous, ChooseTranspose());
    constexpr int64_t kMinArea = 64;  // A smaller matrix does not repay setting up its tile.
    if (last.size * copy.axes[contiguous].size >= kMinArea) {
      return ForElementSize(copy.dtype, [&]<class T>(T) {
        return TilesKernel<T>(copy, contiguous, &TransposeByRuns<T>);
      });
    }
  }
  if (copy.axes.size() > 1 && last.stride_a == 1 && last.stride_b == 1 &&
      std::cmp_less_equal(last.size * SizeOf(copy.dtype), kShortRowBytes))
    return ShortRowsKernel(copy);
  return ForElementSize(copy.dtype, [&]<class T>(T) { return RunsKernel<T>(copy); });
}

}  // namespace doppio::ops
