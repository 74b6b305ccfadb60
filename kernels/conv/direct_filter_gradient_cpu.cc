// dW is transpose(windows) * dY: a row of the product is one channel of one tap, a column is a
// filter, and the depth is all pixels of the batch.
#include "doppio/kernels/conv/direct.h"
#include "doppio/kernels/conv/staging.h"
#include "doppio/kernels/gemm/gemm.h"
#include "doppio/kernels/gemm/partition.h"
#include "doppio/kernels/map/binary.h"

namespace doppio::ops {
namespace {

// (X, dY) -> ([depth parts, groups, taps, channels, filters])
class WindowProducts {
 public:
  WindowProducts(const Convolution& conv, int threads)
      : staged_(conv.window),
        layout_(PackedLayoutOf(conv)),
        dy_(OutputStrides::Of(conv.window, conv.filters, &Extent::out)),
        depthwise_(IsDepthwise(conv)),
        batch_(conv.window.batch),
        pixels_(conv.window.Product(&Extent::out)),
        segment_length_(SegmentLength(conv.window.extents.back().out)),
        segment_axes_(staged_.WindowAxes(batch_)),
        pixel_step_(segment_axes_.back().stride_a),
        partition_(GemmPartition::Coarse(
            {layout_.groups, layout_.depth(), layout_.filters, batch_ * pixels_},
            {0, 1024, depthwise_ ? kMaxNr : kColumns, kBlocksPerSum * kBlockDepth / 2}, threads,
            segment_length_)),
        workers_(partition_.workers(threads)),
        multiply_(depthwise_ ? Float32GemmConfig().depthwise : Float32GemmConfig().gemm) {
    segment_axes_.back().size /= segment_length_;
    segment_axes_.back().stride_a *= segment_length_;
    for (const int64_t tap : staged_.TapOffsets()) {
      for (int64_t channel = 0; channel < layout_.channels; ++channel)
        row_offsets_.push_back(tap + channel);
    }
  }

  int64_t depth_parts() const { return partition_.depth_parts(); }

  Kernel ToKernel() const {
    return {depthwise_ ? "depthwise" : "direct", *this,
            workers_ * BlockElements() * sizeof(float) + staged_.BufferBytes(batch_)};
  }

  void operator()(const Buffers& io) const {
    auto* const blocks = reinterpret_cast<float*>(io.scratch);
    const float* x = staged_.Stage(io.in<float>(0), batch_, blocks + workers_ * BlockElements());
    partition_.ForEachPart([&](const GemmPart& part, int worker) {
      Multiply(x, io.in<float>(1), part, blocks + worker * BlockElements(), io.out<float>(0));
    });
  }

 private:
  static constexpr int64_t kColumns = 256;
  static constexpr int64_t kBlockDepth = 512;

  // A segment is a line of the output, or an equal part of a long one.
  static int64_t SegmentLength(int64_t width) {
    int64_t length = std::min(width, kBlockDepth / 2);
    while (width % length != 0) --length;
    return length;
  }

  int64_t BlockElements() const {
    return std::min(kBlockDepth, batch_ * pixels_) * partition_.most_columns();
  }

  void Multiply(const float* x, const float* dy, const GemmPart& part, float* block,
                float* results) const {
    const int64_t filter = part.product * layout_.filters + part.columns.begin;
    const int64_t row =
        (part.depth_part * layout_.groups + part.product) * layout_.depth() + part.rows.begin;
    float* const sums = results + row * layout_.filters + part.columns.begin;
    std::array<int64_t, kBlockDepth> segments;
    Odometer segment(segment_axes_, part.depth.begin / segment_length_);
    for (int64_t first = part.depth.begin; first < part.depth.end;) {
      const int64_t count = std::min(kBlockDepth, part.depth.end - first) / segment_length_;
      for (int64_t i = 0; i < count; ++i, segment.Advance()) segments[i] = segment.a();
      const Interval pixels = {first, first + count * segment_length_};
      PackGradient(dy + filter * dy_.channel, pixels, part.columns.size(), block);
      multiply_({part.rows.size(),
                 part.columns.size(),
                 {x + (depthwise_ ? filter : part.product * layout_.channels), segment_length_, 0,
                  &row_offsets_[part.rows.begin], pixel_step_, std::span(segments).first(count)},
                 block,
                 sums,
                 layout_.filters,
                 {.residual = first == part.depth.begin ? nullptr : sums}});
      first = pixels.end;
    }
  }

  void PackGradient(const float* dy, Interval pixels, int64_t filters, float* block) const {
    for (int64_t first = pixels.begin; first < pixels.end;) {
      const auto [image, pixel] = std::div(first, pixels_);
      const int64_t count = std::min(pixels_ - pixel, pixels.end - first);
      const MatrixView matrix = {dy + image * dy_.pixels[0], dy_.pixels[3], dy_.channel};
      pack_(matrix.From(pixel, 0), count, filters, block + (first - pixels.begin) * kPanelWidth,
            pixels.size() * kPanelWidth);
      first += count;
    }
  }

  StagedImages staged_;
  FilterLayout layout_;
  OutputStrides dy_;
  bool depthwise_;
  int64_t batch_;
  int64_t pixels_;  // Of one image of dY.
  int64_t segment_length_;
  std::array<WalkAxis, 4> segment_axes_;
  int64_t pixel_step_;
  GemmPartition partition_;
  int64_t workers_;
  std::vector<int64_t> row_offsets_;
  GemmFunction multiply_;
  PackFunction pack_ = Float32GemmConfig().pack_b;
};

// ([groups, taps, channels, filters]) -> (dW)
Kernel PrepareFiltersFirst(const FilterLayout& layout) {
  return {
      "transpose", [layout, transpose = ChooseTranspose()](const Buffers& io) {
        const int64_t panels = PanelsOf(layout.filters);
        ParallelForDynamic(layout.groups * panels, kPanelWidth * layout.depth(), [&](Share share) {
          for (int64_t i = share.begin; i < share.end; ++i) {
            const auto [group, panel] = std::div(i, panels);
            const int64_t start = group * layout.filters * layout.depth();
            const float* from = io.in<float>(0) + start + panel * kPanelWidth;
            float* to = io.out<float>(0) + start + panel * kPanelWidth * layout.depth();
            const int64_t filters = std::min(kPanelWidth, layout.filters - panel * kPanelWidth);
            if (layout.channel_stride == 1) {
              transpose(from, layout.filters, layout.depth(), filters, to, layout.depth());
              continue;
            }
            for (int64_t c = 0; c < layout.channels; ++c) {
              transpose(from + c * layout.filters, layout.channels * layout.filters, layout.taps,
                        filters, to + c * layout.taps, layout.depth());
            }
          }
        });
      }};
}

// The largest part that divides the batch evenly and whose staged copy stays within a limit.
Convolution BatchPartOf(Convolution conv) {
  constexpr int64_t kMaxElements = 16 << 20;
  const StagedImages staged(conv.window);
  if (staged.in_place()) return conv;
  const int64_t batch = conv.window.batch;
  int64_t& images = conv.window.batch;
  images = std::clamp<int64_t>(kMaxElements / staged.image_elements(), 1, batch);
  while (batch % images != 0) --images;
  return conv;
}

// Runs `kernel` on one part of the batch after another, and adds up its results.
Kernel SummedOverBatch(const Kernel& kernel, const Convolution& part, int64_t batch,
                       const CpuDevice& cpu) {
  if (part.window.batch == batch) return kernel;
  const Shape dw = {part.filters, part.depth()};
  const size_t bytes = dw.elements() * sizeof(float);
  Chain add_part;
  const Slot term = add_part.Temporary(bytes);
  add_part.Add(kernel, {In(0), In(1)}, {term});
  add_part.Add(PrepareBinary(Arithmetic::kAdd, {DType::kFloat32, dw, dw, dw}, cpu), {Out(0), term},
               {Out(0)});
  Chain chain;
  chain.Add(PrepareZeros(bytes, cpu), {}, {Out(0)});
  chain.Add(RepeatedOverBatch(add_part.Finish(kernel.name), batch / part.window.batch,
                              {part.input().elements(), part.output().elements()}, 0),
            {In(0), In(1)}, {Out(0)});
  return chain.Finish(kernel.name);
}

}  // namespace

Kernel PrepareDirectFilterGradient(const Convolution& conv, const CpuDevice& cpu) {
  const Convolution part = BatchPartOf(conv);
  const int64_t weights = conv.filters * conv.depth();
  const WindowProducts products(part, cpu.threads);
  const Kernel sums =
      SummedOverBatch(SummingParts(products.ToKernel(), products.depth_parts(), weights, cpu), part,
                      conv.window.batch, cpu);
  Chain chain;
  const Slot filters_last = chain.Temporary(weights * sizeof(float));
  chain.Add(sums, {In(0), In(1)}, {filters_last});
  chain.Add(PrepareFiltersFirst(PackedLayoutOf(conv)), {filters_last}, {Out(0)});
  return chain.Finish(sums.name);
}

}  // namespace doppio::ops
