#include "doppio/operators/fill/draws.h"

#include <bit>
#include <random>
#include <utility>

#include "doppio/kernels/chain/chain.h"
#include "doppio/kernels/formula/prepare.h"
#include "doppio/kernels/map/in_float32.h"
#include "doppio/operators/checks.h"

namespace doppio::ops {
namespace {

// A hash set in scratch memory, of numbers other than kFree.
class DrawnOffsets {
 public:
  static constexpr uint64_t kFree = ~uint64_t{0};

  // At most half of the slots are ever taken.
  static size_t SlotsFor(int64_t count) { return std::bit_ceil<size_t>(2 * count + 2); }

  DrawnOffsets(std::byte* memory, size_t slots)
      : slots_(reinterpret_cast<uint64_t*>(memory), slots) {
    std::ranges::fill(slots_, kFree);
  }

  // False if it was there already.
  bool Insert(uint64_t offset) {
    constexpr uint64_t kGoldenRatio = 0x9e3779b97f4a7c15;
    size_t at = offset * kGoldenRatio >> (64 - std::countr_zero(slots_.size()));
    for (; slots_[at] != kFree; at = (at + 1) % slots_.size()) {
      if (slots_[at] == offset) return false;
    }
    slots_[at] = offset;
    return true;
  }

 private:
  std::span<uint64_t> slots_;
};

// Draws again whenever it meets a number that it must not give.
template <class T>
void DrawDistinct(const UniqueUniformFill::Params& params, size_t slots, const Buffers& io) {
  const auto [count, min, max] = params.draws;
  const auto lowest = static_cast<uint64_t>(min);
  const uint64_t last = static_cast<uint64_t>(max) - lowest;
  DrawnOffsets taken(io.scratch, slots);
  uint64_t left = last + 1;
  for (const T value : std::span(io.in<T>(1), params.avoided)) {
    if (value >= min && value <= max && taken.Insert(static_cast<uint64_t>(value) - lowest)) --left;
  }
  Require(std::cmp_less_equal(count, left), "cannot draw {} different numbers from {}", count,
          left);
  std::mt19937_64 bits(io.random_key);
  std::uniform_int_distribution<uint64_t> offsets(0, last);
  for (int64_t done = 0; done < count;) {
    const uint64_t offset = offsets(bits);
    if (taken.Insert(offset)) io.out<T>(0)[done++] = static_cast<T>(lowest + offset);
  }
}

// (weights, values or null, a uniform number for each row) -> (positions, their values or null)
struct ChooseByWeight {
  IndexCheck operator()(const Arrays& io, int64_t row) const {
    const float* weights = io.in(0) + row * length;
    double total = 0;
    for (int64_t i = 0; i < length; ++i) {
      if (!std::isfinite(weights[i]) || weights[i] < 0) return {true, i};
      total += weights[i];
    }
    // The same sums again: the last is `total`, which is above the target.
    const double target = total * io.in(2)[row];
    int32_t chosen = 0;
    for (double sum = weights[0]; total > 0 && sum <= target;) sum += weights[++chosen];
    io.out<int32_t>(0)[row] = chosen;
    if (io.out(1) != nullptr) io.out(1)[row] = io.in(1)[row * length + chosen];
    return {};
  }

  int64_t length;
};

}  // namespace

void UniformIntFill::Describe(Schema& op) {
  Fill::Describe(op);
  op.OptionalInput("min", TypeList<int32_t>(),
                   "One element, in place of the argument; with `max`.");
  op.OptionalInput("max", TypeList<int32_t>(), "Likewise. If it is less, Y's first axis is empty.");
  op.Arg("min", min, "The least.").Between(INT32_MIN, INT32_MAX);
  op.Arg("max", max, "The greatest.").Between(INT32_MIN, INT32_MAX);
}

IntegerDraws UniformIntFill::Infer(Specs& io) const {
  Require(io.input_count() != 2, "the inputs min and max go together");
  const bool from_inputs = io.input_count() == 3;
  const auto bound = [&](int input, int64_t argument) {
    if (!from_inputs) return argument;
    RequireScalar(io.input(input));
    return io.ReadIntegers(input)[0];
  };
  const int64_t low = bound(1, min);
  const int64_t high = bound(2, max);
  Shape shape = OutputShape(io);
  if (low > high) {
    Require(from_inputs && shape.rank() > 0, "min {} and max {} must be in order", low, high);
    shape = shape.With(0, 0);
  }
  io.SetOutput(0, DType::kInt32, shape);
  return {shape.elements(), low, high};
}

void UniqueUniformFill::Describe(Schema& op) {
  Fill::Describe(op);
  op.OptionalInput("avoid", kIndices, "Numbers that are not to be drawn, of the output's type.");
  op.Arg("min", min, "The least. Required.");
  op.Arg("max", max, "The greatest. Required.");
  op.Arg("dtype", dtype, "The output's type: 2 int32 or 10 int64.");
}

UniqueUniformFill::Params UniqueUniformFill::Infer(Specs& io) const {
  Require(min && max && *min <= *max, "needs the arguments min and max, in order");
  const DType type = internal::DTypeFromNumber(dtype);
  const bool fits = kIndices.Visit(
      type, [&]<class T>(T) { return std::in_range<T>(*min) && std::in_range<T>(*max); });
  Require(fits && (*min > INT64_MIN || *max < INT64_MAX), "{} to {} is too wide a range for {}",
          *min, *max, type);
  const InputSpec avoid = io.input(1);
  Require(!avoid.present || avoid.dtype == type, "{} must be of {}", avoid, type);
  const Shape shape = OutputShape(io);
  io.SetOutput(0, type, shape);
  return {{shape.elements(), *min, *max}, type, avoid.present ? avoid.shape.elements() : 0};
}

Kernel UniqueUniformFill::Cpu(const Params& params, const CpuDevice&) {
  const size_t slots = DrawnOffsets::SlotsFor(params.draws.count + params.avoided);
  const auto draw = kIndices.Visit(params.dtype, []<class T>(T) { return &DrawDistinct<T>; });
  return {"rejection", [=](const Buffers& io) { draw(params, slots, io); },
          slots * sizeof(uint64_t)};
}

Float16UniformFill::Params Float16UniformFill::Infer(Specs& io) const {
  const RandomFill::Params draws = uniform.Infer(io);
  io.SetOutput(0, DType::kFloat16, uniform.OutputShape(io));
  return {draws, io.input_count()};
}

Kernel Float16UniformFill::Cpu(const Params& params, const CpuDevice& cpu) {
  // InFloat32 passes on as many inputs as it is told of, and converts none of these.
  return InFloat32(RandomFill::Cpu(params.draws, cpu), std::vector<TensorSpec>(params.inputs),
                   {{DType::kFloat16, {params.draws.count}}});
}

void WeightedSample::Describe(Schema& op) {
  op.Input("weights", kFloat32, "A matrix. They must be finite, and not negative.");
  op.OptionalInput("values", kFloat32, "Shaped like the weights.");
  op.Output("indices", "[rows, 1], of int32.");
  op.OptionalOutput("sampled_values", "With `values`: those at the positions drawn, likewise.");
}

Shape WeightedSample::Infer(Specs& io) {
  const auto [weights, values] = io.inputs<2>();
  Require(weights.shape.rank() == 2 && weights.shape[1] <= INT32_MAX,
          "{} must be a matrix whose columns int32 can number", weights);
  Require(io.output_count() == io.input_count(), "takes as many outputs as inputs");
  if (values.present) RequireSpec(values, weights);
  const Shape drawn = weights.shape.elements() > 0 ? Shape{weights.shape[0], 1} : Shape{0};
  io.SetOutput(0, DType::kInt32, drawn);
  io.SetOutput(1, DType::kFloat32, drawn);
  return weights.shape;
}

Kernel WeightedSample::Cpu(const Shape& weights, const CpuDevice& cpu) {
  const int64_t rows = weights[0];
  const auto report = [](int64_t row, int64_t column) {
    Fail("weight {} of row {} is negative or not finite", column, row);
  };
  Chain chain;
  const Slot draws = TemporaryFloats(chain, {rows});
  chain.Add(RandomFill::Cpu({Distribution::kUniform, rows, 0, 1}, cpu), {}, {draws});
  chain.Add(PrepareLoop(ChooseByWeight{weights[1]}, {rows, weights[1], report}),
            {In(0), In(1), draws}, {Out(0), Out(1)});
  return chain.Finish("rows");
}

}  // namespace doppio::ops
