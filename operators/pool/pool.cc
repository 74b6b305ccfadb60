#include "doppio/operators/pool/pool.h"

#include "doppio/operators/pool/pool_loops.h"

namespace doppio::ops {
namespace {

// A pooling whose one window holds the whole image is a reduction.
std::optional<Reduction> AsReduction(const Pooling& pooling) {
  const auto& [window, max, count_include_pad] = pooling;
  for (const Extent& e : window.extents) {
    const bool holds_all = e.out == 1 && e.kernel - e.pad_begin >= e.in;
    if (!holds_all || (count_include_pad && e.kernel != e.in)) return std::nullopt;
  }
  const int64_t area = window.Product(&Extent::in);
  const Shape from = window.channels_last ? Shape{window.batch, area, window.channels}
                                          : Shape{window.batch, window.channels, area};
  return Reduction{max ? Reducer::kMax : Reducer::kMean, DType::kFloat32, from,
                   from.With(window.channels_last ? 1 : 2, 1)};
}

// Whether the kernels of kernels/pool/ can do it. They know no dilation, and no divisor that counts
// the padding but not what hangs over it.
bool SuitsSlidingKernels(const Pooling& pooling) {
  return std::ranges::all_of(pooling.window.extents, [&](const Extent& e) {
    const bool hangs_over = e.reach() > e.pad_begin + e.in + e.pad_end;
    return e.dilation == 1 && !(pooling.count_include_pad && hangs_over);
  });
}

// A dilated window that starts in the padding may miss an image that is smaller than its step.
bool StepsOverImage(const Extent& e) {
  // Where a window's taps fall repeats after `dilation` windows.
  const int64_t windows = e.in < e.dilation ? std::min(e.out, e.dilation) : 0;
  for (int64_t window = 0; window < windows; ++window) {
    if (formula::TapsBetween(e, window, 0, e.in).size() <= 0) return true;
  }
  return false;
}

}  // namespace

void PoolArgs::DescribeArgs(Schema& op) {
  op.Arg("global_pooling", global_pooling, "Makes the whole image one window.");
  if (kind == kAverage) {
    op.Arg("count_include_pad", count_include_pad,
           "Counts the padding in the divisor, and not only the real elements in the window.");
  } else if (kind == kMax) {
    op.Arg("storage_order", storage_order,
           "Makes the indices count the spatial axes in column-major order.");
  } else {
    op.Arg("p", p, "The norm's exponent, above 0.");
  }
  window_args.DescribePooling(op);
}

Pooling PoolArgs::Resolve(const InputSpec& x) const {
  Require(p > 0 && std::isfinite(p), "p is {}, but must be above 0 and finite", p);
  const Shape spatial = window_args.Spatial(x);
  const std::optional<Shape> kernel =
      global_pooling ? spatial : window_args.KernelSizes(spatial.rank());
  Require(kernel.has_value(), "needs `kernel`, `kernels` or global_pooling=1");
  const Window window = window_args.Slide(x, *kernel);
  bool padded = false;
  for (const Extent& e : window.extents) {
    padded |= e.pad_begin + e.pad_end > 0;
    Require(!global_pooling || (e.stride == 1 && e.dilation == 1 && !padded),
            "global_pooling takes no stride or padding, and no dilation");
    Require(e.pad_begin < e.span() && (e.pad_end < e.span() || window_args.rounds_up()),
            "the padding must be smaller than the kernel, {}", *kernel);
    // An empty window has no maximum and no mean, though Caffe2 makes one up.
    Require(e.out == 0 || (e.in > 0 && (e.out - 1) * e.stride - e.pad_begin < e.in),
            "the last window holds no element of {}", x);
    Require(!StepsOverImage(e), "with a dilation of {}, a window holds no element of {}",
            e.dilation, x);
  }
  return {window, kind == kMax, count_include_pad && padded};
}

void Pool::Describe(Schema& op) {
  op.Input("X", kFloat32, "[N, C, ...], or [N, ..., C] for NHWC.");
  op.Output("Y", "One element for each window and channel.");
  if (kind == kMax)
    op.OptionalOutput("indices", "int64: where each window's first maximum is in the flattened X.");
  DescribeArgs(op);
}

Recipe Pool::Infer(Specs& io) const {
  const Pooling pooling = Resolve(io.input(0));
  const Window& window = pooling.window;
  const Shape y = window.OutputShape(window.channels);
  io.SetOutput(0, DType::kFloat32, y);
  io.SetOutput(1, DType::kInt64, y);
  if (kind != kLp && io.output_count() == 1 && SuitsSlidingKernels(pooling)) {
    return {pooling.Flops(), [=](const Toolkit& tools) {
              const std::optional<Reduction> reduction = AsReduction(pooling);
              return reduction ? tools.Reduce(*reduction) : tools.Pool(pooling);
            }};
  }
  const formula::Windows windows = {window.ThreeExtents(), window.inner()};
  const LoopBody body = kind == kMax  ? LoopBody(formula::WindowMaximum{windows, storage_order})
                        : kind == kLp ? LoopBody(formula::WindowNorm{windows, p})
                                      : formula::WindowMean{windows, pooling.count_include_pad};
  const Loop loop = {y.elements(),
                     std::min(window.Product(&Extent::kernel), internal::kElementsPerThread)};
  return {pooling.Flops() * (kind == kLp ? 2 : 1),
          [=](const Toolkit& tools) { return tools.ForEach(body, loop); }};
}

void PoolGradient::Describe(Schema& op) {
  op.Input("X", kFloat32, "The forward input.").ShapeOnly(kind == kAverage);
  op.Input("Y", kFloat32, "The forward result.").ShapeOnly(kind == kAverage);
  op.Input("dY", kFloat32, "Its gradient.");
  op.Output("dX", "Shaped like X.");
  DescribeArgs(op);
}

Recipe PoolGradient::Infer(Specs& io) const {
  const auto [x, y, dy] = io.inputs<3>();
  const Pooling pooling = Resolve(x);
  Require(kind == kLp || SuitsSlidingKernels(pooling),
          "there is no gradient with a dilation, or with both ceil_mode and count_include_pad");
  RequireSpec(y, {DType::kFloat32, pooling.window.OutputShape(pooling.window.channels)});
  RequireSpec(dy, y);
  io.SetOutput(0, DType::kFloat32, x.shape);
  if (kind == kLp) {
    const formula::WindowNormGradient body = {
        {pooling.window.ThreeExtents(), pooling.window.inner()}, p};
    const Loop loop = {x.shape.elements(), 16};
    return {3 * pooling.Flops(), [=](const Toolkit& tools) { return tools.ForEach(body, loop); }};
  }
  return {pooling.Flops(), [=](const Toolkit& tools) {
            const std::optional<Reduction> reduction = AsReduction(pooling);
            if (!reduction) return tools.PoolGradient(pooling);
            return Rewired(tools.ReduceGradient(*reduction), {In(2), In(0), In(1)}, {Out(0)});
          }};
}

void MaxUnpool::Describe(Schema& op) {
  op.Input("X", kFloat32, "MaxPool's Y.");
  op.Input("indices", kIndices, "Its indices, each within the image and channel of its element.");
  op.OptionalInput("shape", kIndices, "That of MaxPool's X; the smallest possible if absent.");
  op.Output("Y", "Zeros, but for the maxima.");
  window_args.Describe(op);
}

Recipe MaxUnpool::Infer(Specs& io) const {
  const auto [x, indices, shape] = io.inputs<3>();
  Require(!window_args.channels_last(), "the order must be NCHW");
  RequireSpec(indices, {indices.dtype, x.shape});
  const std::optional<Shape> kernel = window_args.KernelSizes(window_args.Spatial(x).rank());
  Require(kernel.has_value(), "needs `kernel` or `kernels`");
  const Shape y = shape.present ? Shape(io.ReadIntegers(2))
                                : window_args.SlideBack(x, *kernel, x.shape[1]).InputShape();
  Require(y.rank() == x.shape.rank() && y.Before(2) == x.shape.Before(2),
          "the shape {} must have the rank, the batch and the channels of X {}", y, x);
  io.SetOutput(0, DType::kFloat32, y);
  const formula::UnpoolPlane body = {x.shape.From(2).elements(), y.From(2).elements(),
                                     IndexTypeOf(indices)};
  const Loop loop = {
      y.Before(2).elements(), body.y_pixels, [](int64_t plane, int64_t index) {
        Fail("index {} is outside plane {} of the result, to which its element belongs", index,
             plane);
      }};
  return {0, [=](const Toolkit& tools) { return tools.ForEach(body, loop); }};
}

void SumPatches::Describe(Schema& op) {
  op.Input("X", kFloat32, "[N, C * elements of a window, windows].");
  op.Input("image_shape", kIndices, "The 1 to 3 spatial sizes of Y.");
  op.Input("block_shape", kIndices, "Those of a window.");
  op.Output("Y", "[N, C, ...].");
  window_args.Describe(op);
}

Recipe SumPatches::Infer(Specs& io) const {
  const InputSpec x = io.input(0);
  Require(!window_args.channels_last(), "the order must be NCHW");
  const Shape image(io.ReadIntegers(1));
  const Shape block(io.ReadIntegers(2));
  Require(block.rank() == image.rank() && block.elements() > 0 &&
              window_args.KernelSizes(block.rank()).value_or(block) == block,
          "block_shape {} must not be empty, and must agree with image_shape {} and the arguments",
          block, image);
  Require(x.shape.rank() == 3, "X {} must have 3 dimensions", x);
  const Shape y = Shape{x.shape[0], x.shape[1] / block.elements()}.Append(image);
  const Window window = window_args.Slide({{DType::kFloat32, y}, "Y"}, block);
  RequireSpec(x, {DType::kFloat32, {y[0], y[1] * block.elements(), window.Product(&Extent::out)}});
  io.SetOutput(0, DType::kFloat32, y);
  const formula::SumOverPatches body = {window.ThreeExtents()};
  const Loop loop = {y.elements(), std::min(block.elements(), internal::kElementsPerThread)};
  return {PerElement(1, x.shape), [=](const Toolkit& tools) { return tools.ForEach(body, loop); }};
}

}  // namespace doppio::ops
