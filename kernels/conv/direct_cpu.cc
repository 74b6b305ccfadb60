// The forward pass: the threads stage a few images, and then divide their product with the filters.
#include "doppio/kernels/chain/chain.h"
#include "doppio/kernels/conv/direct.h"
#include "doppio/kernels/conv/narrow.h"
#include "doppio/kernels/conv/window_matrix.h"
#include "doppio/kernels/gemm/partition.h"

namespace doppio::ops {
namespace {

using internal::CeilDiv;

// The batch is staged a few images at a time, which stay in the cache. Given enough of them, each
// thread stages its own.
struct BatchParts {
  BatchParts(const Window& window, const StagedImages& staged, int threads) {
    constexpr int64_t kOwnElements = 128 << 10;
    constexpr int64_t kSharedElements = 512 << 10;
    const int64_t batch = window.batch;
    const int64_t image = staged.image_elements();
    const int64_t own =
        std::max(kOwnElements / image, CeilDiv(kBlockRows, window.Product(&Extent::out)));
    per_thread = !staged.in_place() && batch >= own * 4 * threads && image <= kSharedElements / own;
    const int64_t most = staged.in_place() ? batch
                         : per_thread      ? own
                                           : std::max<int64_t>(kSharedElements / image, 1);
    images = CeilDiv(batch, CeilDiv(batch, most));
  }

  int64_t images;
  bool per_thread;
};

class DirectForward {
 public:
  DirectForward(const Convolution& conv, const OutputStrides& y, Clamp clamp, int threads)
      : staged_(conv.window),
        parts_(conv.window, staged_, threads),
        windows_(conv, staged_, parts_.images, y, clamp),
        layout_(PackedLayoutOf(conv)),
        depthwise_(IsDepthwise(conv)),
        batch_(conv.window.batch),
        x_elements_(conv.window.channels * conv.window.Product(&Extent::in)),
        pixels_(conv.window.Product(&Extent::out)),
        threads_(threads),
        multiply_(depthwise_ ? Float32GemmConfig().depthwise : Float32GemmConfig().gemm) {}

  Kernel ToKernel() const {
    return {depthwise_ ? "depthwise" : "direct", *this,
            (parts_.per_thread ? threads_ : 1) * staged_.BufferBytes(parts_.images)};
  }

  void operator()(const Buffers& io) const {
    const int64_t images = parts_.images;
    const int64_t work = images * (pixels_ * layout_.packed_elements() / kPanelWidth + x_elements_);
    ParallelForDynamic(CeilDiv(batch_, images), parts_.per_thread ? work : 0, [&](Share share) {
      std::byte* buffer = io.scratch + share.worker * staged_.BufferBytes(images);
      for (int64_t part = share.begin; part < share.end; ++part) {
        const int64_t first = part * images;
        Convolve(io, first, std::min(images, batch_ - first), reinterpret_cast<float*>(buffer));
      }
    });
  }

 private:
  void Convolve(const Buffers& io, int64_t first, int64_t images, float* buffer) const {
    const WindowMatrix::Operands at = windows_.OperandsOf(
        io, first, staged_.Stage(io.in<float>(0) + first * x_elements_, images, buffer));
    const GemmSize size = {layout_.groups, images * pixels_, layout_.filters, layout_.depth()};
    GemmPartition::Fine(size, parts_.per_thread ? 1 : threads_)
        .ForEachPart([&](const GemmPart& part, int) {
          windows_.Multiply(multiply_, at, windows_.Locate(part.rows),
                            {part.product, part.product + 1}, part.columns);
        });
  }

  StagedImages staged_;
  BatchParts parts_;
  WindowMatrix windows_;
  FilterLayout layout_;
  bool depthwise_;
  int64_t batch_;
  // Of one image.
  int64_t x_elements_;
  int64_t pixels_;
  int threads_;
  GemmFunction multiply_;
};

}  // namespace

OutputStrides OutputStrides::Of(const Window& window, int64_t channels, int64_t Extent::*size) {
  const std::array<Extent, 3> extents = window.ThreeExtents();
  const int64_t area = window.Product(size);
  OutputStrides strides = {{channels * area}, window.channels_last ? 1 : area};
  int64_t stride = window.channels_last ? channels : 1;
  for (size_t i = extents.size(); i-- > 0; stride *= extents[i].*size)
    strides.pixels[i + 1] = stride;
  return strides;
}

Kernel PrepareDirect(const Convolution& conv, const OutputStrides& y, Clamp clamp,
                     const CpuDevice& cpu) {
  if (std::optional<Kernel> narrow = PrepareNarrow(conv, y, clamp, cpu)) return *narrow;
  return DirectForward(conv, y, clamp, cpu.threads).ToKernel();
}

Kernel PrepareDirectConv(const Convolution& conv, const CpuDevice& cpu) {
  const FilterLayout layout = PackedLayoutOf(conv);
  const Kernel direct =
      PrepareDirect(conv, OutputStrides::Of(conv.window, conv.filters, &Extent::out), Clamp(), cpu);
  Chain chain;
  const Slot filters = chain.Packed(1, layout.packed_elements() * sizeof(float),
                                    PreparePackFilters(layout), "direct");
  chain.Add(direct, {In(0), filters, Chain::None(), In(2)}, {Out(0)});
  return chain.Finish(direct.name);
}

}  // namespace doppio::ops
