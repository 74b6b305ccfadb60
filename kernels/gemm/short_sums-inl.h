// The integer micro-kernel for x86 without VNNI.
//
// pmaddubsw multiplies bytes and adds each pair of products in 16 bits, where the sum may saturate.
// But activations are at most 255, so a 16-bit sum is exact whenever its positive weights add up to
// at most 128, and its negative ones too. Packing checks that for each quad of a panel, and writes
// a *plan*. Quads that fail are multiplied in two halves. Quads of small weights, which most
// trained ones are, go into groups of two or four that share their 16-bit sums, and save widening
// them.
#if defined(DOPPIO_GEMM_SHORT_SUMS_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef DOPPIO_GEMM_SHORT_SUMS_INL_H_
#undef DOPPIO_GEMM_SHORT_SUMS_INL_H_
#else
#define DOPPIO_GEMM_SHORT_SUMS_INL_H_
#endif

#include "doppio/kernels/gemm/integer_tile-inl.h"

#ifdef DOPPIO_X86
HWY_BEFORE_NAMESPACE();
namespace doppio::ops::HWY_NAMESPACE {

// The depth is cut into slices, whose part of a panel stays in the first-level cache.
constexpr int64_t kSliceQuads = 256;
constexpr int64_t kShortSumRows = std::min<int64_t>(8 / kQuadVectors, 6);

struct alignas(64) SlicePlan {
  // `order` lists the quads in groups of four, then of two, then alone, and then those that fail.
  // These are the ends of its four parts.
  std::array<uint16_t, 4> ends;
  std::array<uint8_t, kSliceQuads> order;
};

inline int64_t ShortSumPlanBytes(int64_t quads) {
  return internal::CeilDiv(quads, kSliceQuads) * int64_t{sizeof(SlicePlan)};
}

HWY_INLINE Quads PairProducts(Quads a, Quads b) {
  return Quads{DOPPIO_X86(maddubs_epi16)(a.raw, b.raw)};
}
HWY_INLINE Quads AddShorts(Quads a, Quads b) { return Quads{DOPPIO_X86(add_epi16)(a.raw, b.raw)}; }
HWY_INLINE Quads Widened(Quads shorts) {
  return Quads{DOPPIO_X86(madd_epi16)(shorts.raw, Splat<int16_t>(1).raw)};
}

// Some quads, and for each of their 16-bit sums what its positive and its negative weights add up
// to, as bytes that saturate.
struct QuadGroup {
  std::array<Vec<uint8_t>, kQuadVectors> weights;
  std::array<uint8_t, 4> quads;

  static HWY_INLINE QuadGroup Of(const std::byte* slice, int64_t quad) {
    QuadGroup group = {{}, {static_cast<uint8_t>(quad)}};
    for (int64_t j = 0; j < kQuadVectors; ++j) {
      const auto w = BitCast(Tag<int8_t>(), LoadQuads(slice + quad * kPanelQuadBytes, j));
      const auto pair_sums = [](Vec<int8_t> terms) HWY_ATTR {
        const Quads sums = PairProducts(Splat(0x01010101), BitCast(Tag<int32_t>(), terms));
        return Min(Abs(BitCast(Tag<int16_t>(), sums)), Splat<int16_t>(255));
      };
      const Vec<int8_t> zero = Splat<int8_t>(0);
      group.weights[j] = BitCast(
          Tag<uint8_t>(), Or(pair_sums(Max(w, zero)), hn::ShiftLeft<8>(pair_sums(Min(w, zero)))));
    }
    return group;
  }

  HWY_INLINE QuadGroup With(const QuadGroup& other, int size) const {
    QuadGroup both = *this;
    DOPPIO_UNROLL
    for (int64_t j = 0; j < kQuadVectors; ++j)
      both.weights[j] = SaturatedAdd(weights[j], other.weights[j]);
    std::copy_n(other.quads.begin(), size, both.quads.begin() + size);
    return both;
  }

  HWY_INLINE bool IsExact() const {
    Vec<uint8_t> most = Splat<uint8_t>(128);
    DOPPIO_UNROLL
    for (const Vec<uint8_t>& sums : weights) most = Max(most, sums);
    return AllTrue(Tag<uint8_t>(), Eq(most, Splat<uint8_t>(128)));
  }
};

// Groups of kSize quads that have found no partner so far.
template <int kSize>
struct UnmatchedGroups {
  // Joins `group` with one of them, or else keeps it.
  HWY_INLINE bool Match(QuadGroup& group) {
    for (int64_t i = count; i-- > 0;) {
      if (!groups[i].With(group, 0).IsExact()) continue;
      group = groups[i].With(group, kSize);
      groups[i] = groups[--count];
      return true;
    }
    groups[count++] = group;
    return false;
  }

  uint8_t* List(uint8_t* to) const {
    for (int64_t i = 0; i < count; ++i) to = std::copy_n(groups[i].quads.begin(), kSize, to);
    return to;
  }

  std::array<QuadGroup, kSliceQuads / kSize> groups;
  int64_t count = 0;
};

inline void PlanSlice(const std::byte* slice, int64_t quads, SlicePlan& plan) {
  UnmatchedGroups<1> ones;
  UnmatchedGroups<2> twos;
  plan = {};
  uint8_t* const order = plan.order.data();
  uint8_t* fours_end = order;
  uint8_t* failed = order + quads;
  for (int64_t quad = 0; quad < quads; ++quad) {
    QuadGroup group = QuadGroup::Of(slice, quad);
    if (!group.IsExact()) {
      *--failed = group.quads[0];
    } else if (ones.Match(group) && twos.Match(group)) {
      fours_end = std::copy_n(group.quads.begin(), 4, fours_end);
    }
  }
  uint8_t* const twos_end = twos.List(fours_end);
  const std::array ends = {fours_end, twos_end, ones.List(twos_end), order + quads};
  for (size_t i = 0; i < ends.size(); ++i) plan.ends[i] = ends[i] - order;
}

inline void WriteShortSumPlan(std::byte* weights, int64_t quads) {
  auto* plan = reinterpret_cast<SlicePlan*>(weights + quads * kPanelQuadBytes);
  for (int64_t first = 0; first < quads; first += kSliceQuads)
    PlanSlice(weights + first * kPanelQuadBytes, std::min(kSliceQuads, quads - first), *plan++);
}

// Some rows of a block times one slice of one panel, added to the sums.
template <int64_t kRows>
class ShortSumTile {
 public:
  // Multiplies `count` tiles. Returns how far it has prefetched, at most to `prefetch_end`.
  static HWY_NOINLINE HWY_FLATTEN const std::byte* Multiply(const IntegerBlock& block,
                                                            const IntegerTile& tile, int64_t count,
                                                            const SlicePlan& plan, bool first,
                                                            const std::byte* prefetch_end) {
    ShortSumTile self(tile, block.a_stride, prefetch_end);
    const int64_t stride = block.sums_stride;
    const uint8_t* const order = plan.order.data();
    const std::array<uint16_t, 4> ends = plan.ends;
    for (int32_t* sums = tile.sums; count > 0; --count, sums += kRows * stride) {
      const auto at = [&](int64_t i, int64_t j) { return sums + i * stride + j * kLanes<int32_t>; };
      self.ForEachSum([&](Quads& sum, int64_t i, int64_t j)
                          HWY_ATTR { sum = first ? Splat(0) : Load(Tag<int32_t>(), at(i, j)); });
      const uint8_t* next = order;
      for (; next != order + ends[0]; next += 4) self.template AddGroup<4>(next);
      for (; next != order + ends[1]; next += 2) self.template AddGroup<2>(next);
      for (; next != order + ends[2]; ++next) self.template AddGroup<1>(next);
      for (; next != order + ends[3]; ++next) self.AddInHalves(*next);
      self.ForEachSum([&](Quads& sum, int64_t i, int64_t j)
                          HWY_ATTR { Store(sum, Tag<int32_t>(), at(i, j)); });
      self.a_ += kRows * self.a_stride_;
    }
    return self.prefetch_;
  }

 private:
  HWY_INLINE ShortSumTile(const IntegerTile& tile, int64_t a_stride, const std::byte* prefetch_end)
      : a_(tile.a),
        a_stride_(a_stride),
        b_(tile.b),
        prefetch_(tile.prefetch),
        prefetch_end_(prefetch_end) {}

  template <class Body>
  HWY_INLINE void ForEachSum(const Body& body) {
    DOPPIO_UNROLL
    for (int64_t i = 0; i < kRows; ++i) {
      DOPPIO_UNROLL
      for (int64_t j = 0; j < kQuadVectors; ++j) body(sums_[i][j], i, j);
    }
  }

  HWY_INLINE Quads A(int64_t row, int64_t quad) const {
    return SplatQuad(a_ + quad * kQuad + row * a_stride_);
  }
  HWY_INLINE Quads B(int64_t quad, int64_t vector) const {
    return LoadQuads(b_ + quad * kPanelQuadBytes, vector);
  }

  HWY_INLINE void Prefetch(int lines) {
    DOPPIO_UNROLL
    for (int i = 0; i < lines; ++i) __builtin_prefetch(prefetch_ + i * kPanelQuadBytes, 0, 2);
    prefetch_ = std::min(prefetch_ + lines * kPanelQuadBytes, prefetch_end_);
  }

  template <int kSize>
  HWY_INLINE void AddGroup(const uint8_t* quads) {
    // A smaller tile may be the only one, and has time to spare.
    Prefetch(kRows < kShortSumRows ? kSize : 1);
    ForEachSum([&](Quads& sum, int64_t i, int64_t j) HWY_ATTR {
      Quads shorts = PairProducts(A(i, quads[0]), B(quads[0], j));
      DOPPIO_UNROLL
      for (int k = 1; k < kSize; ++k)
        shorts = InOrder(AddShorts(shorts, PairProducts(A(i, quads[k]), B(quads[k], j))));
      sum = InOrder(Add(sum, Widened(shorts)));
    });
  }

  // With every other weight masked out, each 16-bit sum is a single product.
  HWY_INLINE void AddInHalves(int64_t quad) {
    Prefetch(1);
    const Quads even = Splat(0x00ff00ff);
    ForEachSum([&](Quads& sum, int64_t i, int64_t j) HWY_ATTR {
      sum = InOrder(Add(sum, Widened(PairProducts(A(i, quad), And(even, B(quad, j))))));
      sum = InOrder(Add(sum, Widened(PairProducts(A(i, quad), AndNot(even, B(quad, j))))));
    });
  }

  const std::byte* a_;
  int64_t a_stride_;
  const std::byte* b_;
  const std::byte* prefetch_;
  const std::byte* prefetch_end_;
  Quads sums_[kRows][kQuadVectors];
};

template <size_t... kIndex>
constexpr auto ShortSumTiles(std::index_sequence<kIndex...>) {
  return std::array{&ShortSumTile<kIndex + 1>::Multiply...};
}

inline void MultiplyWithShortSums(const IntegerBlock& block) {
  static constexpr auto kTiles = ShortSumTiles(std::make_index_sequence<kShortSumRows>());
  static constexpr SlicePlan kNoQuads = {};
  for (int64_t panel = 0; panel < block.panels; ++panel) {
    const std::byte* const weights = block.b + panel * block.panel_bytes;
    const auto* plan =
        block.quads == 0
            ? &kNoQuads
            : reinterpret_cast<const SlicePlan*>(weights + block.quads * kPanelQuadBytes);
    for (int64_t first = 0; first == 0 || first < block.quads; first += kSliceQuads, ++plan) {
      // The tiles prefetch the same slice of the next panel, and after the last slice its plan too.
      const std::byte* const slice = weights + first * kPanelQuadBytes;
      const std::byte* prefetch = slice + block.panel_bytes;
      const std::byte* const prefetch_end = first + kSliceQuads < block.quads
                                                ? prefetch + kSliceQuads * kPanelQuadBytes
                                                : weights + 2 * block.panel_bytes;
      for (int64_t row = 0; row < block.rows;) {
        const int64_t rows = std::min(kShortSumRows, block.rows - row);
        const int64_t count = std::max<int64_t>((block.rows - row) / kShortSumRows, 1);
        prefetch =
            kTiles[rows - 1](block,
                             {block.a + row * block.a_stride + first * kQuad, slice,
                              block.sums + row * block.sums_stride + panel * kPanelWidth, prefetch},
                             count, *plan, first == 0, prefetch_end);
        row += count * rows;
      }
    }
  }
}

}  // namespace doppio::ops::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
#endif

#endif
