#include "doppio/operators/movement/strided.h"

#include <bitset>
#include <numeric>

namespace doppio::ops {
namespace {

Integers InputOrArgument(Specs& io, int input, const Integers& argument) {
  return io.input(input).present ? io.ReadIntegers(input) : argument;
}

// Counts each from the front. With none given, they are the first `count`.
Integers DistinctAxes(Integers axes, size_t count, const InputSpec& x) {
  if (axes.empty()) {
    axes.resize(count);
    std::iota(axes.begin(), axes.end(), 0);
  }
  std::bitset<Shape::kMaxRank> seen;
  for (int64_t& axis : axes) {
    axis = x.Axis(axis);
    Require(!seen[axis], "axes names axis {} twice", axis);
    seen.set(axis);
  }
  return axes;
}

struct Progression {
  int64_t first;
  int64_t count;
};

// The positions that start:end:step takes from an axis.
Progression Sliced(int64_t size, int64_t start, int64_t end, int64_t step) {
  if (size == 0) return {0, 0};
  const auto position = [size](int64_t bound, int64_t min, int64_t max) {
    return std::clamp(bound < 0 ? bound + size : bound, min, max);
  };
  const int64_t max = step > 0 ? size : size - 1;
  const int64_t first = position(start, 0, max);
  const int64_t distance = position(end, step > 0 ? 0 : -1, max) - first;
  if (step > 0 ? distance <= 0 : distance >= 0) return {0, 0};
  return {first, (distance + (step > 0 ? -1 : 1)) / step + 1};
}

// An axis of a padded tensor has a border, then elements of X, then a border.
struct PaddedAxis {
  int64_t before = 0;
  int64_t kept = 0;
  int64_t after = 0;
  int64_t cropped = 0;  // The elements of X that are dropped in front.

  static PaddedAxis Of(int64_t size, int64_t begin, int64_t end) {
    constexpr int64_t kMax = int64_t{1} << 60;
    Require(std::min(begin, end) > -kMax && std::max(begin, end) < kMax && size + begin + end >= 0,
            "an axis of {} cannot be padded by {} and {}", size, begin, end);
    const int64_t total = size + begin + end;
    const int64_t cropped = std::clamp<int64_t>(-begin, 0, size);
    const int64_t kept = std::max<int64_t>(size - cropped + std::min<int64_t>(end, 0), 0);
    const int64_t before = std::clamp<int64_t>(begin, 0, total);
    return {before, kept, total - before - kept, cropped};
  }
};

enum class PadMode : uint8_t { kConstant, kReflect, kEdge, kWrap };

// `count` slices along an axis, at `to`, that are copies of those at `from`, `from + step`, ...
struct BorderPart {
  int64_t to;
  int64_t count;
  int64_t from;
  int64_t step;
};

std::vector<BorderPart> BorderParts(PadMode mode, const PaddedAxis& axis) {
  const int64_t first = axis.before;
  const int64_t end = first + axis.kept;
  if (mode == PadMode::kReflect) return {{0, first, 2 * first, -1}, {end, axis.after, end - 2, -1}};
  if (mode != PadMode::kWrap) return {{0, first, first, 0}, {end, axis.after, end - 1, 0}};
  // Each part copies all the whole periods so far, so a wide border takes few parts.
  std::vector<BorderPart> parts;
  for (int64_t done = 0; done < axis.after; done += parts.back().count)
    parts.push_back({end + done, std::min(axis.after - done, axis.kept + done), first, 1});
  for (int64_t done = 0; done < first; done += parts.back().count) {
    const int64_t count = std::min(first - done, axis.kept + done);
    parts.push_back({first - done - count, count, end - count, 1});
  }
  return parts;
}

// The copies that fill the borders of Y, from Y itself or for a constant from one element. They go
// from the last axis to the first, and each takes along the borders that are already there.
std::vector<Rearrangement> BorderCopies(PadMode mode, std::span<const PaddedAxis> axes,
                                        const TensorSpec& y) {
  const Strides strides = StridesOf(y.shape);
  std::vector<Rearrangement> copies;
  for (size_t along = axes.size(); along-- > 0;) {
    for (const BorderPart& part : BorderParts(mode, axes[along])) {
      if (part.count == 0) continue;
      Rearrangement copy = Rearrangement::Slicing(y.dtype, y.shape, y.shape);
      for (size_t outer = 0; outer < along; ++outer) {
        copy.axes[outer].size = axes[outer].kept;
        copy.to += axes[outer].before * strides[outer];
      }
      copy.axes[along] = {part.count, part.step * strides[along], strides[along]};
      copy.from = copy.to + part.from * strides[along];
      copy.to += part.to * strides[along];
      if (mode == PadMode::kConstant) {
        copy.from = 0;
        for (WalkAxis& axis : copy.axes) axis.stride_a = 0;
      }
      copies.push_back(std::move(copy));
    }
  }
  return copies;
}

}  // namespace

void StridedSlice::Describe(Schema& op) {
  op.Input("X", kAnyType, "Any shape.");
  for (const char* name : {"starts", "ends", "axes", "steps"})
    op.OptionalInput(name, kIndices, "In place of the argument.");
  op.Output("Y", "With as many axes as X.");
  op.Arg("starts", starts, "The first position along each of the axes.");
  op.Arg("ends", ends, "The position where it stops, which is not taken.");
  op.Arg("axes", axes, "Those to slice; the leading ones if absent.");
  op.Arg("steps", steps, "1 if absent. A negative one goes backwards.");
}

std::vector<StridedSlice::Range> StridedSlice::Resolve(Specs& io) const {
  const InputSpec x = io.input(0);
  const Integers from = InputOrArgument(io, 1, starts);
  const Integers to = InputOrArgument(io, 2, ends);
  const Integers along = DistinctAxes(InputOrArgument(io, 3, axes), from.size(), x);
  const Integers by = InputOrArgument(io, 4, steps);
  Require(to.size() == from.size() && along.size() == from.size() &&
              (by.empty() || by.size() == from.size()),
          "there are {} starts, {} ends, {} axes and {} steps, but there must be as many of each",
          from.size(), to.size(), along.size(), by.size());

  std::vector<Range> ranges;
  for (size_t i = 0; i < from.size(); ++i) {
    const int64_t step = by.empty() ? 1 : by[i];
    Require(step != 0, "the step along axis {} is 0", along[i]);
    const auto axis = static_cast<int>(along[i]);
    const auto [first, count] = Sliced(x.shape[axis], from[i], to[i], step);
    ranges.push_back({axis, first, count, step});
  }
  return ranges;
}

Recipe StridedSlice::Infer(Specs& io) const {
  const InputSpec x = io.input(0);
  Rearrangement copy = Rearrangement::Slicing(x.dtype, x.shape, x.shape);
  for (const auto& [along, first, count, step] : Resolve(io)) {
    WalkAxis& axis = copy.axes[along];
    copy.from += first * axis.stride_a;
    axis.size = count;
    if (count > 1) axis.stride_a *= step;
  }
  const TensorSpec y = {x.dtype, copy.shape()};
  const Strides strides = StridesOf(y.shape);
  for (int i = 0; i < y.shape.rank(); ++i) copy.axes[i].stride_b = strides[i];
  io.SetOutput(0, y.dtype, y.shape);
  Recipe recipe = RearrangeRecipe(copy);
  recipe.bytes = 2 * y.bytes();
  return recipe;
}

void Repeat::Describe(Schema& op) {
  op.Input("X", kAnyType, "Any shape.");
  op.Input("repeats", kIndices, "The number of copies along each axis.");
  op.Output("Y", "Each axis is that many times as long.");
}

Recipe Repeat::Infer(Specs& io) {
  const InputSpec x = io.input(0);
  const Integers repeats = io.ReadIntegers(1);
  Require(std::ssize(repeats) == x.shape.rank(), "there are {} repeats for the axes of {}",
          repeats.size(), x);
  Shape y = x.shape;
  for (int i = 0; i < y.rank(); ++i) y = y.With(i, Shape{repeats[i], x.shape[i]}.elements());
  io.SetOutput(0, x.dtype, y);

  const Strides from = StridesOf(x.shape);
  const Strides to = StridesOf(y);
  Rearrangement copy = {x.dtype};
  for (int i = 0; i < y.rank() && y.elements() > 0; ++i) {
    copy.axes.push_back({repeats[i], 0, x.shape[i] * to[i]});
    copy.axes.push_back({x.shape[i], from[i], to[i]});
  }
  copy = copy.Merged();
  Require(copy.axes.size() <= Shape::kMaxRank, "{} is repeated along too many axes", x);
  return RearrangeRecipe(copy);
}

void Pad::Describe(Schema& op) {
  op.Input("X", kAnyType, "Any shape.");
  op.OptionalInput("value", kAnyType,
                   "One element of X's type, for a constant border. 0 if absent.");
  op.OptionalInput("pads", kIndices, "In place of the argument.");
  op.OptionalInput("axes", kIndices, "In place of the argument.");
  op.Output("Y", "Longer by the pads.");
  op.Arg("pads", pads, "The width before each axis, then that after each. A negative one crops.");
  op.Arg("axes", axes, "Those to pad; all if absent.");
  op.Arg("mode", mode, "What the border holds, as in numpy.pad.")
      .OneOf({"constant", "reflect", "edge", "wrap"});
}

Recipe Pad::Infer(Specs& io) const {
  const auto [x, value] = io.inputs<2>();
  Require(value.present ? value.dtype == x.dtype && value.shape.elements() == 1
                        : x.dtype != DType::kString,
          "the value must be one element of {}", x.dtype);
  const PadMode how = mode == "constant"  ? PadMode::kConstant
                      : mode == "reflect" ? PadMode::kReflect
                      : mode == "edge"    ? PadMode::kEdge
                                          : PadMode::kWrap;
  const Integers widths = InputOrArgument(io, 2, pads);
  const Integers along = DistinctAxes(InputOrArgument(io, 3, axes), x.shape.rank(), x);
  Require(widths.size() == 2 * along.size(), "there are {} pads for {} axes of {}", widths.size(),
          along.size(), x);

  std::vector<PaddedAxis> padded;
  padded.reserve(x.shape.rank());
  for (const int64_t size : x.shape) padded.push_back({.kept = size});
  TensorSpec y = x;
  for (size_t i = 0; i < along.size(); ++i) {
    PaddedAxis& axis = padded[along[i]];
    axis = PaddedAxis::Of(axis.kept, widths[i], widths[along.size() + i]);
    const int64_t widest = std::max(axis.before, axis.after);
    Require(how == PadMode::kConstant || widest == 0 ||
                axis.kept > (how == PadMode::kReflect ? widest : 0),
            "axis {} of {} is too short for a border of {} in the mode {}", along[i], x, widest,
            mode);
    y.shape = y.shape.With(static_cast<int>(along[i]), axis.before + axis.kept + axis.after);
  }
  io.SetOutput(0, y.dtype, y.shape);

  Rearrangement inside = Rearrangement::Slicing(x.dtype, x.shape, y.shape);
  for (size_t i = 0; i < padded.size(); ++i) {
    inside.axes[i].size = padded[i].kept;
    inside.from += padded[i].cropped * inside.axes[i].stride_a;
    inside.to += padded[i].before * inside.axes[i].stride_b;
  }
  return ChainRecipe("strided", 0, [=, given = value.present](const Toolkit& tools, Chain& chain) {
    Slot source = how == PadMode::kConstant ? In(1) : Out(0);
    if (how == PadMode::kConstant && !given) {
      source = chain.Temporary(SizeOf(y.dtype));
      chain.Add(tools.Zeros(SizeOf(y.dtype)), {}, {source});
    }
    if (inside.elements() > 0) chain.Add(tools.Rearrange(inside), {In(0)}, {Out(0)});
    for (const Rearrangement& border : BorderCopies(how, padded, y)) {
      if (border.elements() > 0) chain.Add(tools.Rearrange(border), {source}, {Out(0)});
    }
  });
}

}  // namespace doppio::ops
