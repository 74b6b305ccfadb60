#include "doppio/operators/image/pixels.h"

#include <cmath>
#include <numeric>

#include "doppio/runtime/cpu/threads.h"

namespace doppio::ops {
namespace {

// Logits of [images, classes, area], with a label for each pixel. Both kernels work on a *strip* of
// pixels at a time, so that they read along the planes.
class LabelledPixels {
 public:
  LabelledPixels(const Specs& io, bool weighted, float scale)
      : weighted_(weighted), labels_(IndexTypeOf(io.input(1))), scale_(scale) {
    const auto [x, labels, weights] = io.inputs<3>();
    Require(x.shape.rank() == 4 && x.shape[1] > 0,
            "X {} must have 4 dimensions, and at least one channel", x);
    RequireSpec(labels, {labels.dtype, {x.shape[0], x.shape[2], x.shape[3]}});
    if (weighted) RequireElements(weights, labels.shape.elements(), "pixels");
    images_ = x.shape[0];
    classes_ = x.shape[1];
    area_ = x.shape.From(2).elements();
  }

  int64_t strips() const { return images_ * internal::CeilDiv(area_, kStrip); }

  // (X, labels, weights) -> (P, loss)
  void Forward(const Buffers& io) const {
    const double factor = Factor(io);
    auto* losses = reinterpret_cast<double*>(io.scratch);
    ForEachStrip([&](int64_t strip, int64_t pixel, int64_t offset, int64_t count) {
      const float* x = io.in<float>(0) + offset;
      float* p = io.out<float>(0) + offset;
      std::array<float, kStrip> maxima;
      std::array<double, kStrip> sums = {};
      maxima.fill(-HUGE_VALF);
      const int64_t end = classes_ * area_;
      for (int64_t plane = 0; plane < end; plane += area_) {
#pragma omp simd
        for (int64_t i = 0; i < count; ++i)
          maxima[i] = x[plane + i] > maxima[i] ? x[plane + i] : maxima[i];
      }
      for (int64_t plane = 0; plane < end; plane += area_) {
        for (int64_t i = 0; i < count; ++i)
          sums[i] += p[plane + i] = std::exp(x[plane + i] - maxima[i]);
      }
      for (int64_t plane = 0; plane < end; plane += area_) {
#pragma omp simd
        for (int64_t i = 0; i < count; ++i) p[plane + i] /= static_cast<float>(sums[i]);
      }
      losses[strip] = 0;
      for (int64_t i = 0; i < count; ++i) {
        const double weight = Weight(io, pixel + i);
        if (weight == 0) continue;
        const float logit = x[Label(io, pixel + i) * area_ + i];
        losses[strip] += weight * (maxima[i] - logit + std::log(sums[i]));
      }
    });
    *io.out<float>(1) =
        static_cast<float>(std::accumulate(losses, losses + strips(), 0.0) * factor);
  }

  // (X, labels, weights if there are any, P, dY) -> (dX)
  void Backward(const Buffers& io) const {
    const auto factor = static_cast<float>(Factor(io) * *io.in<float>(io.inputs.size() - 1));
    ForEachStrip([&](int64_t, int64_t pixel, int64_t offset, int64_t count) {
      const float* p = io.in<float>(io.inputs.size() - 2) + offset;
      float* dx = io.out<float>(0) + offset;
      std::array<float, kStrip> weights;
      for (int64_t i = 0; i < count; ++i) weights[i] = Weight(io, pixel + i) * factor;
      for (int64_t plane = 0; plane < classes_ * area_; plane += area_) {
#pragma omp simd
        for (int64_t i = 0; i < count; ++i) dx[plane + i] = p[plane + i] * weights[i];
      }
      for (int64_t i = 0; i < count; ++i) {
        const int64_t label = Label(io, pixel + i);
        if (label != kIgnored) dx[label * area_ + i] = (p[label * area_ + i] - 1) * weights[i];
      }
    });
  }

 private:
  static constexpr int64_t kStrip = 256;
  static constexpr int64_t kIgnored = -1;

  int64_t Label(const Buffers& io, int64_t pixel) const { return labels_.At(io.inputs[1], pixel); }
  float Weight(const Buffers& io, int64_t pixel) const {
    if (Label(io, pixel) == kIgnored) return 0;
    return weighted_ ? io.in<float>(2)[pixel] : 1;
  }

  // Checks the labels, and returns what turns the weighted sum into the scaled mean.
  double Factor(const Buffers& io) const {
    double total = 0;
    for (int64_t pixel = 0; pixel < images_ * area_; ++pixel) {
      const int64_t label = Label(io, pixel);
      Require(label >= kIgnored && label < classes_,
              "label {} at position {} is outside the {} classes", label, pixel, classes_);
      total += Weight(io, pixel);
    }
    return total != 0 ? scale_ / total : 0;
  }

  // Calls `visit(strip, its first pixel among the labels, that pixel's offset in X, its pixels)`.
  void ForEachStrip(const auto& visit) const {
    const int64_t per_image = internal::CeilDiv(area_, kStrip);
    ParallelForDynamic(strips(), classes_ * std::min(area_, kStrip), [&](Share share) {
      for (int64_t strip = share.begin; strip < share.end; ++strip) {
        const int64_t image = strip / per_image;
        const int64_t first = strip % per_image * kStrip;
        visit(strip, image * area_ + first, image * classes_ * area_ + first,
              std::min(kStrip, area_ - first));
      }
    });
  }

  bool weighted_;
  IndexType labels_;
  float scale_;
  int64_t images_;
  int64_t classes_;
  int64_t area_;
};

}  // namespace

void SpatialSoftmaxArgs::DescribeInputs(Schema& op, bool shape_only) {
  op.Input("X", kFloat32, "[N, classes, H, W]: logits.").ShapeOnly(shape_only);
  op.Input("labels", kIndices, "[N, H, W]: a class, or -1 to leave the pixel out.");
  op.Arg("scale", scale, "A factor for the loss.");
  op.Arg("order", order, "Channels must be the second axis.").OneOf({"NCHW"});
}

void SpatialSoftmaxWithLoss::Describe(Schema& op) {
  DescribeInputs(op, /*shape_only=*/false);
  op.OptionalInput("weights", kFloat32, "Of each pixel in that mean.");
  op.Output("P", "The probabilities, shaped like X.");
  op.Output("loss", "A scalar.");
}

CpuRecipe SpatialSoftmaxWithLoss::Infer(Specs& io) const {
  const LabelledPixels pixels(io, io.input_count() == 3, scale);
  io.SetOutput(0, DType::kFloat32, io.input(0).shape);
  io.SetOutput(1, DType::kFloat32, Shape());
  return KernelRecipe(PerElement(5, io.input(0).shape) + PerElement(2, io.input(1).shape),
                      {"strips", [=](const Buffers& buffers) { pixels.Forward(buffers); },
                       pixels.strips() * sizeof(double)});
}

void SpatialSoftmaxWithLoss::Gradient(Backward& g) {
  Require(!g.HasGradOut(0), "only the loss has a gradient, but P is differentiated");
  std::vector<GradientBlob> inputs = {g.In(0), g.In(1), g.Out(0), g.GradOut(1)};
  if (g.input_count() == 3) inputs.insert(inputs.begin() + 2, g.In(2));
  g.Emit(SpatialSoftmaxWithLossGradient::kName, inputs, {g.GradIn(0)});
}

void SpatialSoftmaxWithLossGradient::Describe(Schema& op) {
  DescribeInputs(op, /*shape_only=*/true);
  if (op.given_inputs().value_or(5) >= 5)
    op.Input("weights", kFloat32, "Left out if the forward operator has none.");
  op.Input("P", kFloat32, "The probabilities.");
  op.Input("d_loss", kFloat32, "The gradient of the loss.");
  op.Output("dX", "Shaped like X.");
}

CpuRecipe SpatialSoftmaxWithLossGradient::Infer(Specs& io) const {
  const LabelledPixels pixels(io, io.input_count() == 5, scale);
  RequireSpec(io.input(io.input_count() - 2), io.input(0));
  RequireScalar(io.input(io.input_count() - 1));
  io.SetOutput(0, DType::kFloat32, io.input(0).shape);
  return KernelRecipe(PerElement(1, io.input(0).shape) + PerElement(2, io.input(1).shape),
                      {"strips", [=](const Buffers& buffers) { pixels.Backward(buffers); }});
}

}  // namespace doppio::ops
