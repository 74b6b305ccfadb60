// The cost model. Its unit is the time of one multiply-add in a large matrix product.
#include "doppio/kernels/winograd/tiling.h"
#include "doppio/kernels/winograd/winograd.h"

namespace doppio::ops {
namespace {

using internal::CeilDiv;

// For one value at one point.
constexpr double kTransform = 25;
constexpr double kFilterTransform = 60;
constexpr double kFilterFromMemory = 16;

// For one column of a phase's product, to load and store its sum.
constexpr double kPhaseSum = 8;

// For one channel of a tile, to find its pixels and to move them.
constexpr double kTile = 450;
constexpr double kNchwTile = 700;
// For one channel of a pixel: the direct kernels transpose NCHW on the way in and out.
constexpr double kReorder = 30;

// The limit for the transformed filters, and for their gradient's sums.
constexpr int64_t kMaxFilterElements = 24 << 20;

bool IsEligible(const Convolution& conv) {
  const std::vector<Extent>& e = conv.window.extents;
  if (e.size() != 2 || e[0].kernel != e[1].kernel) return false;
  const int64_t kernel = e[0].kernel;
  const int64_t split = PhasesAlong(e[0]);
  if (split != PhasesAlong(e[1])) return false;
  if (split == 1) return kernel == 3 || kernel == 5;
  // With a huge dilation, dX would have more tiles than can be counted.
  return split == 2 && kernel >= 3 && kernel <= 7 && e[0].dilation <= e[0].in &&
         e[1].dilation <= e[1].in;
}

// Reading the filters overlaps with multiplying, though not perfectly.
double ProductCost(double rows, double weights) {
  return weights * (std::max(rows, kFilterFromMemory) + kFilterFromMemory / 4);
}

// Frozen filters are transformed once for all shapes, so only the filters may choose the tile size.
// The largest needs the fewest products, but small filters of a large layer then leave the cache.
std::optional<int64_t> FrozenPoints(int64_t kernel, int64_t split, int64_t weights) {
  constexpr int64_t kMaxCachedWeights = int64_t{128} * 128;
  // It would take 16 times the memory, for a small gain on large images only.
  if (kernel == 3 && split > 1) return std::nullopt;
  return CeilDiv(kernel, split) <= 3 && split * split * weights > kMaxCachedWeights ? 6 : 8;
}

}  // namespace

std::optional<int64_t> ChooseWinograd(ConvPass pass, const Convolution& conv, ConvUse use) {
  if (conv.direct_only || !IsEligible(conv)) return std::nullopt;
  const Window& window = conv.window;
  const int64_t kernel = window.extents[0].kernel;
  const int64_t split = PhasesAlong(window.extents[0]);
  const int64_t phases = split * split;
  if (phases == 1) pass = ConvPass::kForward;  // The passes then cost about the same.
  const FilterLayout forward = conv.Filters();
  const FilterLayout layout = pass == ConvPass::kInputGradient ? forward.Reversed() : forward;
  const int64_t columns = PadToPanels(layout.filters);
  const int64_t weights = layout.channels * columns;
  const auto x_values = static_cast<double>(PadToPanels(forward.channels));
  const auto y_values = static_cast<double>(PadToPanels(forward.filters));

  // The direct dX of an image with few channels leaves most of each panel empty.
  const int64_t direct_columns = pass == ConvPass::kInputGradient ? columns : layout.filters;
  const auto pixels = static_cast<double>(window.batch * window.Product(&Extent::out));
  const double reordered = static_cast<double>(PadToPanels(phases * forward.channels)) + y_values;
  double least = ProductCost(pixels, static_cast<double>(direct_columns * layout.depth())) +
                 (window.channels_last ? 0 : pixels * reordered * kReorder);
  std::optional<int64_t> best;
  for (int64_t points = 4; points <= kMaxPoints; points += 2) {
    if (points <= CeilDiv(kernel, split)) continue;
    if (conv.groups * weights > kMaxFilterElements / (phases * points * points)) break;
    if (use == ConvUse::kFrozenFilters && points != FrozenPoints(kernel, split, weights)) continue;
    const Tiling tiling(pass, conv, points);
    const auto tiles = static_cast<double>(tiling.tiles());
    const double per_product =
        ProductCost(tiles, static_cast<double>(weights)) + tiles * x_values * kTransform +
        (phases > 1 ? tiles * static_cast<double>(columns) * kPhaseSum : 0) +
        (use == ConvUse::kChangingFilters ? kFilterTransform * static_cast<double>(weights) : 0);
    const double per_tile = static_cast<double>(tiling.points()) * y_values * kTransform +
                            (static_cast<double>(phases) * x_values + y_values) *
                                (window.channels_last ? kTile : kNchwTile);
    const double cost = static_cast<double>(tiling.products()) * per_product + tiles * per_tile;
    if (cost < least) {
      best = points;
      least = cost;
    }
  }
  return best;
}

}  // namespace doppio::ops
