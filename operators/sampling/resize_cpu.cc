// Each pass looks its taps up in a table. It is bound by memory, so the compiler's vectors will do.
#include "doppio/operators/sampling/resize.h"
#include "doppio/runtime/cpu/threads.h"
#include "doppio/runtime/tensor/memory.h"

namespace doppio::ops {
namespace {

class ResizePass {
 public:
  explicit ResizePass(const AxisResize& axis)
      : axis_(axis), taps_(axis.taps()), doubles_(taps_ == 1) {
    const int64_t entries = Shape{axis.out, taps_}.elements();
    internal::RequireWithinMemoryCap(entries * sizeof(Tap));
    table_.reserve(entries);
    for (int64_t position = 0; position < axis.out; ++position) {
      if (axis.IsFilled(position)) filled_.push_back(position);
      axis.ForEachTap(position, [&](int64_t index, double weight) {
        table_.push_back({index * axis.inner, static_cast<float>(weight)});
      });
      doubles_ = doubles_ && table_.back().offset == position / 2;
    }
  }

  void operator()(const Buffers& io) const {
    const int64_t inner = axis_.inner;
    ParallelForDynamic(axis_.outer * axis_.out, inner * taps_, [&](Share share) {
      for (int64_t line = share.begin / axis_.out; line * axis_.out < share.end; ++line) {
        const float* x = io.in<float>(0) + line * axis_.in * inner;
        float* y = io.out<float>(0) + line * axis_.out * inner;
        const int64_t begin = std::max<int64_t>(share.begin - line * axis_.out, 0);
        const int64_t end = std::min(share.end - line * axis_.out, axis_.out);
        inner == 1 ? BlendElements(x, begin, end, y) : BlendRows(x, begin, end, y);
        for (auto at = std::ranges::lower_bound(filled_, begin); at != filled_.end() && *at < end;
             ++at)
          std::fill_n(y + *at * inner, inner, axis_.fill);
      }
    });
  }

 private:
  struct Tap {
    int64_t offset;
    float weight;

    float Of(const float* x) const { return weight * x[offset]; }
  };

  void BlendElements(const float* x, int64_t begin, int64_t end, float* y) const {
    const Tap* tap = &table_[begin * taps_];
    if (doubles_ && begin % 2 == 0 && end % 2 == 0) {
#pragma omp simd
      for (int64_t i = begin / 2; i < end / 2; ++i) y[2 * i] = y[2 * i + 1] = x[i];
    } else if (taps_ == 1) {
      for (int64_t i = begin; i < end; ++i, ++tap) y[i] = x[tap->offset];
    } else if (taps_ == 2) {
      for (int64_t i = begin; i < end; ++i, tap += 2) y[i] = tap[0].Of(x) + tap[1].Of(x);
    } else {
      for (int64_t i = begin; i < end; ++i) {
        float sum = 0;
        for (const Tap* last = tap + taps_; tap != last; ++tap) sum += tap->Of(x);
        y[i] = sum;
      }
    }
  }

  void BlendRows(const float* x, int64_t begin, int64_t end, float* y) const {
    const int64_t length = axis_.inner;
    for (int64_t position = begin; position < end; ++position) {
      const Tap* taps = &table_[position * taps_];
      float* row = y + position * length;
      if (taps_ == 1) {
        std::copy_n(x + taps->offset, length, row);
        continue;
      }
      const Tap first = taps[0];
      const Tap second = taps[1];
#pragma omp simd
      for (int64_t i = 0; i < length; ++i) row[i] = first.Of(x + i) + second.Of(x + i);
      for (const Tap next : std::span(taps + 2, taps + taps_)) {
#pragma omp simd
        for (int64_t i = 0; i < length; ++i) row[i] += next.Of(x + i);
      }
    }
  }

  AxisResize axis_;
  int64_t taps_;
  bool doubles_;  // Whether it repeats each element once, as most upsampling does.
  std::vector<Tap> table_;
  std::vector<int64_t> filled_;
};

}  // namespace

Kernel Resize::Cpu(const Params& params, const CpuDevice& cpu) {
  return PrepareResize(params, cpu, [](const AxisResize& pass) {
    return Kernel{"table", ResizePass(pass)};
  });
}

}  // namespace doppio::ops
