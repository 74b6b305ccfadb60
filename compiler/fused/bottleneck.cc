#include "doppio/compiler/fused/bottleneck.h"

#include <cstring>

#include "doppio/compiler/fused/depthwise.h"
#include "doppio/kernels/chain/chain.h"

namespace doppio::ops {
namespace {

class Bands {
 public:
  explicit Bands(const PackedBottleneck::Params& params)
      : params_(params),
        down_(params.depthwise.window.extents[0]),
        across_(params.depthwise.window.extents[1]),
        channels_(params.depthwise.filters),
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
    ParallelFor(params_.depthwise.window.batch * down_.out,
                across_.out * channels_ * params_.y_channels, [&](Share share) {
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
            params_.clamps[(layer - Op::kWiden) / 3]};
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
                         (image * down_.in + needed.begin + kept) * across_.in * params_.x_channels;
        multiply_({(needed.size() - kept) * across_.in,
                   channels_,
                   {x, params_.x_channels, params_.x_channels},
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
      const int64_t offset = (image * down_.out + band.begin) * across_.out * params_.y_channels;
      multiply_({band.size() * across_.out,
                 params_.y_channels,
                 {filtered, channels_, channels_},
                 io.in<float>(Op::kNarrow),
                 io.out<float>(0) + offset,
                 params_.y_channels,
                 EpilogueAt(io, Op::kNarrow, io.in<float>(Op::kResidual)).From(0, offset)});
    }
  }

  PackedBottleneck::Params params_;
  Extent down_;
  Extent across_;
  int64_t channels_;
  int64_t band_;  // Rows of the output.
  DepthwiseFunction convolve_;
  GemmFunction multiply_ = Float32GemmConfig().gemm;
};

// The 1x1 convolution of the image whose sizes are one field of the depthwise layer's extents.
Convolution Pointwise(Window window, int64_t Extent::*size, int64_t channels, int64_t filters) {
  window.channels = channels;
  for (Extent& extent : window.extents) extent = {.in = extent.*size, .out = extent.*size};
  return {window, filters, /*groups=*/1};
}

// The three layers one after another, with the images between them in the scratch.
Kernel PrepareLayerByLayer(const PackedBottleneck::Params& params, const CpuDevice& cpu) {
  const Window& window = params.depthwise.window;
  const std::array<PackedConv::Params, 3> layers = {
      {{Pointwise(window, &Extent::in, params.x_channels, window.channels), params.clamps[0]},
       {params.depthwise, params.clamps[1]},
       {Pointwise(window, &Extent::out, window.channels, params.y_channels),
        params.broadcast ? Clamp() : params.clamps[2], 0, false, params.broadcast}}};
  Chain chain;
  Slot x = In(PackedBottleneck::kX);
  for (size_t w = PackedBottleneck::kWiden; const PackedConv::Params& layer : layers) {
    const bool last = &layer == &layers.back();
    const Slot y = last ? Out(0) : chain.Temporary(layer.conv.output().elements() * sizeof(float));
    const Slot residual = last ? In(PackedBottleneck::kResidual) : Chain::None();
    chain.Add(PackedConv::Cpu(layer, cpu), {x, In(w), In(w + 1), In(w + 2), residual}, {y});
    x = y;
    w += 3;
  }
  return chain.Finish("layer by layer");
}

}  // namespace

void PackedBottleneck::Describe(Schema& op) {
  args.Describe(op);
  op.Inputs("rest", kFloat32, "As Input lists them, with or without the residual.");
  op.Output("Y", "The result.");
  op.Arg("broadcast_residual", broadcast_residual, "As for PackedConv.");
  for (size_t i = 0; i < clamps.size(); ++i) {
    op.Arg(kLows[i], clamps[i].low, "The least result of that layer.");
    op.Arg(kHighs[i], clamps[i].high, "The greatest.");
  }
}

PackedBottleneck::Params PackedBottleneck::Infer(Specs& io) const {
  InputSpec wide = io.input(kX);
  const int64_t x_channels = io.input(kWiden).shape[3];
  Require(wide.shape.rank() == 4 && wide.shape[3] == x_channels,
          "X {} must have 4 dimensions and {} channels", wide, x_channels);
  wide.shape = wide.shape.With(3, io.input(kWiden + 1).shape.elements());
  const Convolution depthwise = ResolvePacked(args, wide, io, kDepthwise);
  const int64_t y_channels = io.input(kNarrow + 1).shape.elements();
  const PackedLayer narrow = {clamps[2], broadcast_residual};
  return {depthwise, x_channels, y_channels, clamps,
          narrow.SetResult(io, depthwise.window.OutputShape(y_channels), kResidual)};
}

double PackedBottleneck::Flops(const Params& params) {
  const auto pointwise = [](const ChannelView& y, int64_t depth) {
    return static_cast<double>(y.elements()) * static_cast<double>(2 * depth + 1);
  };
  const ChannelView filtered = params.depthwise.output();
  return pointwise(params.depthwise.input(), params.x_channels) +
         Conv::Flops({params.depthwise, /*bias=*/true}) +
         pointwise({filtered.outer, params.y_channels, 1}, filtered.channels);
}

Kernel PackedBottleneck::Cpu(const Params& params, const CpuDevice& cpu) {
  // Threads divide the rows, and each widens again the rows that it shares with its neighbour.
  constexpr int64_t kFewestRowsPerThread = 7;
  const Window& window = params.depthwise.window;
  if (window.batch * window.extents[0].out < kFewestRowsPerThread * cpu.threads ||
      params.depthwise.input().elements() == 0 || params.broadcast)
    return PrepareLayerByLayer(params, cpu);
  const Bands bands(params);
  return {"in bands", bands, cpu.threads * bands.worker_bytes()};
}

}  // namespace doppio::ops
