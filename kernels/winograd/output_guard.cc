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

// With dense filters of mixed signs, a result is as large as its window, unless its terms cancel,
// which leaves noise in a direct sum too. Other filters can give an exact zero, or a result of a
// known sign, from a window that is not faint.
FilterCheck OutputGuard::CheckFilters(const float* filters, const float* gains) const {
  const FilterNorms norms = functions_.filter_norms(filters, tiling_.kernel() * tiling_.kernel(),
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

void OutputGuard::StartCheck(const Patch& tile, TileCheck& check) const {
  check = {.probes_suffice = true};
  const int64_t kernel = tiling_.kernel();
  // Returns how many results the image has along this axis.
  const auto probe = [&](std::array<int64_t, 2>& probed, int64_t start, int64_t pad, int64_t step,
                         int64_t in, int64_t out) {
    const Interval real = Inside(start, tile.rows, step, in);
    const int64_t results = Inside(start + pad, tiling_.side(), step, out).end;
    if (real.size() == 0 || real.begin >= kernel || real.end < results) {
      check.probes_suffice = false;  // Some window has only padding.
    } else {
      probed = {std::min(kernel, real.end) - 1,
                std::min(results > kernel ? 2 * kernel : kernel, real.end) - 1};
    }
    return results;
  };
  const ImageLayout& x = tiling_.x();
  const ImageLayout& y = tiling_.y();
  const int64_t rows =
      probe(check.probed_rows, tile.top, tiling_.pad_top(), x.down, x.height, y.height);
  const int64_t columns =
      probe(check.probed_columns, tile.left, tiling_.pad_left(), x.across, x.width, y.width);
  constexpr uint64_t kFirstColumn = 0x0101010101010101;
  check.inside = (kFirstColumn & (ResultBit(rows, 0) - 1)) * (ResultBit(0, columns) - 1);
}

void OutputGuard::CheckInput(const float* x, const float* gains, const Patch& tile,
                             const TileView<const float>& values, TileCheck& check) const {
  if (tile.channel == 0) StartCheck(tile, check);
  std::array<int64_t, 4> probes;
  for (size_t i = 0; i < probes.size(); ++i) {
    probes[i] = check.probed_rows[i / 2] * values.row_stride +
                check.probed_columns[i % 2] * values.column_stride;
  }
  functions_.update_peaks(values, tile.rows, probes, gains + tile.channel, check.peaks);
  if (tile.channel + kPanelWidth < tiling_.x().channels) return;

  check.peak = ValueOf(functions_.largest(check.peaks[0]));
  check.weighted_peak = ValueOf(functions_.largest(check.peaks[1]));
  const auto is_faint = [&](const PanelMagnitudes& pixel) {
    const float peak = ValueOf(functions_.largest(pixel));
    return peak < kFaint * check.weighted_peak || peak == 0;
  };
  if (check.peak > 0 &&
      (!check.probes_suffice || std::ranges::any_of(std::span(check.peaks).subspan(2), is_faint))) {
    CheckEachWindow(x, gains, tile, check);
  }
}

void OutputGuard::CheckEachWindow(const float* x, const float* gains, Patch tile,
                                  TileCheck& check) const {
  const int64_t points = tile.rows;
  PanelMagnitudes lanes[2 + kMaxPoints * kMaxPoints] = {};
  alignas(64) float buffer[kMaxPoints * kMaxPoints * kPanelWidth];
  std::array<int64_t, kMaxPoints * kMaxPoints> offsets;
  for (tile.channel = 0; tile.channel < tiling_.x().channels; tile.channel += kPanelWidth) {
    const TileView<const float> values = tiling_.transforms().read(tiling_.x(), x, tile, buffer);
    for (int64_t row = 0; row < points; ++row) {
      for (int64_t column = 0; column < points; ++column)
        offsets[row * points + column] = row * values.row_stride + column * values.column_stride;
    }
    functions_.update_peaks(values, 0, std::span(offsets).first(points * points),
                            gains + tile.channel, lanes);
  }

  uint64_t large = 0;
  uint64_t nonzero = 0;
  for (int64_t row = 0; row < points; ++row) {
    for (int64_t column = 0; column < points; ++column) {
      const float peak = ValueOf(functions_.largest(lanes[2 + row * points + column]));
      if (peak >= kFaint * check.weighted_peak) large |= ResultBit(row, column);
      if (peak != 0) nonzero |= ResultBit(row, column);
    }
  }
  // From pixels to the results whose windows hold any of them.
  const auto windows_with = [&](uint64_t pixels) {
    uint64_t results = 0;
    for (int64_t row = 0; row < tiling_.kernel(); ++row) {
      for (int64_t column = 0; column < tiling_.kernel(); ++column)
        results |= pixels >> (row * 8 + column);
    }
    return results;
  };
  check.zero = check.inside & ~windows_with(nonzero);
  check.faint = check.inside & ~windows_with(large);
}

void OutputGuard::Repair(const float* x, const Patch& tile, const TileCheck& check,
                         const float* filters, const FilterCheck& filter_check,
                         const TileView<float>& results) const {
  const bool in_range = check.peak <= filter_check.largest_input;
  const uint64_t zero = in_range ? check.zero : 0;
  uint64_t direct = in_range ? check.faint : check.inside;
  if (in_range && filter_check.has_noise && check.peak > 0) {
    direct |= check.inside &
              functions_.find_small({results.first, results.row_stride, results.column_stride},
                                    tile.rows, filter_check.noise, check.peak, kOutputNoise);
  }

  const auto at = [&](int64_t row, int64_t column) {
    return results.first + row * results.row_stride + column * results.column_stride;
  };
  ForEachResult(zero,
                [&](int row, int column) { std::fill_n(at(row, column), kPanelWidth, 0.0F); });
  ForEachResult(direct & ~zero, [&](int row, int column) {
    const ImageLayout& layout = tiling_.x();
    const Patch window = {tile.image, tile.top - tiling_.pad_top() + row * layout.down,
                          tile.left - tiling_.pad_left() + column * layout.across, tiling_.kernel(),
                          tiling_.kernel()};
    functions_.convolve({layout, x, window, filters}, at(row, column));
  });
}

}  // namespace doppio::ops
