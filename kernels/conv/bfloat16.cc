#include "doppio/kernels/conv/bfloat16.h"

#include "doppio/kernels/conv/window_matrix.h"
#include "doppio/kernels/gemm/bfloat16.h"

namespace doppio::ops {
namespace {

// The threads stage a few images. Each then rounds a block of windows into rows of its own.
class BFloat16Forward {
 public:
  BFloat16Forward(const Convolution& conv, Clamp clamp, const BFloat16GemmConfig& config,
                  int threads)
      : layout_(conv.Filters()),
        clamp_(clamp),
        batch_(conv.window.batch),
        x_elements_(conv.window.channels * conv.window.Product(&Extent::in)),
        pixels_(conv.window.Product(&Extent::out)),
        y_channels_(conv.filters + conv.other_channels),
        staged_(conv.window),
        images_(ImagesAtOnce()),
        windows_(conv, staged_, images_, OutputStrides::Of(conv.window, y_channels_, &Extent::out),
                 clamp),
        rounding_(config, images_ * pixels_, layout_.depth(), threads),
        threads_(threads) {}

  size_t scratch_bytes() const { return rounding_.scratch_bytes() + staged_.BufferBytes(images_); }

  void operator()(const Buffers& io) const {
    for (int64_t first = 0; first < batch_; first += images_)
      Convolve(io, first, std::min(images_, batch_ - first));
  }

 private:
  int64_t ImagesAtOnce() const {
    constexpr int64_t kCachedElements = 512 << 10;
    if (staged_.in_place()) return batch_;
    return std::clamp<int64_t>(kCachedElements / staged_.image_elements(), 1, batch_);
  }

  void Convolve(const Buffers& io, int64_t first, int64_t images) const {
    const float* x =
        staged_.Stage(io.in<float>(0) + first * x_elements_, images,
                      reinterpret_cast<float*>(io.scratch + rounding_.scratch_bytes()));
    const Epilogue epilogue = {io.in<float>(2), io.in<float>(3), io.in<float>(4), clamp_};
    const GemmSize size = {layout_.groups, images * pixels_, layout_.filters, layout_.depth()};
    rounding_.Start(io.scratch);
    GemmPartition::Fine(size, threads_).ForEachPart([&](const GemmPart& part, int worker) {
      const int64_t group = part.product;
      const int64_t filter = group * layout_.filters + part.columns.begin;
      const int64_t panel = group * PanelsOf(layout_.filters) + part.columns.begin / kPanelWidth;
      const int64_t offset = (first * pixels_ + part.rows.begin) * y_channels_ + filter;
      const WindowMatrix::Block block = windows_.Locate(part.rows);
      rounding_.Multiply(
          {block.rows, part.columns.size(), windows_.LhsOf(x + group * layout_.channels, block),
           io.in<BFloat16>(1) + panel * PairedPanelSize(layout_.depth()), io.out<float>(0) + offset,
           y_channels_, epilogue.From(filter, offset)},
          part, worker, io.scratch);
    });
  }

  FilterLayout layout_;
  Clamp clamp_;
  int64_t batch_;
  // Of one image.
  int64_t x_elements_;
  int64_t pixels_;
  int64_t y_channels_;
  StagedImages staged_;
  int64_t images_;
  WindowMatrix windows_;
  RoundingGemm rounding_;
  int threads_;
};

}  // namespace

Kernel PrepareBFloat16Conv(const Convolution& conv, Clamp clamp, const CpuDevice& cpu) {
  const BFloat16GemmConfig config = BestBFloat16GemmConfig();
  const BFloat16Forward forward(conv, clamp, config, cpu.threads);
  return {.name = fmt::format("direct, {}", config.name),
          .run = forward,
          .scratch_bytes = forward.scratch_bytes(),
          .operand_type = DType::kBFloat16};
}

}  // namespace doppio::ops
