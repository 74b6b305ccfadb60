// A narrow layer takes microseconds, and moving its input between cores would take as long. So it
// is one parallel loop, in which a thread stages a *band* of the input and at once computes the
// results that lie over it.
#include "doppio/kernels/conv/narrow.h"

#include <utility>

#include "doppio/kernels/conv/narrow_product.h"
#include "doppio/kernels/conv/window_matrix.h"
#include "doppio/runtime/tensor/memory.h"

namespace doppio::ops {
namespace {

using internal::CeilDiv;

static_assert(WindowMatrix::kMaxRows <= NarrowProduct::kMaxRows);

class NarrowForward {
 public:
  NarrowForward(const Convolution& conv, const StagedImages& staged, const WindowMatrix& windows,
                const NarrowProduct& product, int threads)
      : staged_(staged),
        windows_(windows),
        product_(product),
        layout_(conv.Filters()),
        batch_(conv.window.batch),
        x_elements_(conv.window.channels * conv.window.Product(&Extent::in)),
        pixels_(conv.window.Product(&Extent::out)),
        threads_(threads),
        band_pixels_(batch_ * pixels_) {
    if (!staged_.in_place()) ChooseBands();
  }

  Kernel ToKernel() const {
    return {"direct, narrow", *this,
            threads_ * WorkerBytes() + (banded() ? 0 : staged_.BufferBytes(1))};
  }

  void operator()(const Buffers& io) const {
    const float* x = io.in<float>(0);
    if (banded() || staged_.in_place())
      return Convolve(windows_.OperandsOf(io, 0, x), batch_ * pixels_, io.scratch);
    auto* const image = reinterpret_cast<float*>(io.scratch + threads_ * WorkerBytes());
    for (int64_t i = 0; i < batch_; ++i, x += x_elements_)
      Convolve(windows_.OperandsOf(io, i, staged_.Stage(x, 1, image)), pixels_, io.scratch);
  }

 private:
  using Operands = WindowMatrix::Operands;

  // Neighbouring bands overlap by a window. If that is much, as in a volume, there are no bands and
  // the threads stage each image together.
  void ChooseBands() {
    constexpr int64_t kBandElements = 32 << 10;
    constexpr int64_t kMaxWindowElements = 128 << 10;
    const int64_t window = staged_.ElementsUnder(1);
    const int64_t per_thread = batch_ * staged_.image_elements() / threads_;
    if (window > std::clamp<int64_t>(per_thread / 8, 16 << 10, kMaxWindowElements)) return;
    const int64_t most = std::max(kBandElements, 4 * window);
    int64_t pixels = WindowMatrix::kMaxRows;
    while (pixels < band_pixels_ && staged_.ElementsUnder(pixels + WindowMatrix::kMaxRows) <= most)
      pixels += WindowMatrix::kMaxRows;
    band_pixels_ = std::min(band_pixels_, pixels);
    band_elements_ = staged_.ElementsUnder(band_pixels_);
  }

  bool banded() const { return band_elements_ > 0; }
  int64_t FoldedElements() const { return layout_.groups * product_.folded_elements; }
  // Each thread has its own folded filters, and after them its band.
  size_t WorkerBytes() const {
    return internal::AlignUp((FoldedElements() + band_elements_) * sizeof(float));
  }

  void Convolve(const Operands& whole, int64_t pixels, std::byte* scratch) const {
    std::array<bool, internal::kMaxThreads> has_folded;
    std::fill_n(has_folded.begin(), threads_, false);
    // Each part stages a window's lines again. So none is short, unless threads would be idle.
    constexpr int64_t kPartPixels = 48;
    const int64_t tiles = CeilDiv(pixels, product_.mr);
    const int64_t rounds = std::max<int64_t>(pixels / (threads_ * kPartPixels), 1);
    const int64_t parts = std::min(rounds * threads_, tiles);
    const auto boundary = [&](int64_t part) {
      return std::min((tiles / parts * part + std::min(part, tiles % parts)) * product_.mr, pixels);
    };
    const int64_t work = pixels / parts * layout_.packed_elements() / kPanelWidth;
    ParallelForDynamic(parts, work, [&](Share share) {
      auto* const folded = reinterpret_cast<float*>(scratch + share.worker * WorkerBytes());
      Operands at = whole;
      if (product_.fold != nullptr) {
        if (!std::exchange(has_folded[share.worker], true)) FoldFilters(whole.filters, folded);
        at.filters = folded;
        at.group_elements = product_.folded_elements;
      }
      const int64_t end = boundary(share.end);
      for (int64_t first = boundary(share.begin); first < end; first += band_pixels_)
        ConvolveBand(at, {first, std::min(first + band_pixels_, end)}, folded + FoldedElements());
    });
  }

  void FoldFilters(const float* packed, float* folded) const {
    for (int64_t g = 0; g < layout_.groups; ++g) {
      product_.fold(packed + g * layout_.packed_group(), product_.size,
                    folded + g * product_.folded_elements);
    }
  }

  void ConvolveBand(Operands at, Interval pixels, float* band) const {
    int64_t skipped = 0;
    if (banded()) {
      skipped = windows_.StartOf(pixels.begin);
      staged_.StageRange(
          at.x, {skipped, windows_.StartOf(pixels.end - 1) + staged_.ElementsUnder(1)}, band);
      at.x = band;
    }
    for (int64_t first = pixels.begin; first < pixels.end; first += WindowMatrix::kMaxRows) {
      const WindowMatrix::Block block =
          windows_.Locate({first, std::min(first + WindowMatrix::kMaxRows, pixels.end)}, skipped);
      windows_.Multiply(product_.multiply, at, block, {0, layout_.groups}, {0, layout_.filters});
    }
  }

  StagedImages staged_;
  WindowMatrix windows_;
  NarrowProduct product_;
  FilterLayout layout_;
  int64_t batch_;
  // Of one image.
  int64_t x_elements_;
  int64_t pixels_;
  int threads_;
  // The most results of a band, and the most elements that it stages.
  int64_t band_pixels_;
  int64_t band_elements_ = 0;
};

// Each tile of windows reads all filters of a group, and each thread those of all groups.
bool IsNarrow(const Convolution& conv) {
  constexpr int64_t kMaxGroupWeights = 64 << 10;
  constexpr int64_t kMaxWeights = 512 << 10;
  constexpr int64_t kMinPixels = 4;
  const FilterLayout layout = conv.Filters();
  return !IsDepthwise(conv) && layout.filters <= kMaxNr &&
         layout.packed_group() <= kMaxGroupWeights && layout.packed_elements() <= kMaxWeights &&
         conv.output().elements() >= kMinPixels * conv.filters;
}

}  // namespace

std::optional<Kernel> PrepareNarrow(const Convolution& conv, const OutputStrides& y, Clamp clamp,
                                    const CpuDevice& cpu) {
  if (!IsNarrow(conv)) return std::nullopt;
  const StagedImages staged(conv.window);
  const WindowMatrix windows(conv, staged, conv.window.batch, y, clamp);
  const Extent& across = conv.window.extents.back();
  const bool slides = across.kernel == 3 && across.stride == 1 && across.dilation == 1;
  const std::optional<NarrowProduct> product =
      ChooseNarrowProduct({conv.output().elements() / conv.filters, conv.Filters().filters,
                           windows.segments(), windows.segment_length(), slides});
  if (!product) return std::nullopt;
  return NarrowForward(conv, staged, windows, *product, cpu.threads).ToKernel();
}

}  // namespace doppio::ops
