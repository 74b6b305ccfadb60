#include "doppio/operators/conv/conv_integer.h"

#include "doppio/kernels/conv/integer.h"
#include "doppio/kernels/copy/rearrange.h"
#include "doppio/kernels/quantize/signs.h"
#include "doppio/operators/checks.h"

namespace doppio::ops {
namespace {

// Swaps the last two axes of `from`.
void AddSwapOfAxes(Chain& chain, DType dtype, const Shape& shape, Slot from, Slot to,
                   const CpuDevice& cpu) {
  const Rearrangement swap = Rearrangement::Permuting(dtype, shape, {0, 2, 1});
  chain.Add(PrepareRearrangement(swap.Merged(), cpu), {from}, {to});
}

// It widens W's zero points in scratch memory. The inputs that a packing depends on are
// consecutive, so with those zero points it also runs again whenever X's has been written.
Kernel::Packing IntegerFilterPacking(const ConvInteger::Params& params, const Convolution& nhwc) {
  const auto pack = [=](const Buffers& io) {
    const std::span zero_points(reinterpret_cast<int32_t*>(io.scratch), params.w_zero_points);
    for (int64_t i = 0; i < params.w_zero_points; ++i)
      zero_points[i] = EightBitValue(params.w_type, io.in<void>(3), i);
    PackIntegerFilters(nhwc, params.conv.Filters(), {params.w_type, io.in<void>(1), zero_points},
                       io.packed);
  };
  return {1, static_cast<size_t>(PackedIntegerBytes(nhwc)), pack, "integer filters",
          params.w_zero_points > 0 ? 3 : 1};
}

}  // namespace

void ConvInteger::Describe(Schema& op) {
  op.Input("X", kEightBitIntegers, "As for Conv. The padding holds its zero point.");
  op.Input("W", kEightBitIntegers, "M filters, as for Conv.");
  op.OptionalInput("x_zero_point", kEightBitIntegers, "One element.");
  op.OptionalInput("w_zero_point", kEightBitIntegers, "One element, or [M].");
  op.Output("Y", "int32, with M channels.");
  op.Arg("group", args.group, "As for Conv.").AtLeast(1);
  args.window.Describe(op);
}

ConvInteger::Params ConvInteger::Infer(Specs& io) const {
  const auto [x, w, x_zero, w_zero] = io.inputs<4>();
  const Convolution conv = args.Resolve(x, w);
  if (x_zero.present) {
    RequireScalar(x_zero);
    RequireSpec(x_zero, {x.dtype, x_zero.shape});
  }
  const int64_t w_zero_points = w_zero.present ? w_zero.shape.elements() : 0;
  if (w_zero.present)
    RequireSpec(w_zero, {w.dtype, w_zero_points == 1 ? w_zero.shape : Shape{conv.filters}});
  io.SetOutput(0, DType::kInt32, args.OutputShape(conv));
  return {conv, x.dtype, w.dtype, x_zero.present, w_zero_points};
}

Kernel ConvInteger::Cpu(const Params& params, const CpuDevice& cpu) {
  const ChannelView input = params.conv.input();
  const ChannelView output = params.conv.output();
  if (params.conv.empty()) return PrepareZeros(output.elements() * sizeof(int32_t), cpu);
  Convolution nhwc = params.conv;
  nhwc.window.channels_last = true;
  const Kernel conv = PrepareIntegerConv(nhwc, {.a = {1, UnsignedShift(params.x_type)}}, cpu);

  Chain chain;
  std::vector<Slot> inputs(IntegerInput::kAZeroPoint + 1, Chain::None());
  inputs[IntegerInput::kPacked] = {Slot::Area::kPacked, 0};
  if (params.has_x_zero_point)
    inputs[IntegerInput::kAZeroPoint] = AsUnsigned(chain, In(2), params.x_type, 1);
  const Slot x = AsUnsigned(chain, In(0), params.x_type, input.elements());
  if (params.conv.window.channels_last) {
    inputs[IntegerInput::kA] = x;
    chain.Add(conv, inputs, {Out(0)});
  } else {
    inputs[IntegerInput::kA] = chain.Temporary(input.elements());
    const Slot y = chain.Temporary(output.elements() * sizeof(int32_t));
    AddSwapOfAxes(chain, DType::kUInt8, {input.outer, input.channels, input.inner}, x,
                  inputs[IntegerInput::kA], cpu);
    chain.Add(conv, inputs, {y});
    AddSwapOfAxes(chain, DType::kInt32, {output.outer, output.inner, output.channels}, y, Out(0),
                  cpu);
  }
  Kernel kernel = chain.Finish(conv.name);
  kernel.packing = IntegerFilterPacking(params, nhwc);
  kernel.scratch_bytes = std::max(kernel.scratch_bytes, params.w_zero_points * sizeof(int32_t));
  return kernel;
}

}  // namespace doppio::ops
