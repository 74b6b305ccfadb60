// A *block* of X's rows is transposed, so that a vector holds one feature of many rows. Each weight
// is then broadcast and multiplied by its feature's vector, and no lane is spent on a zero. Threads
// claim pairs of a block and a band of W, and each transposes the blocks that it needs for itself.
#include <cmath>
#include <new>

#include "doppio/kernels/sparse/product.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "doppio/kernels/sparse/product_cpu.cc"
#include <hwy/foreach_target.h>

#include "doppio/kernels/gemm/epilogue-inl.h"
#include "doppio/kernels/simd/transpose-inl.h"

HWY_BEFORE_NAMESPACE();
namespace doppio::ops::HWY_NAMESPACE {

// With more rows than this, the features of one tile would not stay in the L1 cache.
constexpr int64_t kMaxBlockRows = 2 * kLanes<float>;
constexpr int64_t kPrefetchSteps = 128;

// Adds a tile's products to the band's sums. `features` and `sums` have a row of kVectors vectors
// for each column and each row of the tile.
template <class D, int kVectors>
HWY_NOINLINE HWY_FLATTEN void MultiplySparseTile(const SparseGroup* group, const SparseGroup* end,
                                                 const float* features, float* sums) {
  const D d;
  constexpr size_t kStep = hn::MaxLanes(D());
  constexpr size_t kWidth = kVectors * kStep;
  for (; group != end; group = group->next()) {
    hn::Vec<D> terms[kGroupRows][kVectors];
    DOPPIO_UNROLL
    for (int i = 0; i < kGroupRows * kVectors; ++i) terms[i / kVectors][i % kVectors] = Zero(d);
    for (const SparseStep& step : *group) {
      __builtin_prefetch(&step + kPrefetchSteps);
      // Loads are the bottleneck, so the four columns come in one, and so may the four weights.
      const size_t columns = std::bit_cast<uint32_t>(step.columns);
      const auto multiply = [&](int row, hn::Vec<D> weight) HWY_ATTR {
        const float* feature = features + (columns >> 8 * row & 0xff) * kWidth;
        DOPPIO_UNROLL
        for (int i = 0; i < kVectors; ++i)
          terms[row][i] = MulAdd(weight, Load(d, feature + i * kStep), terms[row][i]);
      };
      if constexpr (kStep >= kGroupRows) {
        const hn::Vec<D> weights = LoadDup128(d, step.weights.data());
        multiply(0, hn::Broadcast<0>(weights));
        multiply(1, hn::Broadcast<1>(weights));
        multiply(2, hn::Broadcast<2>(weights));
        multiply(3, hn::Broadcast<3>(weights));
      } else {
        DOPPIO_UNROLL
        for (int row = 0; row < kGroupRows; ++row) multiply(row, Set(d, step.weights[row]));
      }
    }
    DOPPIO_UNROLL
    for (int row = 0; row < kGroupRows; ++row) {
      float* const sum = sums + group->rows[row] * kWidth;
      DOPPIO_UNROLL
      for (int i = 0; i < kVectors; ++i)
        Store(Add(Load(d, sum + i * kStep), terms[row][i]), d, sum + i * kStep);
    }
  }
}

#if HWY_TARGET == HWY_AVX3
// Picks a feature by the lowest byte of each lane. Highway 1.0 has no permute of two vectors.
template <int kFirst = 0, int kCount = kTileColumns>
HWY_INLINE __m512 LookUpFeatures(const Vec<float>* features, __m512i columns) {
  if constexpr (kCount == 32) {
    return _mm512_permutex2var_ps(features[kFirst / 16].raw, columns,
                                  features[kFirst / 16 + 1].raw);
  } else {
    return _mm512_mask_blend_ps(_mm512_test_epi32_mask(columns, _mm512_set1_epi32(kCount / 2)),
                                LookUpFeatures<kFirst, kCount / 2>(features, columns),
                                LookUpFeatures<kFirst + kCount / 2, kCount / 2>(features, columns));
  }
}

// For one row of X. The tile's features fit into 16 registers, where permutes look them up faster
// than loads could. A vector holds four steps, which are 20 words: every fifth has the columns.
template <>
HWY_NOINLINE HWY_FLATTEN void MultiplySparseTile<hn::CappedTag<float, 1>, 1>(
    const SparseGroup* group, const SparseGroup* end, const float* features, float* sums) {
  constexpr int64_t kStepWords = sizeof(SparseStep) / sizeof(float);
  const __m512i weight_words =
      _mm512_setr_epi32(0, 1, 2, 3, 5, 6, 7, 8, 10, 11, 12, 13, 15, 16, 17, 18);
  const __m512i column_words =
      _mm512_setr_epi32(4, 4, 4, 4, 9, 9, 9, 9, 14, 14, 14, 14, 19, 19, 19, 19);
  const __m512i column_shifts = _mm512_setr4_epi32(0, 8, 16, 24);
  Vec<float> tile[kTileColumns / 16];
  DOPPIO_UNROLL
  for (int64_t i = 0; i < kTileColumns / 16; ++i) tile[i] = Load(Tag<float>(), features + 16 * i);
  for (; group != end; group = group->next()) {
    Vec<float> terms = Splat(0.0F);
    const auto* words = reinterpret_cast<const float*>(group->begin());
    for (int64_t left = group->step_count * kStepWords; left > 0; left -= 4 * kStepWords) {
      __builtin_prefetch(words + kPrefetchSteps * kStepWords);
      __builtin_prefetch(words + kPrefetchSteps * kStepWords + 16);
      // A bit for each of the 20 words that is still in the group.
      const uint32_t inside = _bzhi_u32(0xfffff, std::min<int64_t>(left, 32));
      const __m512 low = _mm512_maskz_loadu_ps(inside, words);
      const __m512 high = _mm512_castps128_ps512(_mm_maskz_loadu_ps(inside >> 16, words + 16));
      const Vec<uint32_t> packed = {
          _mm512_castps_si512(_mm512_permutex2var_ps(low, column_words, high))};
      const Vec<uint32_t> columns = packed >> Vec<uint32_t>{column_shifts};
      terms = MulAdd(Vec<float>{_mm512_permutex2var_ps(low, weight_words, high)},
                     Vec<float>{LookUpFeatures(tile, columns.raw)}, terms);
      words += 4 * kStepWords;
    }
    const hn::Half<Tag<float>> half;
    const hn::Half<decltype(half)> quarter;
    const auto halves = Add(LowerHalf(half, terms), UpperHalf(half, terms));
    std::array<float, kGroupRows> rows;
    StoreU(Add(LowerHalf(quarter, halves), UpperHalf(quarter, halves)), quarter, rows.data());
    DOPPIO_UNROLL
    for (int row = 0; row < kGroupRows; ++row) sums[group->rows[row]] += rows[row];
  }
}
#endif

// A micro-kernel, and how many rows of X it takes.
struct SparseMicroKernel {
  int64_t width;
  void (*multiply)(const SparseGroup*, const SparseGroup*, const float*, float*);

  // The narrowest that takes `rows`.
  static SparseMicroKernel For(int64_t rows) {
    for (const SparseMicroKernel kernel :
         {Of<hn::CappedTag<float, 1>>(), Of<hn::CappedTag<float, 4>>(),
          Of<hn::CappedTag<float, 8>>(), Of<Tag<float>>()}) {
      if (rows <= kernel.width) return kernel;
    }
    return Of<Tag<float>, 2>();
  }

  template <class D, int kVectors = 1>
  static SparseMicroKernel Of() {
    return {kVectors * hn::MaxLanes(D()), &MultiplySparseTile<D, kVectors>};
  }
};

HWY_FLATTEN bool AllAreFinite(const float* values, int64_t count) {
  Mask<float> finite = IsFinite(Splat(0.0F));
  ForEachVector<float>(
      0, count, [&](auto lanes) HWY_ATTR { finite = And(finite, IsFinite(lanes.Load(values))); });
  return AllTrue(Tag<float>(), finite);
}

// A band's sums for a row of X that is not finite. In the dense product, a sum is NaN if one of
// those features meets a zero. If none does, they alone decide it.
void SumNonFinite(const SparseMatrix& w, int64_t band, const float* x, int64_t non_finite,
                  float* sums) {
  std::array<int64_t, kBandRows> met = {};
  std::fill_n(sums, kBandRows, 0.0F);
  w.ForEachWeight(band, [&](int64_t row, int64_t column, float weight) {
    if (std::isfinite(x[column]) && std::isfinite(weight)) return;
    sums[row] += weight * x[column];
    met[row] += std::isfinite(x[column]) ? 0 : 1;
  });
  for (int64_t row = 0; row < kBandRows; ++row) {
    if (met[row] < non_finite) sums[row] = std::numeric_limits<float>::quiet_NaN();
  }
}

// A block of X in a thread's scratch memory. Its transposed features follow it there, with room for
// whole tiles.
class alignas(64) TransposedBlock {
 public:
  static size_t Bytes(const SparseProduct& product) {
    const int64_t width = SparseMicroKernel::For(product.m).width;
    return sizeof(TransposedBlock) +
           width * product.w.tiles_per_band() * kTileColumns * sizeof(float);
  }

  // Does nothing if it holds these rows already.
  void Load(const float* x, int64_t rows, int64_t columns) {
    if (x == x_) return;
    x_ = x;
    rows_ = rows;
    kernel_ = SparseMicroKernel::For(rows);
    auto* const features = reinterpret_cast<float*>(this + 1);
    if (rows < kernel_.width) std::fill_n(features, columns * kernel_.width, 0.0F);
    if (rows == 1) {
      std::copy_n(x, columns, features);
    } else {
      Transpose(x, columns, rows, columns, features, kernel_.width);
    }
    non_finite_ = {};
    if (AllAreFinite(features, columns * kernel_.width)) return;
    for (int64_t row = 0; row < rows; ++row, x += columns)
      non_finite_[row] = std::count_if(x, x + columns, [](float v) { return !std::isfinite(v); });
  }

  // `epilogue` and `y` are for the block's first row, and the band's first output.
  HWY_FLATTEN void Multiply(const SparseMatrix& w, int64_t band, const Epilogue epilogue,
                            float* y) const {
    HWY_ALIGN_MAX float by_output[kBandRows * kMaxBlockRows];
    HWY_ALIGN_MAX float by_row[kMaxBlockRows * kBandRows];
    const SparseSize& size = w.size();
    // The rows of Y lie too far apart for the hardware to prefetch.
    const float* const fetched = epilogue.residual != nullptr ? epilogue.residual : y;
    for (int64_t row = 0; row < rows_; ++row) {
      for (int64_t i = 0; i < kBandRows; i += 16)
        __builtin_prefetch(fetched + row * size.rows + i, 0, 2);
    }
    Sum(w, band, by_output, /*spare=*/by_row);
    const int64_t width = kernel_.width;
    if (width > 1) Transpose(by_output, width, kBandRows, width, by_row, kBandRows);

    const int64_t outputs = std::min(kBandRows, size.rows - band * kBandRows);
    for (int64_t row = 0; row < rows_; ++row) {
      float* const sums = width > 1 ? by_row + row * kBandRows : by_output;
      if (non_finite_[row] > 0)
        SumNonFinite(w, band, x_ + row * size.columns, non_finite_[row], sums);
      const int64_t offset = row * size.rows;
      ForEachVector<float>(0, outputs, [&](auto lanes) HWY_ATTR {
        lanes.Store(ApplyEpilogue(lanes.Load(sums), epilogue, lanes, offset), y + offset);
      });
    }
  }

 private:
  // A band of very many tiles is summed in parts, which keeps it accurate.
  void Sum(const SparseMatrix& w, int64_t band, float* sums, float* spare) const {
    const int64_t count = kBandRows * kernel_.width;
    const int64_t tiles = w.size().tiles_per_band();
    const auto* const features = reinterpret_cast<const float*>(this + 1);
    for (int64_t first = 0; first < tiles; first += kBlocksPerSum) {
      float* const part = first == 0 ? sums : spare;
      std::fill_n(part, count, 0.0F);
      for (int64_t i = first; i < std::min(first + kBlocksPerSum, tiles); ++i) {
        kernel_.multiply(w.Tile(band * tiles + i), w.Tile(band * tiles + i + 1),
                         features + i * kTileColumns * kernel_.width, part);
      }
      for (int64_t i = 0; first > 0 && i < count; ++i) sums[i] += part[i];
    }
  }

  const float* x_ = nullptr;
  int64_t rows_ = 0;
  SparseMicroKernel kernel_ = {};
  std::array<int64_t, kMaxBlockRows> non_finite_ = {};  // How many such features each row has.
};

Kernel SparseProductKernel(const SparseProduct& product, const CpuDevice& cpu) {
  const size_t block_bytes = TransposedBlock::Bytes(product);
  const int64_t pieces = internal::CeilDiv(product.m, kMaxBlockRows) * product.w.bands();
  const int64_t workers = std::min<int64_t>(cpu.threads, pieces);
  const auto run = [=](const Buffers& io) HWY_ATTR {
    const SparseSize& size = product.w;
    const SparseMatrix w(size, io.inputs[1]);
    const Epilogue epilogue = {io.in<float>(2), io.in<float>(3), io.in<float>(4), product.clamp};
    for (int64_t i = 0; i < workers; ++i) new (io.scratch + i * block_bytes) TransposedBlock;
    const int64_t bands = size.bands();
    const int64_t work = size.weights / bands + kBandRows * std::min(product.m, kMaxBlockRows);
    ParallelForDynamic(pieces, work, [&](Share share) HWY_ATTR {
      auto& block = *reinterpret_cast<TransposedBlock*>(io.scratch + share.worker * block_bytes);
      for (int64_t i = share.begin; i < share.end; ++i) {
        const int64_t row = i / bands * kMaxBlockRows;
        const int64_t band = i % bands;
        const int64_t offset = row * size.rows + band * kBandRows;
        const int64_t rows = std::min(kMaxBlockRows, product.m - row);
        block.Load(io.in<float>(0) + row * size.columns, rows, size.columns);
        block.Multiply(w, band, epilogue.From(band * kBandRows, offset), io.out<float>(0) + offset);
      }
    });
  };
  return {"sparse", run, workers * block_bytes};
}

int64_t GetSparseLanes() { return kLanes<float>; }

}  // namespace doppio::ops::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace doppio::ops {

HWY_EXPORT(SparseProductKernel);
HWY_EXPORT(GetSparseLanes);

Kernel PrepareSparseProduct(const SparseProduct& product, const CpuDevice& cpu) {
  return HWY_DYNAMIC_DISPATCH(SparseProductKernel)(product, cpu);
}

int64_t SparseProductLanes() { return HWY_DYNAMIC_DISPATCH(GetSparseLanes)(); }

}  // namespace doppio::ops
#endif
