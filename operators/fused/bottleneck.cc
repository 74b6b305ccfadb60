#include "doppio/operators/fused/bottleneck.h"

#include <cstring>

#include "doppio/operators/fused/depthwise.h"

namespace doppio::ops {
namespace {

class Bands {
 public:
  explicit Bands(const PackedBottleneck::Plan& plan)
      : plan_(plan),
        down_(plan.depthwise.window.extents[0]),
        across_(plan.depthwise.window.extents[1]),
        channels_(plan.depthwise.filters),
        convolve_(ChooseDepthwise(across_)) {
    // Enough pixels for the products to repay reading their weights, and otherwise the fewer the
    // better.
    constexpr int64_t kPixels = 192;
    band_ = std::clamp<int64_t>(kPixels / across_.out, 1, down_.out);
  }

  size_t worker_bytes() const {
    return internal::AlignUp((WideElements() + band_ * across_.out * channels_) * sizeof(float));
  }

  void operator()(const Buffers& io) const {
    ParallelFor(plan_.depthwise.window.batch * down_.out,
                across_.out * channels_ * plan_.y_channels, [&](Share share) {
                  for (int64_t image = share.begin / down_.out; image * down_.out < share.end;
                       ++image) {
                    const Interval rows = {std::max<int64_t>(share.begin - image * down_.out, 0),
                                           std::min(share.end - image * down_.out, down_.out)};
                    Run(io, image, rows,
                        reinterpret_cast<float*>(io.scratch + share.worker * worker_bytes()));
                  }
                });
  }

 private:
  using Op = PackedBottleneck;

  int64_t Span(int64_t rows) const {
    return (rows - 1) * down_.stride + (down_.kernel - 1) * down_.dilation + 1;
  }
  int64_t WideElements() const { return std::min(Span(band_), down_.in) * across_.in * channels_; }

  Epilogue EpilogueAt(const Buffers& io, int layer, const float* residual = nullptr) const {
    return {io.in<float>(layer + 1), io.in<float>(layer + 2), residual,
            plan_.clamps[(layer - Op::kWiden) / 3]};
  }

  void Run(const Buffers& io, int64_t image, Interval rows, float* wide) const {
    float* const filtered = wide + WideElements();
    const int64_t length = across_.in * channels_;
    const int64_t bands = internal::CeilDiv(rows.size(), band_);
    Interval held = {0, 0};
    for (int64_t i = 0; i < bands; ++i) {
      const Interval band = {rows.begin + rows.size() * i / bands,
                             rows.begin + rows.size() * (i + 1) / bands};
      const int64_t top = band.begin * down_.stride - down_.pad_begin;
      const Interval needed = {down_.Clamped(top), down_.Clamped(top + Span(band.size()))};
      const int64_t kept = std::max<int64_t>(held.end - needed.begin, 0);
      if (kept > 0)
        std::memmove(wide, wide + (needed.begin - held.begin) * length,
                     kept * length * sizeof(float));
      held = needed;
      if (kept < needed.size()) {
        const float* x = io.in<float>(Op::kX) +
                         (image * down_.in + needed.begin + kept) * across_.in * plan_.x_channels;
        multiply_({(needed.size() - kept) * across_.in,
                   channels_,
                   {x, plan_.x_channels, plan_.x_channels},
                   io.in<float>(Op::kWiden),
                   wide + kept * length,
                   channels_,
                   EpilogueAt(io, Op::kWiden)});
      }
      for (int64_t row = band.begin; row < band.end; ++row) {
        convolve_({down_, across_, channels_, row, wide, needed.begin, io.in<float>(Op::kDepthwise),
                   EpilogueAt(io, Op::kDepthwise),
                   filtered + (row - band.begin) * across_.out * channels_});
      }
      const int64_t offset = (image * down_.out + band.begin) * across_.out * plan_.y_channels;
      multiply_({band.size() * across_.out,
                 plan_.y_channels,
                 {filtered, channels_, channels_},
                 io.in<float>(Op::kNarrow),
                 io.out<float>(0) + offset,
                 plan_.y_channels,
                 EpilogueAt(io, Op::kNarrow, io.in<float>(Op::kResidual)).From(0, offset)});
    }
  }

  PackedBottleneck::Plan plan_;
  Extent down_;
  Extent across_;
  int64_t channels_;
  int64_t band_;  // Rows of the output.
  DepthwiseFunction convolve_;
  MultiplyFunction multiply_ = ChooseMultiply();
};

}  // namespace

void PackedBottleneck::Describe(Schema& op) {
  args.Describe(op);
  op.Inputs("rest", kFloat32, "As Input lists them, with or without the residual.");
  op.Output("Y", "The result.");
  for (size_t i = 0; i < clamps.size(); ++i) {
    op.Arg(kLows[i], clamps[i].low, "The least result of that layer.");
    op.Arg(kHighs[i], clamps[i].high, "The greatest.");
  }
}

PackedBottleneck::Plan PackedBottleneck::Infer(Specs& io) const {
  InputSpec wide = io.input(kX);
  const int64_t x_channels = io.input(kWiden).shape[3];
  Require(wide.shape.rank() == 4 && wide.shape[3] == x_channels, "X {} does not match the weights",
          wide);
  wide.shape = wide.shape.With(3, io.input(kWiden + 1).shape.elements());
  const Convolution depthwise = ResolvePacked(args, wide, io, kDepthwise);
  const int64_t y_channels = io.input(kNarrow + 1).shape.elements();
  const TensorSpec y = {DType::kFloat32, depthwise.window.OutputShape(y_channels)};
  if (io.input(kResidual).present) RequireSpec(io.input(kResidual), y);
  io.SetOutput(0, y.dtype, y.shape);
  return {depthwise, x_channels, y_channels, clamps};
}

double PackedBottleneck::Flops(const Plan& plan) {
  const auto pointwise = [](const ChannelView& y, int64_t depth) {
    return static_cast<double>(y.elements()) * static_cast<double>(2 * depth + 1);
  };
  const ChannelView filtered = plan.depthwise.output();
  return pointwise(plan.depthwise.input(), plan.x_channels) +
         Conv::Flops({plan.depthwise, /*bias=*/true}) +
         pointwise({filtered.outer, plan.y_channels, 1}, filtered.channels);
}

Kernel PackedBottleneck::Cpu(const Plan& plan, const CpuDevice& cpu) {
  const Bands bands(plan);
  return {"in bands", bands, cpu.threads * bands.worker_bytes()};
}

}  // namespace doppio::ops
