// Attention's products for one query, with only the rows of K or V that a list of keys names.
#if defined(DOPPIO_ATTENTION_SPARSE_PRODUCTS_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef DOPPIO_ATTENTION_SPARSE_PRODUCTS_INL_H_
#undef DOPPIO_ATTENTION_SPARSE_PRODUCTS_INL_H_
#else
#define DOPPIO_ATTENTION_SPARSE_PRODUCTS_INL_H_
#endif

#include <span>

#include "doppio/kernels/simd/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace doppio::ops::HWY_NAMESPACE {

using KeyList = std::span<const int32_t>;

// K, V or a gradient of theirs, for one head.
template <class T>
struct KeyRows {
  T* first;
  int64_t width;
  int64_t stride = width;

  T* operator[](int64_t key) const { return first + key * stride; }
};

// Calls `body(lanes)` over a row, with arrays of as many vectors as fit into registers.
template <class T, class Body>
HWY_INLINE void ForEachStrip(int64_t width, const Body& body) {
  using Full = FullLanes<T>;
  constexpr int64_t kStep = kLanes<T>;
  int64_t i = 0;
  for (; i + 4 * kStep <= width; i += 4 * kStep)
    body(std::array{Full{i}, Full{i + kStep}, Full{i + 2 * kStep}, Full{i + 3 * kStep}});
  if (i + 2 * kStep <= width) {
    body(std::array{Full{i}, Full{i + kStep}});
    i += 2 * kStep;
  }
  ForEachVector<T>(i, width, [&](auto lanes) HWY_ATTR { body(std::array{lanes}); });
}

// dots[i * stride] = dot(x, rows[keys[i]])
template <class T>
HWY_NOINLINE HWY_FLATTEN void DotRows(const T* x, KeyRows<const T> rows, KeyList keys, T* dots,
                                      int64_t stride) {
  // Four rows share each load of x. Past the end they repeat the last key.
  constexpr size_t kTogether = 4;
  for (size_t first = 0; first < keys.size(); first += kTogether) {
    std::array<const T*, kTogether> row;
    std::array<size_t, kTogether> index;
    std::array<Vec<T>, kTogether> sums;
    DOPPIO_UNROLL
    for (size_t i = 0; i < kTogether; ++i) {
      index[i] = std::min(first + i, keys.size() - 1);
      row[i] = rows[keys[index[i]]];
      sums[i] = Splat<T>(0);
    }
    ForEachVector<T>(0, rows.width, [&](auto lanes) HWY_ATTR {
      DOPPIO_UNROLL
      for (size_t i = 0; i < kTogether; ++i)
        sums[i] = MulAdd(lanes.Load(x), lanes.Load(row[i]), sums[i]);
    });
    DOPPIO_UNROLL
    for (size_t i = 0; i < kTogether; ++i)
      dots[index[i] * stride] = GetLane(SumOfLanes(Tag<T>(), sums[i]));
  }
}

// y = the sum of weights[i] * rows[keys[i]]. Short partial sums keep a long one accurate.
template <class T>
HWY_NOINLINE HWY_FLATTEN void SumRows(const T* weights, KeyRows<const T> rows, KeyList keys, T* y) {
  constexpr size_t kTerms = 128;
  for (size_t first = 0; first == 0 || first < keys.size(); first += kTerms) {
    const size_t end = std::min(keys.size(), first + kTerms);
    ForEachStrip<T>(rows.width, [&]<class L, size_t kSize>(std::array<L, kSize> strip) HWY_ATTR {
      std::array<Vec<T>, kSize> sums;
      DOPPIO_UNROLL
      for (Vec<T>& sum : sums) sum = Splat<T>(0);
      for (size_t i = first; i < end; ++i) {
        DOPPIO_UNROLL
        for (size_t j = 0; j < kSize; ++j)
          sums[j] = MulAdd(Splat(weights[i]), strip[j].Load(rows[keys[i]]), sums[j]);
      }
      DOPPIO_UNROLL
      for (size_t j = 0; j < kSize; ++j)
        strip[j].Store(first == 0 ? sums[j] : sums[j] + strip[j].Load(y), y);
    });
  }
}

// rows[keys[i]] += weights[i] * x
template <class T>
HWY_NOINLINE HWY_FLATTEN void AddToRows(const T* weights, const T* x, KeyList keys,
                                        KeyRows<T> rows) {
  ForEachStrip<T>(rows.width, [&]<class L, size_t kSize>(std::array<L, kSize> strip) HWY_ATTR {
    std::array<Vec<T>, kSize> factors;
    DOPPIO_UNROLL
    for (size_t j = 0; j < kSize; ++j) factors[j] = strip[j].Load(x);
    for (size_t i = 0; i < keys.size(); ++i) {
      T* row = rows[keys[i]];
      const Vec<T> weight = Splat(weights[i]);
      DOPPIO_UNROLL
      for (size_t j = 0; j < kSize; ++j)
        strip[j].Store(MulAdd(weight, factors[j], strip[j].Load(row)), row);
    }
  });
}

// to += from
template <class T>
HWY_NOINLINE HWY_FLATTEN void AddInto(const T* from, int64_t count, T* to) {
  ForEachVector<T>(
      0, count, [=](auto lanes) HWY_ATTR { lanes.Store(lanes.Load(to) + lanes.Load(from), to); });
}

}  // namespace doppio::ops::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
