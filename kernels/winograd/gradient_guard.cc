#include "doppio/kernels/winograd/gradient_guard.h"

#include <atomic>
#include <cmath>

#include "doppio/kernels/winograd/matrices.h"

namespace doppio::ops {
namespace {

// A bound on the measured noise, as a fraction of the magnitudes that go into a tap.
constexpr float kGradientNoise = 0x1p-20F;

// The most that each point is multiplied by on its way to a tap, along one axis.
template <int kPoints>
std::vector<float> LargestFactors(int64_t kernel) {
  std::vector<float> factors(kPoints, 1);
  for (int i = 0; i + 1 < kPoints; ++i) {
    const double point = std::abs(winograd::FinitePoints<kPoints>()[i]);
    factors[i] = static_cast<float>(std::pow(std::max(point, 1.0), kernel - 1));
  }
  return factors;
}

}  // namespace

GradientGuard::GradientGuard(const Tiling& tiling, const FilterLayout& layout)
    : tiling_(tiling), layout_(layout) {
  const int64_t kernel = tiling.phase_kernel();
  const int64_t points = tiling.side_points();
  weights_ = points == 8   ? LargestFactors<8>(kernel)
             : points == 6 ? LargestFactors<6>(kernel)
                           : LargestFactors<4>(kernel);
  // A wider margin, most of all for the small tiles, whose factors are small and suspects few.
  const float margin = tiling.x().split == 1 ? 1 : points == 8 ? 2 : 4;
  for (float& weight : weights_) weight *= std::sqrt(margin * kGradientNoise);
}

// One element costs about 40 times what it does in the direct kernel.
int64_t GradientGuard::MaxSuspects() const { return layout_.packed_elements() / 64; }

size_t GradientGuard::scratch_bytes() const { return MaxSuspects() * sizeof(Suspect); }

GradientGuard::Suspect GradientGuard::SuspectAt(int64_t index) const {
  const auto [line, lane] = std::div(index, kPanelWidth);
  const auto [block, channel] = std::div(line, layout_.channels);
  const auto [all_panels, tap] = std::div(block, layout_.taps);
  const auto [group, panel] = std::div(all_panels, PanelsOf(layout_.filters));
  const TiledImage& x = tiling_.x();
  return {index,
          (group * layout_.channels + channel) * x.channel_stride,
          (group * layout_.filters + panel * kPanelWidth + lane) * tiling_.y().channel_stride,
          tap / tiling_.kernel() * x.down + x.rows.origin,
          tap % tiling_.kernel() * x.across + x.columns.origin,
          0};
}

double GradientGuard::SumOfRows(const float* x, const float* dy, const Suspect& suspect,
                                int64_t image, Interval rows) const {
  const TiledImage& in = tiling_.x();
  const ImageLayout& out = tiling_.y();
  const Interval real = Inside(suspect.top, out.height, in.rows.stride, in.height);
  const Interval columns = Inside(suspect.left, out.width, in.columns.stride, in.width);
  if (columns.size() == 0) return 0;
  const int64_t step = in.columns.stride * in.pixel_stride;
  double sum = 0;
  for (int64_t row = std::max(rows.begin, real.begin); row < std::min(rows.end, real.end); ++row) {
    const float* xs = x + suspect.x_plane +
                      in.Offset(image, suspect.top + row * in.rows.stride,
                                suspect.left + columns.begin * in.columns.stride);
    const float* dys = dy + suspect.dy_plane + out.Offset(image, row, columns.begin);
    sum += functions_.dot(xs, step, dys, out.pixel_stride, columns.size());
  }
  return sum;
}

bool GradientGuard::Repair(const float* x, const float* dy, const float* noise, float* packed,
                           std::byte* scratch) const {
  auto* const suspects = reinterpret_cast<Suspect*>(scratch);
  const int64_t most = MaxSuspects();
  std::atomic<int64_t> found = 0;
  const int64_t panels = PanelsOf(layout_.filters);
  const int64_t tap_elements = layout_.channels * kPanelWidth;
  const int64_t kernel = tiling_.kernel();
  const int64_t split = tiling_.x().split;
  ParallelForDynamic(layout_.groups * panels * layout_.taps, tap_elements, [&](Share share) {
    for (int64_t block = share.begin; block < share.end && found <= most; ++block) {
      const auto [panel, tap] = std::div(block, layout_.taps);
      const int64_t phase = tap / kernel % split * split + tap % kernel % split;
      const int64_t filters = layout_.filters - panel % panels * kPanelWidth;
      const float* values = packed + block * tap_elements;
      const float* bounds = noise + (panel * split * split + phase) * tap_elements;
      const auto is_suspect = [=](int64_t i) {
        return static_cast<int>(!(std::abs(values[i]) > bounds[i])) &
               static_cast<int>(bounds[i] != 0);
      };
      for (int64_t first = 0; first < tap_elements; first += kPanelWidth) {
        int any = 0;
#pragma omp simd reduction(| : any)
        for (int64_t i = first; i < first + kPanelWidth; ++i) any |= is_suspect(i);
        for (int64_t i = first; any != 0 && i < first + std::min(filters, kPanelWidth); ++i) {
          const int64_t place = is_suspect(i) != 0 ? found++ : most;
          if (place < most) suspects[place] = SuspectAt(block * tap_elements + i);
        }
      }
    }
  });
  if (found > most) return false;

  // A band of rows serves all suspects while it is in the cache. In NCHW each suspect reads planes
  // of its own, which stream better in long pieces.
  const ImageLayout& out = tiling_.y();
  const int64_t band = internal::CeilDiv(out.channel_stride == 1 ? 256 : 4096, out.width);
  ParallelFor(found, 4 * tiling_.batch() * out.height * out.width, [&](Share share) {
    const std::span own(suspects + share.begin, suspects + share.end);
    for (int64_t image = 0; !own.empty() && image < tiling_.batch(); ++image) {
      for (int64_t row = 0; row < out.height; row += band) {
        for (Suspect& suspect : own)
          suspect.sum += SumOfRows(x, dy, suspect, image, {row, row + band});
      }
    }
    for (const Suspect& suspect : own) packed[suspect.index] = static_cast<float>(suspect.sum);
  });
  return true;
}

}  // namespace doppio::ops
