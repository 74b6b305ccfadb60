#include "doppio/compiler/fused/sparse.h"

#include "doppio/kernels/chain/chain.h"

namespace doppio::ops {
namespace {

// (X) -> (the pixel of X, or of its padding, under each of Y's). The window is 1x1.
Kernel PrepareSubsampling(const Window& window) {
  return {"subsample", [batch = window.batch, channels = window.channels, down = window.extents[0],
                        across = window.extents[1]](const Buffers& io) {
            ParallelFor(batch * down.out, across.out * channels, [&](Share share) {
              float* to = io.out<float>(0) + share.begin * across.out * channels;
              for (int64_t i = share.begin; i < share.end; ++i) {
                const Interval row = down.InputsOf(i % down.out);
                const int64_t first = (i / down.out * down.in + row.begin) * across.in;
                for (int64_t j = 0; j < across.out; ++j) {
                  const Interval column = across.InputsOf(j);
                  to = row.size() == 0 || column.size() == 0
                           ? std::fill_n(to, channels, 0.0F)
                           : std::copy_n(io.in<float>(0) + (first + column.begin) * channels,
                                         channels, to);
                }
              }
            });
          }};
}

}  // namespace

void SparseLayer::DescribeLayer(Schema& op) {
  op.Arg("features", features, "The columns of W.");
  op.Arg("weights", weights, "How many of its elements are not pruned.");
  DescribeEpilogue(op);
}

SparseLayer::Params SparseLayer::Product(Specs& io, const Shape& rows) const {
  const int64_t outputs = io.input(kScale).shape.elements();
  const BroadcastResidual chain = SetResult(io, rows.Append({outputs}));
  return {{rows.elements(), {outputs, features, weights}, chain ? Clamp() : clamp}, chain};
}

double SparseLayer::Flops(const Params& params) {
  const SparseProduct& product = params.product;
  return static_cast<double>(product.m) *
         static_cast<double>(2 * product.w.weights + product.w.rows);
}

Kernel SparseLayer::Cpu(const Params& params, const CpuDevice& cpu) {
  Kernel layer = PrepareSparseProduct(params.product, cpu);
  if (params.window) {
    Chain chain;
    const Slot pixels = TemporaryFloats(chain, {params.product.m, params.product.w.columns});
    chain.Add(PrepareSubsampling(*params.window), {In(kX)}, {pixels});
    chain.Add(layer, {pixels, In(kFilters), In(kScale), In(kShift), In(kResidual)}, {Out(0)});
    layer = chain.Finish(layer.name);
  }
  return params.broadcast ? WithBroadcastResidual(layer, *params.broadcast, cpu) : layer;
}

void SparseFC::Describe(Schema& op) {
  op.Input("X", kFloat32, "Activations.");
  op.Input("W", kFloat32, "The bytes of a SparseMatrix.");
  op.Arg("axis", axis, "The first axis of X that folds into K.");
  op.Arg("flatten", flatten, "Whether Y has two axes, as MatMul's does.");
  DescribeLayer(op);
}

SparseFC::Params SparseFC::Infer(Specs& io) const {
  const InputSpec x = io.input(kX);
  const auto [m, k] = x.AsMatrix(axis);
  Require(k == features, "X {} has {} features, but the weights take {}", x, k, features);
  return Product(io, flatten ? Shape{m} : x.shape.Before(x.Axis(axis)));
}

void SparseConv::Describe(Schema& op) {
  args.Describe(op);
  DescribeLayer(op);
}

SparseConv::Params SparseConv::Infer(Specs& io) const {
  InputSpec w = io.input(kFilters);
  w.shape = {io.input(kScale).shape.elements(), 1, 1, features};
  const Window window = args.Resolve(io.input(kX), w).window;
  Params params = Product(io, Shape{window.batch}.Append(window.Dims(&Extent::out)));
  const auto subsamples = [](const Extent& e) {
    return e.stride > 1 || e.pad_begin + e.pad_end > 0;
  };
  if (std::ranges::any_of(window.extents, subsamples)) params.window = window;
  return params;
}

}  // namespace doppio::ops
