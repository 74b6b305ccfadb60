#include "doppio/kernels/winograd/output_guard.h"

#include <bit>
#include <cmath>

namespace doppio::ops {
namespace {

// A window this much smaller than its tile would lose five bits more than the tile's largest.
constexpr float kFaint = 1.0F / 32;

// A bound on the measured noise, as a fraction of the tile's largest result plus its largest
// input times the filter's norm. That is the L2 norm, or a tap's sum for channels that are alike.
constexpr float kOutputNoise = 0x1p-13F;

// A bound on how much the transforms can enlarge a value.
constexpr float kTransformGain = 0x1p26F;

float ValueOf(Magnitude magnitude) { return std::bit_cast<float>(magnitude); }

uint64_t ResultBit(int64_t row, int64_t column) { return uint64_t{1} << (row * 8 + column); }

// Calls `visit(row, column)` for each bit.
template <class Visit>
void ForEachResult(uint64_t mask, const Visit& visit) {
  for (; mask != 0; mask &= mask - 1) visit(std::countr_zero(mask) / 8, std::countr_zero(mask) % 8);
}

}  // namespace

void OutputGuard::FindGains(const float* filters, float* gains) const {
  const int64_t channels = tiling_.x().channels;
  const int64_t count = PanelsOf(tiling_.y().channels) * tiling_.kernel() * tiling_.kernel();
  ParallelFor(PadToPanels(channels), count * kPanelWidth, [&](Share share) {
    for (int64_t c = share.begin; c < share.end; ++c)
      gains[c] = c < channels ? functions_.largest_weight(filters + c * kPanelWidth, count,
                                                          channels * kPanelWidth)
                              : 0;
  });
}

TileView<const float> OutputGuard::TapsOf(const FilterPhase& phase, const float* filters) const {
  const int64_t tap = tiling_.x().channels * kPanelWidth;
  if (tiling_.y().split > 1) return tiling_.TapsOf(phase, filters, tap);
  return {filters, tiling_.kernel() * tap, tap};
}

// With dense filters of mixed signs, a result is as large as its window, unless its terms cancel,
// which leaves noise in a direct sum too. Other filters can give an exact zero, or a result of a
// known sign, from a window that is not faint.
FilterCheck OutputGuard::CheckFilters(const float* filters, const FilterPhase& phase,
                                      const float* gains) const {
  const FilterNorms norms = functions_.filter_norms(TapsOf(phase, filters), WindowSide(),
                                                    std::span(gains, tiling_.x().channels));
  constexpr float kLargest = std::numeric_limits<float>::max() / kTransformGain;
  FilterCheck check = {.largest_input = kLargest};
  for (int64_t i = 0; i < kPanelWidth; ++i) {
    const float gain = norms.absolute_sum[i];
    check.largest_input = std::min(check.largest_input, gain < kLargest ? kLargest / gain : -1);
    const bool ordinary = norms.least[i] > 0 && norms.sum[i] != 0 &&
                          std::abs(norms.sum[i]) < gain &&
                          norms.weakest_tap[i] >= kFaint * norms.strongest_tap[i] &&
                          norms.weakest_channel[i] >= kFaint / 2 * norms.strongest_channel[i];
    const float norm = std::max(
        {std::sqrt(norms.square_sum[i]), norms.largest_tap_sum[i], norms.strongest_tap[i]});
    check.noise[i] = ordinary ? 0 : kOutputNoise * norm;
    check.has_noise = check.has_noise || check.noise[i] > 0;
  }
  return check;
}

// Along one axis: the fewest `real` pixels of which each window holds one, in every phase. Chooses
// none if that takes too many, or if some window has only padding.
void OutputGuard::ChooseProbes(Interval real, int64_t windows, TileCheck::Probes& probes) const {
  const int64_t shortest = tiling_.y().split > 1 ? tiling_.kernel() / 2 : tiling_.kernel();
  const int64_t split = tiling_.x().split;
  probes.count = 0;
  for (int64_t first = 0; first < windows * split;) {
    const int64_t probe = std::min(first + shortest, real.end) - 1;
    if (probe < std::max(first, real.begin) || probes.count == TileCheck::kMaxProbes) {
      probes.count = 0;
      return;
    }
    probes.pixels[probes.count++] = probe;
    first = (probe + split) & -split;  // The next window that starts after it.
  }
}

void OutputGuard::StartCheck(const Patch& windows, TileCheck& check) const {
  const TiledImage& x = tiling_.x();
  const Patch tile = x.PixelsOf(windows);
  const int64_t rows = tiling_.RowsOf(windows);
  const int64_t columns = tiling_.ColumnsOf(windows);
  ChooseProbes(Inside(tile.top, tile.rows, x.down, x.height), rows, check.rows);
  ChooseProbes(Inside(tile.left, tile.columns, x.across, x.width), columns, check.columns);
  std::fill_n(check.peaks, 2 + check.rows.count * check.columns.count, PanelMagnitudes());
  constexpr uint64_t kFirstColumn = 0x0101010101010101;
  check.inside = (kFirstColumn & (ResultBit(rows, 0) - 1)) * (ResultBit(0, columns) - 1);
  check.faint = {};
  check.zero = {};
}

void OutputGuard::CheckInput(const float* x, const float* gains, const Patch& windows,
                             const TileView<const float>& pixels, TileCheck& check) const {
  if (windows.channel == 0) StartCheck(windows, check);
  std::array<int64_t, TileCheck::kMaxProbes * TileCheck::kMaxProbes> offsets;
  size_t probes = 0;
  for (const int64_t row : std::span(check.rows.pixels).first(check.rows.count)) {
    for (const int64_t column : std::span(check.columns.pixels).first(check.columns.count))
      offsets[probes++] = row * pixels.row_stride + column * pixels.column_stride;
  }
  const Patch tile = tiling_.x().PixelsOf(windows);
  functions_.update_peaks(pixels, tile.rows, std::span(offsets).first(probes), gains + tile.channel,
                          check.peaks);
  if (tile.channel + kPanelWidth < tiling_.x().channels) return;

  check.peak = ValueOf(functions_.largest(check.peaks[0]));
  check.weighted_peak = ValueOf(functions_.largest(check.peaks[1]));
  const auto is_faint = [&](const PanelMagnitudes& pixel) {
    const float peak = ValueOf(functions_.largest(pixel));
    return peak < kFaint * check.weighted_peak || peak == 0;
  };
  if (check.peak > 0 &&
      (probes == 0 || std::ranges::any_of(std::span(check.peaks).subspan(2, probes), is_faint))) {
    CheckEachWindow(x, gains, tile, check);
  }
}

void OutputGuard::CheckEachWindow(const float* x, const float* gains, Patch tile,
                                  TileCheck& check) const {
  constexpr int64_t kMaxArea = kMaxTilePixels * kMaxTilePixels;
  const int64_t side = tile.rows;
  PanelMagnitudes lanes[2 + kMaxArea];
  std::fill_n(lanes, 2 + side * side, PanelMagnitudes());
  alignas(64) float buffer[kMaxArea * kPanelWidth];
  std::array<int64_t, kMaxArea> offsets;
  for (tile.channel = 0; tile.channel < tiling_.x().channels; tile.channel += kPanelWidth) {
    const TileView<const float> values = tiling_.transforms().read(tiling_.x(), x, tile, buffer);
    for (int64_t row = 0; row < side; ++row) {
      for (int64_t column = 0; column < side; ++column)
        offsets[row * side + column] = row * values.row_stride + column * values.column_stride;
    }
    functions_.update_peaks(values, 0, std::span(offsets).first(side * side), gains + tile.channel,
                            lanes);
  }

  // Each phase of the input has a mask of its own, so that it moves by one bit for each window.
  const int64_t split = tiling_.x().split;
  using Masks = uint64_t[2][2];
  Masks large = {};
  Masks nonzero = {};
  const int64_t shift = split - 1;
  for (int64_t row = 0; row < side; ++row) {
    for (int64_t column = 0; column < side; ++column) {
      const float peak = ValueOf(functions_.largest(lanes[2 + row * side + column]));
      const uint64_t bit = ResultBit(row >> shift, column >> shift);
      if (peak >= kFaint * check.weighted_peak) large[row & shift][column & shift] |= bit;
      if (peak != 0) nonzero[row & shift][column & shift] |= bit;
    }
  }
  for (const FilterPhase& phase : tiling_.phases().first(tiling_.y().phases())) {
    // From pixels to the results whose windows hold any of them.
    const auto windows_with = [&](const Masks& pixels) {
      uint64_t results = 0;
      for (int64_t row = 0; row < phase.missing.RowsOf(WindowSide()); ++row) {
        for (int64_t column = 0; column < phase.missing.ColumnsOf(WindowSide()); ++column)
          results |=
              pixels[row & shift][column & shift] >> ((row >> shift) * 8 + (column >> shift));
      }
      return results;
    };
    check.zero[phase.index] = check.inside & ~windows_with(nonzero);
    check.faint[phase.index] = check.inside & ~windows_with(large);
  }
}

void OutputGuard::Repair(const float* x, const Patch& windows, const TileCheck& check,
                         const FilterPhase& phase, const float* filters,
                         const FilterCheck& filter_check, const TileView<float>& results) const {
  const bool in_range = check.peak <= filter_check.largest_input;
  const uint64_t zero = in_range ? check.zero[phase.index] : 0;
  uint64_t direct = in_range ? check.faint[phase.index] : check.inside;
  if (in_range && filter_check.has_noise && check.peak > 0) {
    direct |= check.inside &
              functions_.find_small({results.first, results.row_stride, results.column_stride},
                                    tiling_.side(), filter_check.noise, check.peak, kOutputNoise);
  }

  ForEachResult(
      zero, [&](int row, int column) { std::fill_n(results.At(row, column), kPanelWidth, 0.0F); });
  ForEachResult(direct & ~zero, [&](int row, int column) {
    const TiledImage& image = tiling_.x();
    const Patch tile = image.PixelsOf(windows);
    const Patch window = {tile.image, tile.top + row * image.split * image.down,
                          tile.left + column * image.split * image.across,
                          phase.missing.RowsOf(WindowSide()),
                          phase.missing.ColumnsOf(WindowSide())};
    functions_.convolve({image, x, window, TapsOf(phase, filters)}, results.At(row, column));
  });
}

}  // namespace doppio::ops
