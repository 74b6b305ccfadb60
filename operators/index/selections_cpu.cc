#include "doppio/kernels/copy/bytes.h"
#include "doppio/operators/index/ranking.h"
#include "doppio/operators/index/selections.h"

namespace doppio::ops {
namespace {

// Moves the best k to the front, with the kth last.
void KeepBest(Ranked* first, int64_t k, Ranked* end) {
  std::nth_element(first, first + k - 1, end);
}

// Collects the values that beat the kth best so far. Whenever `room`, of 2k, is full, it keeps the
// best k.
template <bool kLargest, class T>
void FindBest(const T* x, const RowLayout& rows, int64_t k, Ranked* room) {
  const auto ranked = [](T value, int64_t position) {
    return Ranked{kLargest ? SortKey(value) : ~SortKey(value), position};
  };
  Ranked* end = room;
  int64_t i = 0;
  for (; i < std::min(2 * k, rows.length); ++i) *end++ = ranked(x[i * rows.inner], i);
  while (i < rows.length) {
    KeepBest(room, k, end);
    end = room + k;
    const T threshold = x[end[-1].position * rows.inner];
    for (; i < rows.length; ++i) {
      const T value = x[i * rows.inner];
      if (kLargest ? value <= threshold : value >= threshold) continue;
      if (end == room + 2 * k) break;
      *end++ = ranked(value, i);
    }
  }
  KeepBest(room, k, end);
  std::sort(room, room + k);
}

template <class T>
Kernel TopKKernel(const TopK::Params& params, int threads) {
  const RowLayout rows = params.rows;
  const int64_t k = std::min(params.k, rows.length);
  const size_t worker_bytes = internal::AlignUp(2 * k * sizeof(Ranked));
  const auto find = params.largest ? &FindBest<true, T> : &FindBest<false, T>;
  const auto run = [=](const Buffers& io) {
    ParallelForDynamic(rows.rows(), rows.length, [&](Share share) {
      auto* best = reinterpret_cast<Ranked*>(io.scratch + share.worker * worker_bytes);
      for (int64_t row = share.begin; row < share.end; ++row) {
        const int64_t start = rows.Start(row);
        if (k > 0) find(io.in<T>(0) + start, rows, k, best);
        int64_t at = RowLayout{rows.outer, params.k, rows.inner}.Start(row);
        for (int64_t i = 0; i < params.k; ++i, at += rows.inner) {
          const int64_t source = i < k ? start + best[i].position * rows.inner : -1;
          io.out<T>(0)[at] = i < k ? io.in<T>(0)[source] : 0;
          io.out<int64_t>(1)[at] = i < k ? best[i].position : -1;
          if (auto* flat = io.out<int64_t>(2)) flat[at] = source;
        }
      }
    });
  };
  return {"rows", run, worker_bytes * threads};
}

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

}  // namespace

Kernel TopK::Cpu(const Params& params, const CpuDevice& cpu) {
  return kNumbers.Visit(params.dtype,
                        [&]<class T>(T) { return TopKKernel<T>(params, cpu.threads); });
}

Kernel BooleanMask::Cpu(const TensorSpec& x, const CpuDevice&) {
  if (x.dtype == DType::kString) return MaskKernel<std::string>(x.shape);
  return ForElementSize(x.dtype, [&]<class T>(T) { return MaskKernel<T>(x.shape); });
}

Kernel BooleanMaskGradient::Cpu(const Params& params, const CpuDevice&) {
  return ForElementSize(params.dy.dtype,
                        [&]<class T>(T) { return UnmaskKernel<T>(params.rows, params.dy.shape); });
}

}  // namespace doppio::ops
