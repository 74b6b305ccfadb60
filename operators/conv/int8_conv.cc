#include "doppio/operators/conv/int8_conv.h"

#include "doppio/kernels/conv/integer.h"

namespace doppio::ops {
namespace {

// The weights of `layout`, filter after filter.
std::vector<uint8_t> DenseFilters(const FilterLayout& layout, const uint8_t* w) {
  std::vector<uint8_t> dense;
  dense.reserve(layout.groups * layout.filters * layout.depth());
  for (int64_t i = 0; i < layout.groups * layout.filters; ++i) {
    const int64_t filter = layout.first + i / layout.filters * layout.filters * layout.depth() +
                           i % layout.filters * layout.filter_stride;
    for (int64_t k = 0; k < layout.depth(); ++k) {
      dense.push_back(w[filter + k / layout.channels * layout.tap_stride +
                        k % layout.channels * layout.channel_stride]);
    }
  }
  return dense;
}

// `conv` reads the filters as they are, or else as `reversed` says.
Kernel PrepareInt8Conv(const Convolution& conv, const std::optional<FilterLayout>& reversed,
                       const Int8Layer& layer, const CpuDevice& cpu) {
  const auto pack = [=](IntegerWeights weights, void* packed) {
    std::vector<uint8_t> dense;
    if (reversed) {
      dense = DenseFilters(*reversed, static_cast<const uint8_t*>(weights.data));
      weights.data = dense.data();
    }
    PackIntegerFilters(conv, conv.Filters(), weights, packed);
  };
  return layer.WithPacking(PrepareIntegerConv(conv, layer.requantization, cpu),
                           PackedIntegerBytes(conv), pack);
}

// A transposed convolution is a plain one with reversed filters, no stride and no padding, over a
// *spread* image: X's pixels a stride apart, among zeros. This is that plain one.
Convolution OverSpreadImage(const Convolution& transposed) {
  Window window = transposed.window;
  window.channels = transposed.filters;
  for (Extent& e : window.extents)
    e = {.in = e.in + e.span() - 1, .out = e.in, .kernel = e.kernel, .dilation = e.dilation};
  return {window, transposed.window.channels, transposed.groups};
}

// (X) -> (the spread image)
Kernel PrepareSpreading(const Convolution& transposed, uint8_t zero_point, int64_t bytes) {
  const auto run = [=, extents = transposed.window.ThreeExtents()](const Buffers& io) {
    std::fill_n(io.out<uint8_t>(0), bytes, zero_point);
    const ChannelView x = transposed.output();
    for (int64_t pixel = 0; pixel < x.outer; ++pixel) {
      int64_t rest = pixel;
      int64_t offset = 0;
      int64_t stride = x.channels;
      bool inside = true;  // Large pads cut pixels off.
      for (const Extent& e : {extents[2], extents[1], extents[0]}) {
        const int64_t size = e.in + e.span() - 1;
        const int64_t position = rest % e.out * e.stride + e.span() - 1 - e.pad_begin;
        inside &= position >= 0 && position < size;
        offset += inside ? position * stride : 0;
        stride *= size;
        rest /= e.out;
      }
      if (!inside) continue;
      std::copy_n(io.in<uint8_t>(0) + pixel * x.channels, x.channels,
                  io.out<uint8_t>(0) + rest * stride + offset);
    }
  };
  return {"spread", run};
}

}  // namespace

void Int8Convolution::DescribeLayer(Schema& op) {
  if (args.transposed) {
    layer.Describe(op, "[N, ..., M].", "[M, ..., C / group].");
    args.window.DescribeTransposed(op);
  } else {
    layer.Describe(op, "[N, ..., C]. The padding is its zero point.",
                   "M filters: [M, ..., C / group].");
    args.window.Describe(op);
  }
  op.Arg("group", args.group, "Splits the channels into convolutions of their own.").AtLeast(1);
}

void Int8Convolution::Describe(Schema& op) {
  DescribeLayer(op);
  op.Output("Y", args.transposed ? "[N, ..., C]." : "[N, ..., M].");
}

Int8Convolution::Params Int8Convolution::Infer(Specs& io) const {
  Require(args.window.channels_last(), "the order must be NHWC");
  const auto [x, w, b] = io.inputs<3>();
  const Convolution conv = args.Resolve(x, w);
  return {{conv, b.present, args.transposed}, layer.Infer(io, args.OutputShape(conv))};
}

Kernel Int8Convolution::Cpu(const Params& params, const CpuDevice& cpu) {
  const Convolution& conv = params.sizes.conv;
  if (!params.sizes.transposed) return PrepareInt8Conv(conv, std::nullopt, params.layer, cpu);

  const Convolution plain = OverSpreadImage(conv);
  const int64_t bytes = plain.window.InputShape().elements();
  internal::RequireWithinMemoryCap(bytes);
  const Kernel product = PrepareInt8Conv(plain, conv.Filters().Reversed(), params.layer, cpu);
  const auto zero_point = static_cast<uint8_t>(params.layer.requantization.a.zero_point);
  Chain chain;
  const Slot spread = chain.Temporary(bytes);
  if (bytes > 0) chain.Add(PrepareSpreading(conv, zero_point, bytes), {In(0)}, {spread});
  chain.Add(product, {spread, In(Int8Layer::kW), In(Int8Layer::kBias)}, {Out(0)});
  return chain.Finish(product.name);
}

}  // namespace doppio::ops
