#include "doppio/operators/movement/int8_movement.h"

#include "doppio/runtime/cpu/threads.h"

namespace doppio::ops {

void Int8Reshape::Describe(Schema& op) {
  op.Input("X", kQUInt8, "Any shape.");
  op.OptionalInput("shape", kIndices, "In place of the argument.");
  op.Output("Y", "X's elements, in the same order.").Reshapes();
  op.OptionalOutput("old_shape", "X's, as int64 or in the type of `shape`.");
  result.DescribeKept(op);
  op.Arg("shape", plain.shape, "The new sizes.");
}

void Int8Flatten::Describe(Schema& op) {
  op.Input("X", kQUInt8, "Any shape.");
  op.Output("Y", "X's elements as a matrix.").Reshapes();
  result.DescribeKept(op);
  op.Arg("axis", plain.axis, "The axes before this one form the rows.");
}

void Int8Transpose::Describe(Schema& op) {
  op.Input("X", kQUInt8, "Any shape.");
  op.Output("Y", "Its axis i is X's axes[i].");
  result.DescribeKept(op);
  op.Arg("axes", plain.axes, "Each axis once; reversed if absent.");
}

void Int8ChannelShuffle::Describe(Schema& op) {
  op.Input("X", kQUInt8, "Two or more axes.");
  op.Output("Y", "Shaped like X.");
  result.DescribeKept(op);
  op.Arg("group", plain.group, "The number of groups.").AtLeast(1);
  plain.order.Describe(op);
}

void Int8Slice::Describe(Schema& op) {
  op.Input("X", kQUInt8, "Any shape.");
  op.OptionalInput("starts", kIndices, "With `ends`, in place of the arguments.");
  op.OptionalInput("ends", kIndices, "With `starts`.");
  op.Output("Y", "With as many axes as X.");
  result.DescribeKept(op);
  plain.DescribeArgs(op);
  op.Arg("dim", dim, "The only axis to cut, in place of `starts` and `ends`.");
  op.Arg("start_idx", start_idx, "The start along `dim`.");
  op.Arg("end_idx", end_idx, "The end along `dim`.");
}

Recipe Int8Slice::Infer(Specs& io) const {
  const bool listed = io.input_count() > 1 || !plain.starts.empty() || !plain.ends.empty();
  Require(listed != dim.has_value(), "takes either starts and ends, or dim");
  if (listed) return Int8Twin::Infer(io);
  Int8Twin along = *this;
  const int axis = io.input(0).Axis(*dim);
  along.plain.starts.assign(axis, 0);
  along.plain.starts.push_back(start_idx);
  along.plain.ends.assign(axis, -1);
  along.plain.ends.push_back(end_idx);
  return along.Infer(io);
}

void Int8Concat::Describe(Schema& op) {
  op.Inputs("X", kQUInt8, "Of one shape but for the axis.");
  op.Output("Y", "The pieces, in order. Without Y_scale it is quantised like the first.");
  op.OptionalOutput("split_info", "Each piece's size along the axis, as int32.");
  result.Describe(op);
  op.Arg("axis", args.axis,
         "If absent, 1 for NCHW and 3 for NHWC. With no order it is 0, or 1 for the engine "
         "DNNLOWP.");
  op.Arg("add_axis", args.add_axis, "With `axis`: stacks the pieces along a new axis.");
  args.order.Describe(op);
}

Int8Concat::Params Int8Concat::Infer(Specs& io) const {
  Params params;
  for (int i = 0; i < io.input_count(); ++i) params.inputs.push_back(QuantizationOf(io.input(i)));
  params.y = result.is_dnnlowp() ? result.Stated() : result.StatedOr(params.inputs[0]);
  const bool along_first = !args.axis && args.order.order.empty() && !result.is_dnnlowp();
  params.pieces = Concat{along_first ? ConcatArgs{.axis = 0} : args}.Join(io, params.y);
  return params;
}

// The scratch memory has a pointer to each piece, and then the pieces that are rounded again.
Kernel Int8Concat::Cpu(const Params& params, const CpuDevice& cpu) {
  struct Rounding {
    size_t piece;
    size_t offset;
    Kernel kernel;
  };
  const Pieces& pieces = params.pieces;
  std::vector<Rounding> roundings;
  size_t bytes = internal::AlignUp(pieces.sizes.size() * sizeof(void*));
  for (size_t i = 0; i < pieces.sizes.size(); ++i) {
    const int64_t elements = pieces.outer * pieces.sizes[i] * pieces.inner;
    if (params.inputs[i] == params.y || elements == 0) continue;
    roundings.push_back(
        {i, bytes,
         PrepareQuantizedFunction(elements, params.inputs[i], params.y, std::identity(), cpu)});
    bytes += internal::AlignUp(elements);
  }
  Kernel join = Concat::Cpu(pieces, cpu);
  if (roundings.empty()) return join;
  const auto run = [=](const Buffers& io) {
    const std::span inputs(reinterpret_cast<const void**>(io.scratch), io.inputs.size());
    std::ranges::copy(io.inputs, inputs.begin());
    for (const auto& [piece, offset, kernel] : roundings) {
      kernel.run({io.inputs.subspan(piece, 1), std::array<void*, 1>{io.scratch + offset}});
      inputs[piece] = io.scratch + offset;
    }
    join.run({inputs, io.outputs});
  };
  return {"lookup", run, bytes};
}

void Int8ResizeNearest::Describe(Schema& op) {
  op.Input("X", kQUInt8, "[N, H, W, C].");
  op.Output("Y", "With as many images and channels.");
  result.DescribeKept(op);
  op.Arg("height_scale", args.height_scale,
         "The factor of the height, which is then rounded down.");
  op.Arg("width_scale", args.width_scale, "That of the width.");
  op.Arg("output_size", output_size, "Y's height and width, in place of the factors.").AtLeast(1);
}

Resampling Int8ResizeNearest::Infer(Specs& io) const {
  const InputSpec x = io.input(0);
  const ImageBatch image(x, /*channels_last=*/true);
  Resampling resampling = args.Resolve(io, image, 1);
  if (!output_size.empty()) {
    Require(output_size.size() == 2 && args.height_scale == 1 && args.width_scale == 1,
            "takes either the factors, or an output_size of 2 values");
    Require(image.size(0) > 0 && image.size(1) > 0, "{} has no pixel to take", x);
    for (int axis = 0; AxisMap * map : {&resampling.down, &resampling.across}) {
      map->out = output_size[axis++];
      map->scale = static_cast<float>(map->out) / static_cast<float>(map->in);
    }
  }
  io.SetOutput(0, x.dtype, image.Sized(resampling.down.out, resampling.across.out), result.Kept(x));
  return resampling;
}

Kernel Int8ResizeNearest::Cpu(const Resampling& resampling, const CpuDevice&) {
  const auto copy_rows = [resampling](const uint8_t* x, Share rows, uint8_t* y) {
    const auto& [images, down, across, channels, value] = resampling;
    y += rows.begin * across.out * channels;
    for (int64_t row = rows.begin; row < rows.end; ++row) {
      const int64_t first = (row / down.out * down.in + down.SourceOf(row % down.out)) * across.in;
      for (int64_t column = 0; column < across.out; ++column)
        y = std::copy_n(x + (first + across.SourceOf(column)) * channels, channels, y);
    }
  };
  return {"rows", [=](const Buffers& io) {
            ParallelForDynamic(
                resampling.planes * resampling.down.out, resampling.across.out * resampling.inner,
                [&](Share rows) { copy_rows(io.in<uint8_t>(0), rows, io.out<uint8_t>(0)); });
          }};
}

}  // namespace doppio::ops
