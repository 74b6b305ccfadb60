#include "doppio/operators/common/bytes.h"
#include "doppio/operators/common/runs.h"
#include "doppio/operators/movement/rearrange.h"
#include "doppio/operators/movement/transpose.h"

namespace doppio::ops {
namespace {

template <class T>
void MoveRun(const T* from, const WalkAxis row, int64_t count, T* to) {
  constexpr int64_t kShort = 8;  // Up to here a call costs more than the copy.
  if (row.stride_a == 1 && row.stride_b == 1 && count > kShort) {
    std::copy_n(from, count, to);
  } else if (row.stride_a == 0 && row.stride_b == 1) {
    const T value = *from;
    if constexpr (!std::is_arithmetic_v<T>) return void(std::fill_n(to, count, value));
#pragma omp simd
    for (int64_t i = 0; i < count; ++i) to[i] = value;
  } else {
    for (int64_t i = 0; i < count; ++i) to[i * row.stride_b] = from[i * row.stride_a];
  }
}

// Copying a string may throw, which only the calling thread can survive.
template <class T>
Kernel RunsKernel(const Rearrangement& plan) {
  return {"strided", [plan](const Buffers& io) {
            const WalkAxis row = plan.axes.back();
            ForRuns(
                std::span(plan.axes).first(plan.axes.size() - 1), row,
                [row, from = io.in<T>(0) + plan.from, to = io.out<T>(0) + plan.to](
                    int64_t a, int64_t b, int64_t, int64_t count) {
                  MoveRun(from + a, row, count, to + b);
                },
                /*parallel=*/std::is_arithmetic_v<T>);
          }};
}

// The source is contiguous along `columns` and the target along the last axis. Those matrices go in
// tiles, so that both what is read and what is written stay in the cache.
Kernel TilesKernel(Rearrangement plan, size_t contiguous) {
  constexpr int64_t kArea = 4096;
  constexpr int64_t kSide = 64;
  const WalkAxis rows = plan.axes.back();
  const WalkAxis columns = plan.axes[contiguous];
  plan.axes.pop_back();
  plan.axes.erase(plan.axes.begin() + static_cast<int>(contiguous));
  const auto side_beside = [](int64_t other) {
    return kArea / std::min(other, int64_t{kSide}) / 16 * 16;
  };
  const int64_t height = side_beside(columns.size);
  const int64_t width = side_beside(rows.size);
  return {"transpose", [=, transpose = ChooseTranspose()](const Buffers& io) {
            const int64_t down = internal::CeilDiv(rows.size, height);
            const int64_t tiles = down * internal::CeilDiv(columns.size, width);
            ParallelForDynamic(
                plan.elements() * tiles, rows.size * columns.size / tiles, [&](Share share) {
                  Odometer matrix(plan.axes, share.begin / tiles);
                  for (int64_t i = share.begin, tile = i % tiles; i < share.end; ++i) {
                    const int64_t row = tile % down * height;
                    const int64_t column = tile / down * width;
                    transpose(
                        io.in<float>(0) + plan.from + matrix.a() + row * rows.stride_a + column,
                        rows.stride_a, std::min(height, rows.size - row),
                        std::min(width, columns.size - column),
                        io.out<float>(0) + plan.to + matrix.b() + column * columns.stride_b + row,
                        columns.stride_b);
                    if (++tile < tiles) continue;
                    tile = 0;
                    matrix.Advance();
                  }
                });
          }};
}

}  // namespace

Kernel PrepareRearrangement(const Rearrangement& plan, const CpuDevice&) {
  if (plan.dtype == DType::kString) return RunsKernel<std::string>(plan);
  const size_t contiguous =
      std::ranges::find(plan.axes, 1, &WalkAxis::stride_a) - plan.axes.begin();
  const WalkAxis& last = plan.axes.back();
  if (SizeOf(plan.dtype) == sizeof(float) && contiguous + 1 < plan.axes.size() &&
      last.stride_a > 1 && last.stride_b == 1)
    return TilesKernel(plan, contiguous);
  return ForElementSize(plan.dtype, [&]<class T>(T) { return RunsKernel<T>(plan); });
}

}  // namespace doppio::ops
