// The forward pass: a row of the product is a window, and a column is a filter.
#include "doppio/kernels/chain/chain.h"
#include "doppio/kernels/conv/direct.h"
#include "doppio/kernels/conv/sliding_line.h"
#include "doppio/kernels/conv/staging.h"
#include "doppio/kernels/gemm/partition.h"

namespace doppio::ops {
namespace {

using internal::CeilDiv;

class DirectForward {
 public:
  DirectForward(const Convolution& conv, const OutputStrides& y, Clamp clamp, int threads)
      : staged_(conv.window),
        layout_(PackedLayoutOf(conv)),
        y_(y),
        clamp_(clamp),
        depthwise_(IsDepthwise(conv)),
        batch_(conv.window.batch),
        x_elements_(conv.window.channels * conv.window.Product(&Extent::in)),
        pixels_(conv.window.Product(&Extent::out)),
        threads_(threads),
        multiply_(depthwise_ ? Float32GemmConfig().depthwise : Float32GemmConfig().gemm),
        slide_(SlideFor(conv)) {
    DivideBatch();
    FindAxes();
    FindSegments(conv);
  }

  Kernel ToKernel() const {
    return {depthwise_          ? "depthwise"
            : slide_ != nullptr ? "direct, sliding"
                                : "direct",
            *this, (per_thread_ ? threads_ : 1) * staged_.BufferBytes(images_)};
  }

  void operator()(const Buffers& io) const {
    const int64_t parts = CeilDiv(batch_, images_);
    const int64_t work =
        images_ * (pixels_ * layout_.packed_elements() / kPanelWidth + x_elements_);
    ParallelForDynamic(parts, per_thread_ ? work : 0, [&](Share share) {
      std::byte* buffer = io.scratch + share.worker * staged_.BufferBytes(images_);
      for (int64_t part = share.begin; part < share.end; ++part) {
        const int64_t first = part * images_;
        Convolve(io, first, std::min(images_, batch_ - first), reinterpret_cast<float*>(buffer));
      }
    });
  }

 private:
  using RowOffsets = std::array<int64_t, kBlockRows>;

  // For the images that have been staged.
  struct Operands {
    const float* x;
    const float* filters;
    Epilogue epilogue;
    float* y;
  };

  // The batch is staged a few images at a time, which stay in the cache. Given enough of them, each
  // thread stages its own.
  void DivideBatch() {
    constexpr int64_t kOwnElements = 128 << 10;
    constexpr int64_t kSharedElements = 512 << 10;
    const int64_t image = staged_.image_elements();
    const int64_t own = std::max(kOwnElements / image, CeilDiv(kBlockRows, pixels_));
    per_thread_ =
        !staged_.in_place() && batch_ >= own * 4 * threads_ && image <= kSharedElements / own;
    const int64_t most = staged_.in_place() ? batch_
                         : per_thread_      ? own
                                            : std::max<int64_t>(kSharedElements / image, 1);
    images_ = CeilDiv(batch_, CeilDiv(batch_, most));
  }

  // Merges axes wherever both X and Y allow it, so that a 1x1 convolution has a single axis.
  void FindAxes() {
    std::array<WalkAxis, 4> all = staged_.WindowAxes(images_);
    int64_t next_step = 0;
    rows_in_place_ = y_.channel == 1;
    for (size_t i = all.size(); i-- > 0;) {
      const WalkAxis axis = {all[i].size, all[i].stride_a, y_.pixels[i]};
      if (axis.size == 1) continue;
      const bool follows = !axes_.empty() && axis.stride_b == next_step;
      rows_in_place_ = rows_in_place_ && (axes_.empty() || follows);
      next_step = axis.size * axis.stride_b;
      if (follows && axis.stride_a == axes_.front().size * axes_.front().stride_a) {
        axes_.front().size *= axis.size;
      } else {
        axes_.insert(axes_.begin(), axis);
      }
    }
    if (axes_.empty()) axes_.push_back({1, 0, 0});
  }

  // A segment is a pixel of the window, or a whole row of it where the kernel can take that.
  void FindSegments(const Convolution& conv) {
    const std::vector<int64_t> taps = staged_.TapOffsets();
    const int64_t width = conv.window.extents.back().kernel;
    const int64_t spacing = width > 1 ? taps[1] : layout_.channels;
    const bool whole_rows = depthwise_ || slide_ != nullptr || spacing == layout_.channels;
    step_ = depthwise_ || slide_ != nullptr ? spacing : 1;
    for (size_t tap = 0; tap < taps.size(); tap += whole_rows ? width : 1)
      segments_.push_back(taps[tap]);
  }

  static SlideFunction SlideFor(const Convolution& conv) {
    const Extent& across = conv.window.extents.back();
    const bool eligible = !IsDepthwise(conv) && across.kernel == SlidingLine::kFilterWidth &&
                          across.dilation == 1 && across.stride <= 2 &&
                          across.out >= SlidingLine::kMinPixels &&
                          conv.depth() <= SlidingLine::kMaxDepth;
    const FilterLayout layout = conv.Filters();
    return eligible ? ChooseSlide(across.stride, layout.channels, layout.filters) : nullptr;
  }

  void Convolve(const Buffers& io, int64_t first, int64_t images, float* buffer) const {
    const float* x = staged_.Stage(io.in<float>(0) + first * x_elements_, images, buffer);
    const Epilogue epilogue = {io.in<float>(2), io.in<float>(3), io.in<float>(4), clamp_};
    const int64_t start = first * y_.pixels[0];
    const Operands operands = {x, io.in<float>(1), epilogue.From(0, start),
                               io.out<float>(0) + start};
    slide_ != nullptr ? SlideOverLines(operands, images) : MultiplyWindows(operands, images);
  }

  void SlideOverLines(const Operands& at, int64_t images) const {
    std::array<WalkAxis, 4> axes = staged_.WindowAxes(images);
    for (size_t i = 0; i < axes.size(); ++i) axes[i].stride_b = y_.pixels[i];
    const WalkAxis across = axes.back();
    const int64_t runs = CeilDiv(across.size, y_.channel == 1 ? kMaxRunPixels : kBlockRows);
    const int64_t work = across.size / runs * layout_.packed_elements() / kPanelWidth;
    ParallelForDynamic(images * pixels_ / across.size * runs, work, [&](Share share) {
      Odometer line({axes.data(), axes.size() - 1}, share.begin / runs);
      for (int64_t i = share.begin, run = i % runs; i < share.end; ++i) {
        const int64_t first = across.size * run / runs;
        const int64_t result = line.b() + first * across.stride_b;
        SlideOverGroups({at.x + line.a() + first * across.stride_a, segments_, step_,
                         layout_.channels, across.size * (run + 1) / runs - first, at.filters,
                         layout_.filters, at.y + result, across.stride_b,
                         at.epilogue.From(0, result)});
        if (++run < runs) continue;
        run = 0;
        line.Advance();
      }
    });
  }

  // `whole` is for the first group, and has the place of its results in Y.
  void SlideOverGroups(const SlidingLine& whole) const {
    const auto slide = [&](int64_t group, float* y, int64_t y_stride) {
      SlidingLine line = whole;
      line.x += group * layout_.channels;
      line.filters += group * layout_.packed_group();
      line.epilogue = whole.epilogue.From(group * layout_.filters, group * layout_.filters);
      line.y = y;
      line.y_stride = y_stride;
      slide_(line);
    };
    if (y_.channel == 1) {
      for (int64_t g = 0; g < layout_.groups; ++g)
        slide(g, whole.y + g * layout_.filters, whole.y_stride);
      return;
    }
    alignas(64) float sums[kBlockRows * kMaxNr];
    RowOffsets results;
    for (int64_t i = 0; i < whole.pixels; ++i) results[i] = i * whole.y_stride;
    const int64_t together = kMaxNr / layout_.filters;
    for (int64_t first = 0; first < layout_.groups; first += together) {
      const int64_t groups = std::min(together, layout_.groups - first);
      for (int64_t g = 0; g < groups; ++g) slide(first + g, sums + g * layout_.filters, kMaxNr);
      Scatter(sums, std::span(results).first(whole.pixels), groups * layout_.filters,
              whole.y + first * layout_.filters * y_.channel);
    }
  }

  void MultiplyWindows(const Operands& at, int64_t images) const {
    const GemmSize size = {layout_.groups, images * pixels_, layout_.filters, layout_.depth()};
    GemmPartition::Fine(size, per_thread_ ? 1 : threads_)
        .ForEachPart([&](const GemmPart& part, int) {
          RowOffsets windows;
          RowOffsets results;
          Odometer pixel(axes_, part.rows.begin);
          for (int64_t i = 0; i < part.rows.size(); ++i, pixel.Advance()) {
            windows[i] = pixel.a();
            results[i] = pixel.b();
          }
          const int64_t filter = part.product * layout_.filters + part.columns.begin;
          const int64_t start = filter * y_.channel;
          const PackedGemmArgs product = {
              part.rows.size(),
              part.columns.size(),
              {at.x + (depthwise_ ? filter : part.product * layout_.channels),
               layout_.depth() / std::ssize(segments_), 0, windows.data(), step_, segments_},
              at.filters + part.product * layout_.packed_group() +
                  part.columns.begin * layout_.depth(),
              at.y + start + results[0],
              axes_.back().stride_b,
              at.epilogue.From(filter, start + results[0])};
          rows_in_place_ ? multiply_(product) : MultiplyAndScatter(product, results, at.y + start);
        });
  }

  void MultiplyAndScatter(const PackedGemmArgs& product, const RowOffsets& results,
                          float* y) const {
    alignas(64) float sums[kBlockRows * kMaxNr];
    GemmLhs a = product.a;
    for (int64_t column = 0; column < product.columns; column += kMaxNr) {
      const int64_t columns = std::min(kMaxNr, product.columns - column);
      if (depthwise_) a.first = product.a.first + column;
      multiply_({product.rows, columns, a, product.b + column * a.depth(), sums, kMaxNr,
                 product.epilogue.From(column, column)});
      Scatter(sums, std::span(results).first(product.rows), columns, y + column * y_.channel);
    }
  }

  void Scatter(const float* sums, std::span<const int64_t> results, int64_t columns,
               float* y) const {
    const int64_t rows = std::ssize(results);
    if (y_.channel == 1) {
      for (int64_t i = 0; i < rows; ++i) std::copy_n(sums + i * kMaxNr, columns, y + results[i]);
    } else if (axes_.back().stride_b == 1) {
      for (int64_t i = 0, end = 1; i < rows; i = end++) {
        while (end < rows && results[end] == results[end - 1] + 1) ++end;
        transpose_(sums + i * kMaxNr, kMaxNr, end - i, columns, y + results[i], y_.channel);
      }
    } else {
      for (int64_t column = 0; column < columns; ++column, y += y_.channel) {
        // These runs are too short and too many for the hardware prefetcher.
        for (int64_t i = 0; i < rows; i += 4) __builtin_prefetch(y + 2 * y_.channel + results[i]);
        for (int64_t i = 0; i < rows; ++i) y[results[i]] = sums[i * kMaxNr + column];
      }
    }
  }

  StagedImages staged_;
  FilterLayout layout_;
  OutputStrides y_;
  Clamp clamp_;
  bool depthwise_;
  int64_t batch_;
  // Of one image.
  int64_t x_elements_;
  int64_t pixels_;
  int threads_;
  // How many images are staged together, and whether each thread stages its own.
  int64_t images_;
  bool per_thread_;
  // Over the pixels of those images, with a window's start and its result as the two operands.
  std::vector<WalkAxis> axes_;
  // Whether the results are evenly spaced rows, which the product can write.
  bool rows_in_place_;
  std::vector<int64_t> segments_;
  int64_t step_;
  GemmFunction multiply_;
  SlideFunction slide_;  // If set, it is used instead of multiply_.
  TransposeFunction transpose_ = ChooseTranspose();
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
