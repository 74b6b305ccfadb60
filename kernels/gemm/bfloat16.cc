#include "doppio/kernels/gemm/bfloat16.h"

#include "doppio/runtime/tensor/memory.h"

namespace doppio::ops {
namespace {

// It opens a thread's scratch memory, and says which rows follow.
struct alignas(64) RoundedRows {
  int64_t product;
  int64_t first;

  bool operator==(const RoundedRows&) const = default;
};

// An odd number of 32 elements, so that the rows do not start in the same sets of the cache.
int64_t RoundedRowStride(int64_t depth) { return (internal::CeilDiv(depth, 32) | 1) * 32; }

// Calls `visit(panel)` in parallel.
template <class Visit>
void ForEachPairedPanel(int64_t panels, int64_t depth, const Visit& visit) {
  ParallelForDynamic(panels, PairedPanelSize(depth), [&](Share share) {
    for (int64_t panel = share.begin; panel < share.end; ++panel) visit(panel);
  });
}

// The first weight of a panel's first filter, and how many filters the panel has.
std::pair<int64_t, int64_t> FiltersOfPanel(const FilterLayout& layout, int64_t panel) {
  const auto [group, index] = std::div(panel, PanelsOf(layout.filters));
  const int64_t filter = index * kPanelWidth;
  return {layout.first + group * layout.filters * layout.depth() + filter * layout.filter_stride,
          std::min(kPanelWidth, layout.filters - filter)};
}

}  // namespace

BFloat16GemmConfig BestBFloat16GemmConfig() {
  const std::vector<BFloat16GemmConfig> configs = BFloat16GemmConfigs();
  return *std::ranges::max_element(configs.rbegin(), configs.rend(), {},
                                   &BFloat16GemmConfig::speedup);
}

RoundingGemm::RoundingGemm(const BFloat16GemmConfig& config, int64_t rows, int64_t depth,
                           int threads)
    : config_(config),
      row_stride_(RoundedRowStride(depth)),
      worker_bytes_(sizeof(RoundedRows) +
                    std::min(rows, kBlockRows) * row_stride_ * SizeOf(config.a_type)),
      threads_(threads) {}

void RoundingGemm::Start(std::byte* scratch) const {
  for (int worker = 0; worker < threads_; ++worker)
    new (scratch + worker * worker_bytes_) RoundedRows{-1, -1};
}

void RoundingGemm::Multiply(PackedGemmArgs args, const GemmPart& part, int worker,
                            std::byte* scratch) const {
  auto* const held = reinterpret_cast<RoundedRows*>(scratch + worker * worker_bytes_);
  void* const rounded = held + 1;
  if (const RoundedRows wanted = {part.product, part.rows.begin}; *held != wanted) {
    config_.round_a(args.a, args.rows, rounded, row_stride_);
    *held = wanted;
  }
  args.a = {ElementPointer(rounded, static_cast<int64_t>(SizeOf(config_.a_type))),
            config_.PackedDepth(args.a.depth()), row_stride_};
  config_.gemm(args);
}

void PackFilters(const FilterLayout& layout, const float* plain, BFloat16* packed) {
  const PackFunction pack = BestBFloat16GemmConfig().pack_b;
  const int64_t depth = layout.channels;
  ForEachPairedPanel(layout.groups * PanelsOf(layout.filters), depth, [&](int64_t panel) {
    const auto [first, filters] = FiltersOfPanel(layout, panel);
    pack({plain + first, layout.channel_stride, layout.filter_stride}, depth, filters,
         packed + panel * PairedPanelSize(depth), 0);
  });
}

void UnpackFilters(const FilterLayout& layout, const BFloat16* packed, float* plain) {
  ForEachPairedPanel(layout.groups * PanelsOf(layout.filters), layout.depth(), [&](int64_t panel) {
    const auto [first, filters] = FiltersOfPanel(layout, panel);
    const BFloat16* from = packed + panel * PairedPanelSize(layout.depth());
    for (int64_t tap = 0, row = 0; tap < layout.taps; ++tap) {
      for (int64_t channel = 0; channel < layout.channels; ++channel, ++row) {
        float* to = plain + first + channel * layout.channel_stride + tap * layout.tap_stride;
        for (int64_t i = 0; i < filters; ++i)
          to[i * layout.filter_stride] = ToFloat(from[PairedOffset(row, i)]);
      }
    }
  });
}

void RoundPanels(const float* packed, int64_t panels, int64_t depth, BFloat16* rounded) {
  const PackFunction pack = BestBFloat16GemmConfig().pack_b;
  ForEachPairedPanel(panels, depth, [&](int64_t panel) {
    pack({packed + panel * depth * kPanelWidth, kPanelWidth}, depth, kPanelWidth,
         rounded + panel * PairedPanelSize(depth), 0);
  });
}

}  // namespace doppio::ops
