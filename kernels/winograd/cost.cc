// The cost model. Its unit is the time of one multiply-add in a large matrix product.
#include "doppio/kernels/winograd/winograd.h"

namespace doppio::ops {
namespace {

using internal::CeilDiv;

// For one value at one point.
constexpr double kTransform = 25;
constexpr double kFilterTransform = 60;
constexpr double kFilterFromMemory = 16;

// For one channel of a tile, to find its pixels and to move them.
constexpr double kTile = 450;
constexpr double kNchwTile = 700;
// For one channel of a pixel: the direct kernels transpose NCHW on the way in and out.
constexpr double kReorder = 30;

// The limit for the transformed filters, and for their gradient's sums.
constexpr int64_t kMaxFilterElements = 24 << 20;

bool IsEligible(const Convolution& conv) {
  const std::vector<Extent>& e = conv.window.extents;
  return e.size() == 2 && e[0].kernel == e[1].kernel && (e[0].kernel == 3 || e[0].kernel == 5) &&
         e[0].stride == 1 && e[1].stride == 1;
}

// Reading the filters overlaps with multiplying, though not perfectly.
double ProductCost(double rows, double weights) {
  return weights * (std::max(rows, kFilterFromMemory) + kFilterFromMemory / 4);
}

// Frozen filters are transformed once for all shapes, so only the filters may choose the tile size.
// The largest needs the fewest products, but for a large 3x3 layer its filters leave the cache.
int64_t FrozenPoints(int64_t kernel, int64_t weights) {
  constexpr int64_t kMaxCachedWeights = int64_t{128} * 128;
  return kernel == 3 && weights > kMaxCachedWeights ? 6 : 8;
}

}  // namespace

std::optional<int64_t> ChooseWinograd(const Convolution& conv, ConvUse use) {
  if (conv.direct_only || !IsEligible(conv)) return std::nullopt;
  const Window& window = conv.window;
  const FilterLayout layout = conv.Filters();
  const int64_t kernel = window.extents[0].kernel;
  const int64_t weights = layout.channels * PadToPanels(layout.filters);
  const auto values =
      static_cast<double>(PadToPanels(layout.channels) + PadToPanels(layout.filters));

  std::optional<int64_t> best;
  const auto pixels = static_cast<double>(window.batch * window.Product(&Extent::out));
  double least = ProductCost(pixels, static_cast<double>(layout.filters * layout.depth())) +
                 (window.channels_last ? 0 : pixels * values * kReorder);
  for (int64_t points = kernel + 1; points <= 8; points += 2) {
    if (conv.groups * weights > kMaxFilterElements / (points * points)) break;
    if (use == ConvUse::kFrozenFilters && points != FrozenPoints(kernel, weights)) continue;
    auto tiles = static_cast<double>(window.batch);
    for (const Extent& e : window.extents) {
      tiles *= static_cast<double>(e.dilation *
                                   CeilDiv(CeilDiv(e.out, e.dilation), points - kernel + 1));
    }
    const double per_point =
        ProductCost(tiles, static_cast<double>(weights)) + tiles * values * kTransform +
        (use == ConvUse::kChangingFilters ? kFilterTransform * static_cast<double>(weights) : 0);
    const double cost = static_cast<double>(points * points) * per_point +
                        tiles * values * (window.channels_last ? kTile : kNchwTile);
    if (cost < least) {
      best = points;
      least = cost;
    }
  }
  return best;
}

}  // namespace doppio::ops
