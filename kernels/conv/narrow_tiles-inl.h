// The micro-kernel of a NarrowProduct. Its columns are cut into *strips* of a few vectors, and a
// strip into *tiles* of a few rows, whose sums stay in registers. A *step* multiplies `fold`
// elements of each row of a tile with one row of the folded B.
#if defined(DOPPIO_CONV_NARROW_TILES_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef DOPPIO_CONV_NARROW_TILES_INL_H_
#undef DOPPIO_CONV_NARROW_TILES_INL_H_
#else
#define DOPPIO_CONV_NARROW_TILES_INL_H_
#endif

#include <cstring>
#include <memory>

#include "doppio/kernels/gemm/epilogue-inl.h"

HWY_BEFORE_NAMESPACE();
namespace doppio::ops::HWY_NAMESPACE {

#if HWY_TARGET == HWY_AVX3 || HWY_TARGET == HWY_AVX2

constexpr int64_t kMaxVectors = 3;  // Of a strip.

constexpr int64_t TileRows(int64_t vectors) {
  return kLanes<float> == 16 || vectors == 1 ? 8 : 12 / vectors;
}

// Three vectors use each element of A often enough as it is, and AVX2 has too few registers.
constexpr bool CanSlide(int64_t fold, int64_t vectors) {
  return kLanes<float> == 16 && fold <= 2 && vectors <= 2;
}

// kFold consecutive elements, over and over.
template <int64_t kFold>
HWY_INLINE V LoadRepeated(const float* first) {
  if constexpr (kFold == 1) return F32(*first);
  if constexpr (kFold == 4) return LoadDup128(Tag<float>(), first);
  double pair;
  std::memcpy(&pair, first, sizeof(pair));
  return BitCast(Tag<float>(), Splat(pair));
}

// The sums of each kFold neighbouring lanes, in kFold vectors.
template <int64_t kFold>
HWY_INLINE V Unfolded(const V* sums) {
  if constexpr (kFold == 1) {
    return *sums;
  } else {
    const V low = Unfolded<kFold / 2>(sums);
    const V high = Unfolded<kFold / 2>(sums + kFold / 2);
    return ConcatEven(Tag<float>(), high, low) + ConcatOdd(Tag<float>(), high, low);
  }
}

// A masked store costs no more than a plain one only with AVX-512.
constexpr bool kMasksLastVector = kLanes<float> == 16;

// A tile's results are rows of `width` without gaps, which it stores a vector at a time.
constexpr bool TilesCanWrite(int64_t width, int64_t columns, int64_t c_stride) {
  if (width % kLanes<float> == 0) return columns == width || kMasksLastVector;
  return columns == width && c_stride == width;
}

// The arguments of MultiplyTiles. Its rows make whole tiles, and perhaps a half.
struct Strip {
  const float* a;
  std::span<const int64_t> row_offsets;
  std::span<const int64_t> segments;
  int64_t length;
  // From a row to the next if they slide, and otherwise 0.
  int64_t pitch;
  std::array<const float*, kMaxVectors> b;
  // C must be one that TilesCanWrite.
  int64_t columns;
  float* c;
  int64_t c_stride;
  // Its scales and shifts are for `fold` rows without gaps. It has both or neither.
  Epilogue epilogue;
};

template <int64_t kCount, class Body>
HWY_INLINE void Unrolled(const Body& body) {
#pragma GCC unroll 24
  for (int64_t i = 0; i < kCount; ++i) body(i);
}

template <int64_t kFold, int64_t kVectors, int64_t kRows>
HWY_INLINE void SumTile(const Strip& strip, const int64_t* row_offsets, V* sums) {
  std::array<const float*, kRows> rows;
  Unrolled<kRows>([&](int64_t i) { rows[i] = strip.a + row_offsets[i]; });
  Unrolled<kRows * kVectors>([&](int64_t i) HWY_ATTR { sums[i] = F32(0); });
  int64_t k = 0;
  const auto step = [&](const auto& load) HWY_ATTR {
    std::array<V, kVectors> factors;
    Unrolled<kVectors>([&](int64_t j)
                           HWY_ATTR { factors[j] = LoadU(Tag<float>(), strip.b[j] + k); });
    Unrolled<kRows>([&](int64_t i) HWY_ATTR {
      const V terms = load(rows[i]);
      V* const row = sums + i * kVectors;
      Unrolled<kVectors>([&](int64_t j) HWY_ATTR { row[j] = MulAdd(terms, factors[j], row[j]); });
    });
    k += kPanelWidth;
  };
  // The terms that a last step repeats are masked: a weight of zero would turn an infinity to NaN.
  const int64_t rest = strip.length & (kFold - 1);
  const auto unseen =
      RebindMask(Tag<float>(), And(Iota(Tag<int32_t>(), 0), Splat<int32_t>(kFold - 1)) >
                                   Splat<int32_t>(kFold - 1 - rest));
  const int64_t* segment = strip.segments.data();
  do {
    int64_t at = *segment;
    const int64_t end = at + strip.length - rest;
    do {
      step([=](const float* row) HWY_ATTR { return LoadRepeated<kFold>(row + at); });
    } while ((at += kFold) != end);
    if (rest == 0) continue;
    step([=](const float* row) HWY_ATTR {
      return IfThenElseZero(unseen, LoadRepeated<kFold>(row + (end + rest - kFold)));
    });
  } while (++segment != std::to_address(strip.segments.end()));
}

// The same for sliding rows. An element of A is loaded once for all three rows that hold it.
template <int64_t kFold, int64_t kVectors, int64_t kRows>
HWY_INLINE void SumSlidingTile(const Strip& strip, int64_t first_offset, V* sums) {
  const int64_t pitch = strip.pitch;
  // A line of a window is one segment, unless other groups' channels lie between its pixels.
  const int64_t channels = std::min(pitch, strip.length);
  const int64_t segments_per_line = channels == pitch ? 1 : 3;
  const int64_t tap = channels / kFold * kPanelWidth;
  Unrolled<kRows * kVectors>([&](int64_t i) HWY_ATTR { sums[i] = F32(0); });
  int64_t k = 0;
  const int64_t* segment = strip.segments.data();
  do {
    const float* start = strip.a + first_offset + *segment;
    const float* const end = start + channels;
    do {
      std::array<V, 3 * kVectors> factors;
      Unrolled<3 * kVectors>([&](int64_t j) HWY_ATTR {
        factors[j] = LoadU(Tag<float>(), strip.b[j % kVectors] + k + j / kVectors * tap);
      });
      const float* x = start;
      Unrolled<kRows + 2>([&](int64_t q) HWY_ATTR {
        // Without this, GCC keeps an offset for each row, for which there are too few registers.
        if (q % 3 == 0) asm("" : "+r"(x));
        const V terms = LoadRepeated<kFold>(x + q % 3 * pitch);
        if (q % 3 == 2) x += 3 * pitch;
        Unrolled<3 * kVectors>([&](int64_t j) HWY_ATTR {
          const int64_t i = q - j / kVectors;
          if (i < 0 || i >= kRows) return;
          V& sum = sums[i * kVectors + j % kVectors];
          sum = MulAdd(terms, factors[j], sum);
        });
      });
      k += kPanelWidth;
    } while ((start += kFold) != end);
    k += 2 * tap;
  } while ((segment += segments_per_line) != std::to_address(strip.segments.end()));
}

// As in ApplyEpilogue, but with each choice made once for the whole tile.
template <int64_t kFold, int64_t kVectors, int64_t kRows>
HWY_INLINE void StoreTile(const Strip& strip, int64_t first, V* sums) {
  constexpr int64_t kWidth = kVectors * kLanes<float> / kFold;
  constexpr int64_t kResults = kRows * kVectors / kFold;
  const auto update = [&](const auto& next) HWY_ATTR {
    Unrolled<kResults>([&](int64_t i) HWY_ATTR { sums[i] = next(i); });
  };
  const int64_t c_stride = kWidth % kLanes<float> == 0 ? strip.c_stride : kWidth;
  const int64_t last_lanes = strip.columns - (kWidth - kLanes<float>);
  // Calls `body(sum, lanes)`, with each vector's place in C.
  const auto for_each_place = [&](const auto& body) HWY_ATTR {
    Unrolled<kResults>([&](int64_t i) HWY_ATTR {
      const int64_t column = i * kLanes<float> % kWidth;
      const int64_t index = i * kLanes<float> / kWidth * c_stride + column;
      if (kMasksLastVector && kWidth % kLanes<float> == 0 && column + kLanes<float> == kWidth) {
        body(sums[i], PartialLanes<float>{index, last_lanes});
      } else {
        body(sums[i], FullLanes<float>{index});
      }
    });
  };
  const Epilogue& epilogue = strip.epilogue;
  update([&](int64_t i) HWY_ATTR { return Unfolded<kFold>(&sums[i * kFold]); });
  if (epilogue.shift != nullptr) {
    update([&](int64_t i) HWY_ATTR {
      const FullLanes<float> lanes = {i % kVectors * kLanes<float>};
      return MulAdd(sums[i], lanes.Load(epilogue.scale), lanes.Load(epilogue.shift));
    });
  }
  if (epilogue.residual != nullptr) {
    const float* residual = epilogue.residual + first * c_stride;
    for_each_place([&](V& sum, auto lanes) HWY_ATTR { sum += lanes.Load(residual); });
  }
  if (epilogue.clamp.has_low())
    update([&](int64_t i) HWY_ATTR { return AtLeast(sums[i], epilogue.clamp.low); });
  if (epilogue.clamp.has_high())
    update([&](int64_t i) HWY_ATTR { return AtMost(sums[i], epilogue.clamp.high); });
  float* const c = strip.c + first * c_stride;
  for_each_place([&](V sum, auto lanes) HWY_ATTR { lanes.Store(sum, c); });
}

// Computes the rows from `first` on and moves `first` past them, if they make such a tile.
template <int64_t kFold, int64_t kVectors, int64_t kRows, bool kSliding>
HWY_INLINE bool TryTile(const Strip& strip, int64_t& first) {
  if (first + kRows > std::ssize(strip.row_offsets)) return false;
  const int64_t* offsets = &strip.row_offsets[first];
  std::array<V, kRows * kVectors> sums;
  if constexpr (kSliding) {
    if (offsets[kRows - 1] - offsets[0] != (kRows - 1) * strip.pitch || strip.pitch == 0)
      return false;
    SumSlidingTile<kFold, kVectors, kRows>(strip, offsets[0], sums.data());
  } else {
    SumTile<kFold, kVectors, kRows>(strip, offsets, sums.data());
  }
  StoreTile<kFold, kVectors, kRows>(strip, first, sums.data());
  first += kRows;
  return true;
}

template <int64_t kFold, int64_t kVectors>
HWY_NOINLINE HWY_FLATTEN void MultiplyTiles(const Strip& strip) {
  constexpr int64_t kRows = TileRows(kVectors);
  for (int64_t first = 0; first < std::ssize(strip.row_offsets);) {
    if constexpr (CanSlide(kFold, kVectors)) {
      if constexpr (kVectors == 1) {
        if (TryTile<kFold, kVectors, 2 * kRows, true>(strip, first)) continue;
      }
      if (TryTile<kFold, kVectors, kRows, true>(strip, first)) continue;
    }
    if (!TryTile<kFold, kVectors, kRows, false>(strip, first))
      TryTile<kFold, kVectors, kRows / 2, false>(strip, first);
  }
}

#endif

}  // namespace doppio::ops::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
