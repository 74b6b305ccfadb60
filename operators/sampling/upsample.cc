#include "doppio/operators/sampling/upsample.h"

#include "doppio/runtime/cpu/threads.h"

namespace doppio::ops {
namespace {

// Takes the axis of `x` to `size`, with its first and last elements in place.
AxisResize CornerAlignedPass(const Shape& x, int axis, int64_t size) {
  return {.outer = x.Before(axis).elements(),
          .in = x[axis],
          .out = size,
          .inner = x.From(axis + 1).elements(),
          .numerator = static_cast<double>(x[axis] - 1),
          .denominator = static_cast<double>(std::max<int64_t>(size - 1, 1)),
          .filter = AxisResize::kLinear,
          .sharpness = 1};
}

// For each position of a pass's result, the two elements that it blends and their weights.
class LinearTaps {
 public:
  struct Pair {
    std::array<int64_t, 2> index;
    std::array<float, 2> weight;
  };

  explicit LinearTaps(const AxisResize& pass) : pairs_(pass.out) {
    for (int64_t position = 0; position < pass.out; ++position) {
      int tap = 0;
      pass.ForEachTap(position, [&](int64_t index, double weight) {
        pairs_[position].index[tap] = index;
        pairs_[position].weight[tap++] = static_cast<float>(weight);
      });
    }
  }

  const std::vector<Pair>& pairs() const { return pairs_; }

 private:
  std::vector<Pair> pairs_;
};

// It first adds whole rows, which is done in vectors, and then narrows the fewer rows that are
// left.
Kernel PrepareUpsampleGradient(const Shape& x, const Shape& y, const CpuDevice& cpu) {
  if (y.elements() == 0) return PrepareZeros(x.elements() * sizeof(float), cpu);
  const int64_t temporary = Shape{x[2], y[3]}.elements();
  const auto run = [=, down = LinearTaps(CornerAlignedPass(x, 2, y[2])),
                    across = LinearTaps(CornerAlignedPass(x, 3, y[3]))](const Buffers& io) {
    const int64_t width = y[3];
    ParallelForDynamic(x[0] * x[1], y[2] * width, [&](Share share) {
      float* wide = reinterpret_cast<float*>(io.scratch) + share.worker * temporary;
      for (int64_t plane = share.begin; plane < share.end; ++plane) {
        const float* dy = io.in<float>(0) + plane * y[2] * width;
        std::fill_n(wide, temporary, 0.0F);
        for (const LinearTaps::Pair& pair : down.pairs()) {
          for (const int tap : {0, 1}) {
            float* row = wide + pair.index[tap] * width;
            const float weight = pair.weight[tap];
#pragma omp simd
            for (int64_t i = 0; i < width; ++i) row[i] += weight * dy[i];
          }
          dy += width;
        }
        float* dx = io.out<float>(0) + plane * x[2] * x[3];
        std::fill_n(dx, x[2] * x[3], 0.0F);
        for (const float* term = wide; term < wide + temporary; dx += x[3]) {
          for (const LinearTaps::Pair& pair : across.pairs()) {
            dx[pair.index[0]] += pair.weight[0] * *term;
            dx[pair.index[1]] += pair.weight[1] * *term++;
          }
        }
      }
    });
  };
  return {"separable", run, Shape{cpu.threads, temporary}.elements() * sizeof(float)};
}

}  // namespace

void UpsampleBilinearArgs::DescribeArgs(Schema& op) {
  op.OptionalInput("scales", kFloat32,
                   "That of the height and that of the width, in place of the arguments.");
  op.Arg("height_scale", height_scale, "The factor of the height, which is then rounded down.");
  op.Arg("width_scale", width_scale, "That of the width.");
}

Shape UpsampleBilinearArgs::Resolve(Specs& io, const InputSpec& x, int scales_input) const {
  Require(x.shape.rank() == 4, "{} must have 4 dimensions: batch, channels, height and width", x);
  const std::vector<float> scales = io.input(scales_input).present
                                        ? io.ReadFloats(scales_input)
                                        : std::vector{height_scale, width_scale};
  Require(scales.size() == 2, "there are {} scales, but must be 2", scales.size());
  const auto scaled = [&](int axis) {
    const float size = static_cast<float>(x.shape[2 + axis]) * scales[axis];
    Require(scales[axis] > 0 && size < 0x1p62F,
            "the scale {} must be positive, and small enough for {}", scales[axis], x);
    return static_cast<int64_t>(size);
  };
  return {x.shape[0], x.shape[1], scaled(0), scaled(1)};
}

void UpsampleBilinear::Describe(Schema& op) {
  op.Input("X", kFloat32, "[N, C, H, W].");
  op.Output("Y", "Higher and wider by the scales.");
  DescribeArgs(op);
}

Resize::Params UpsampleBilinear::Infer(Specs& io) const {
  Shape shape = io.input(0).shape;
  const Shape y = Resolve(io, io.input(0), 1);
  io.SetOutput(0, DType::kFloat32, y);
  Resize::Params params = {.result_bytes = y.elements() * sizeof(float)};
  // The width is the slower to resize, so it is done where there are fewer rows.
  for (const int axis : y[2] < shape[2] ? std::array{2, 3} : std::array{3, 2}) {
    if (y[axis] == shape[axis]) continue;
    params.passes.push_back(CornerAlignedPass(shape, axis, y[axis]));
    shape = shape.With(axis, y[axis]);
  }
  return params;
}

void UpsampleBilinear::Gradient(Backward& g) {
  std::vector<GradientBlob> inputs = {g.GradOut(0), g.In(0)};
  if (g.input_count() == 2) inputs.push_back(g.In(1));
  g.Emit(UpsampleBilinearGradient::kName, inputs, {g.GradIn(0)});
}

void UpsampleBilinearGradient::Describe(Schema& op) {
  op.Input("dY", kFloat32, "The gradient of the result.");
  op.Input("X", kFloat32, "The forward input.").ShapeOnly();
  op.Output("dX", "Shaped like X.");
  DescribeArgs(op);
}

CpuRecipe UpsampleBilinearGradient::Infer(Specs& io) const {
  const Shape x = io.input(1).shape;
  const Shape y = Resolve(io, io.input(1), 2);
  RequireSpec(io.input(0), {DType::kFloat32, y});
  io.SetOutput(0, DType::kFloat32, x);
  return {PerElement(4, y) + PerElement(4, y.With(2, x[2])),
          [=](const CpuDevice& cpu) { return PrepareUpsampleGradient(x, y, cpu); }};
}

}  // namespace doppio::ops
