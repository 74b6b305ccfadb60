// With channels last, a direct convolution is a matrix product whose rows are windows of the image.
#include "doppio/operators/fused/depthwise.h"
#include "doppio/operators/fused/packed.h"
#include "doppio/operators/winograd/winograd.h"

namespace doppio::ops {
namespace {

class Direct {
 public:
  Direct(const PackedConv::Plan& plan, int threads)
      : down_(plan.conv.window.extents[0]),
        across_(plan.conv.window.extents[1]),
        batch_(plan.conv.window.batch),
        channels_(plan.conv.window.channels),
        pitch_(plan.conv.filters + plan.conv.other_channels),
        layout_(plan.conv.Filters()),
        clamp_(plan.clamp),
        threads_(threads),
        height_(down_.pad_begin + down_.in + down_.pad_end),
        width_(across_.pad_begin + across_.in + across_.pad_end),
        padded_(height_ != down_.in || width_ != across_.in) {
    const int64_t image = Shape{height_, width_, channels_}.elements();
    const bool pointwise = layout_.taps == 1 && down_.out == height_ && across_.out == width_;
    const int64_t most =
        pointwise && !padded_ ? batch_ : std::clamp<int64_t>(kPartElements / image, 1, batch_);
    images_ = internal::CeilDiv(batch_, internal::CeilDiv(batch_, most));
    if (!pointwise) FindWindows();
    FindSegments();
  }

  Kernel ToKernel() const {
    return {"direct", *this, padded_ ? images_ * height_ * width_ * channels_ * sizeof(float) : 0};
  }

  void operator()(const Buffers& io) const {
    const int64_t pixels = down_.out * across_.out;
    for (int64_t first = 0; first < batch_; first += images_) {
      const int64_t images = std::min(images_, batch_ - first);
      const float* x = io.in<float>(0) + first * down_.in * across_.in * channels_;
      if (padded_) x = Padded(x, images, reinterpret_cast<float*>(io.scratch));
      for (int64_t g = 0; g < layout_.groups; ++g) {
        const LeftFactor windows = {x + g * layout_.channels,
                                    layout_.depth() / std::ssize(segments_),
                                    windows_.empty() ? channels_ : 0,
                                    windows_.empty() ? nullptr : windows_.data(),
                                    1,
                                    segments_};
        const int64_t offset = first * pixels * pitch_ + g * layout_.filters;
        MultiplyInParallel(multiply_,
                           {images * pixels, layout_.filters, windows,
                            io.in<float>(1) + g * layout_.packed_group(), io.out<float>(0) + offset,
                            pitch_, EpilogueOf(io, clamp_).From(g * layout_.filters, offset)},
                           threads_);
      }
    }
  }

 private:
  // A padded copy of this many stays in the cache.
  static constexpr int64_t kPartElements = 1 << 19;

  void FindWindows() {
    for (int64_t image = 0; image < images_; ++image) {
      for (int64_t y = 0; y < down_.out; ++y) {
        for (int64_t x = 0; x < across_.out; ++x) {
          windows_.push_back(((image * height_ + y * down_.stride) * width_ + x * across_.stride) *
                             channels_);
        }
      }
    }
  }

  // A whole row of a window, if nothing lies between its pixels.
  void FindSegments() {
    const bool contiguous = layout_.groups == 1 && across_.dilation == 1;
    for (int64_t y = 0; y < down_.kernel; ++y) {
      for (int64_t x = 0; x < (contiguous ? 1 : across_.kernel); ++x) {
        segments_.push_back((y * down_.dilation * width_ + x * across_.dilation) * channels_);
      }
    }
  }

  const float* Padded(const float* x, int64_t images, float* padded) const {
    const int64_t length = width_ * channels_;
    const int64_t real = across_.in * channels_;
    ParallelFor(images * height_, length, [&](Share share) {
      for (int64_t row = share.begin; row < share.end; ++row) {
        const int64_t y = row % height_ - down_.pad_begin;
        float* to = padded + row * length;
        if (y >= 0 && y < down_.in) {
          to = std::fill_n(to, across_.pad_begin * channels_, 0.0F);
          to = std::copy_n(x + (row / height_ * down_.in + y) * real, real, to);
        }
        std::fill(to, padded + (row + 1) * length, 0.0F);
      }
    });
    return padded;
  }

  Extent down_;
  Extent across_;
  int64_t batch_;
  int64_t channels_;
  int64_t pitch_;  // Of the pixels of Y.
  FilterLayout layout_;
  Clamp clamp_;
  int threads_;
  // With the padding.
  int64_t height_;
  int64_t width_;
  bool padded_;
  int64_t images_;  // In one product.
  // Where each starts in the image, and each of its segments in a window.
  std::vector<int64_t> windows_;
  std::vector<int64_t> segments_;
  MultiplyFunction multiply_ = ChooseMultiply();
};

Kernel PrepareDepthwise(const PackedConv::Plan& plan) {
  const Window& window = plan.conv.window;
  return {
      "depthwise",
      [plan, down = window.extents[0], across = window.extents[1], channels = window.channels,
       convolve = ChooseDepthwise(window.extents[1])](const Buffers& io) {
        const int64_t length = across.out * channels;
        ParallelFor(plan.conv.window.batch * down.out, length * plan.conv.taps(), [&](Share share) {
          for (int64_t row = share.begin; row < share.end; ++row) {
            const float* image = io.in<float>(0) + row / down.out * down.in * across.in * channels;
            convolve({down, across, channels, row % down.out, image, 0, io.in<float>(1),
                      EpilogueOf(io, plan.clamp).From(0, row * length),
                      io.out<float>(0) + row * length});
          }
        });
      }};
}

Kernel PrepareWhole(const PackedConv::Plan& plan, const CpuDevice& cpu) {
  if (IsDepthwise(plan.conv)) return PrepareDepthwise(plan);
  if (const std::optional<int64_t> points = ChooseWinograd(plan.conv, ConvUse::kFrozenFilters)) {
    return PrepareWinograd(plan.conv, *points, {plan.conv.Filters(), /*plain=*/false}, plan.clamp,
                           cpu);
  }
  return Direct(plan, cpu.threads).ToKernel();
}

}  // namespace

Kernel PackedConv::Cpu(const Plan& plan, const CpuDevice& cpu) {
  Kernel kernel = PrepareWhole(plan, cpu);
  if (plan.conv.other_channels == 0) return kernel;
  const ChannelView y = plan.conv.output();
  kernel.run = [first = plan.first_channel,
                elements = y.outer * (y.channels + plan.conv.other_channels),
                own = std::move(kernel.run)](const Buffers& io) {
    const float* others = io.in<float>(kResidual);
    if (others != nullptr && others != io.outputs[0])
      std::copy_n(others, elements, io.out<float>(0));
    own({io.inputs.first(kResidual), std::array<void*, 1>{io.out<float>(0) + first}, io.scratch,
         io.packed});
  };
  return kernel;
}

Kernel PackedFC::Cpu(const Plan& plan, const CpuDevice& cpu) {
  return {"packed",
          [g = plan.gemm, clamp = plan.clamp, cpu, multiply = ChooseMultiply()](const Buffers& io) {
            MultiplyInParallel(multiply,
                               {g.m,
                                g.n,
                                {io.in<float>(0), g.k, g.k},
                                io.in<float>(1),
                                io.out<float>(0),
                                g.n,
                                EpilogueOf(io, clamp)},
                               cpu.threads);
          }};
}

}  // namespace doppio::ops
