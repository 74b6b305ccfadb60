#include "doppio/operators/detection/losses.h"

#include <cmath>
#include <numeric>

#include "doppio/runtime/cpu/threads.h"

namespace doppio::ops {
namespace {

struct TermAndSlope {
  float value;
  float slope;
};

// The loss is `factor(io)` times the sum of `term(io, i)` over the elements of `x`.
CpuRecipe SumOfTerms(double flops, const Shape& x, bool gradient, const auto& factor,
                     const auto& term) {
  // The sum has a part for each block, so that it does not depend on the threads.
  constexpr int64_t kBlock = 2048;
  const int64_t count = x.elements();
  const int64_t blocks = internal::CeilDiv(count, kBlock);
  const auto forward = [=](const Buffers& io) {
    auto* sums = reinterpret_cast<double*>(io.scratch);
    ParallelForDynamic(blocks, 4 * kBlock, [&](Share share) {
      for (int64_t block = share.begin; block < share.end; ++block) {
        double sum = 0;
        for (int64_t i = block * kBlock; i < std::min((block + 1) * kBlock, count); ++i)
          sum += term(io, i).value;
        sums[block] = sum;
      }
    });
    *io.out<float>(0) = static_cast<float>(std::accumulate(sums, sums + blocks, 0.0) * factor(io));
  };
  const auto backward = [=](const Buffers& io) {
    const auto weight = static_cast<float>(*io.in<float>(io.inputs.size() - 1) * factor(io));
    ParallelForDynamic(count, 4, [&](Share share) {
      for (int64_t i = share.begin; i < share.end; ++i)
        io.out<float>(0)[i] = term(io, i).slope * weight;
    });
  };
  return KernelRecipe(PerElement(flops, x), gradient
                                                ? Kernel{"loop", backward}
                                                : Kernel{"loop", forward, blocks * sizeof(double)});
}

// Of a logit for the right answer. Neither overflows, and neither is a difference from 1.
struct RightAnswer {
  explicit RightAnswer(float logit) {
    const float small = std::exp(-std::abs(logit));
    entropy = std::log1p(small) + std::max(-logit, 0.0F);
    miss = (logit > 0 ? small : 1) / (1 + small);
  }

  float entropy;  // -log(p)
  float miss;     // 1 - p
};

}  // namespace

void SmoothL1Terms::Describe(Schema& op) {
  op.Input("Y_hat", kFloat32, "The predictions.");
  op.Input("Y", kFloat32, "The targets, of the same shape.");
  op.Input("alpha_in", kFloat32, "A factor for each difference.");
  op.Input("alpha_out", kFloat32, "A factor for each term.");
  op.Arg("beta", beta, "Where the loss turns from quadratic to linear.");
}

CpuRecipe SmoothL1Terms::Resolve(const Specs& io, float scale, bool gradient) const {
  const InputSpec x = io.input(0);
  for (const int i : {1, 2, 3}) RequireElements(io.input(i), x.shape.elements(), "predictions");
  Require(beta > 0, "beta is {}, but must be above 0", beta);
  const double factor = scale / std::max(static_cast<double>(x.shape[x.Axis(0)]), 1.0);
  const auto term = [beta = beta](const Buffers& in, int64_t i) {
    const float inside = in.in<float>(2)[i];
    const float outside = in.in<float>(3)[i];
    const float error = inside * (in.in<float>(0)[i] - in.in<float>(1)[i]);
    const float clamped = std::clamp(error, -beta, beta);
    return TermAndSlope{outside * clamped / beta * (error - clamped / 2),
                        outside * clamped / beta * inside};
  };
  return SumOfTerms(
      8, x.shape, gradient, [=](const Buffers&) { return factor; }, term);
}

void SigmoidCrossEntropyTerms::Describe(Schema& op) {
  op.Input("X", kFloat32, "Logits.");
  op.Input("targets", TypeList<int32_t>(), "One for each: 0, 1, or -1 to leave it out.");
  op.Arg("normalize", normalize, "If 0, the loss is the sum and not the mean.");
}

CpuRecipe SigmoidCrossEntropyTerms::Resolve(const Specs& io, float scale, bool gradient) const {
  const Shape x = io.input(0).shape;
  RequireElements(io.input(1), x.elements(), "logits");
  const auto factor = [=, mean = normalize](const Buffers& in) {
    int64_t counted = 0;
    for (const int32_t target : std::span(in.in<int32_t>(1), x.elements())) {
      Require(target >= -1 && target <= 1, "a target is {}, but must be 0, 1 or -1", target);
      counted += target >= 0 ? 1 : 0;
    }
    return scale / static_cast<double>(mean && counted > 0 ? counted : 1);
  };
  const auto term = [](const Buffers& in, int64_t i) {
    const int32_t target = in.in<int32_t>(1)[i];
    if (target < 0) return TermAndSlope{};
    const float sign = target > 0 ? 1 : -1;
    const RightAnswer right(sign * in.in<float>(0)[i]);
    return TermAndSlope{right.entropy, -sign * right.miss};
  };
  return SumOfTerms(5, x, gradient, factor, term);
}

void SigmoidFocalTerms::Describe(Schema& op) {
  op.Input("logits", kFloat32, "[N, A * num_classes, H, W], for A anchors.");
  op.Input("labels", TypeList<int32_t>(),
           "[N, A, H, W]: a class from 1 on, 0 for the background, or -1 to leave the anchor out.");
  op.Input("normalizer", kFloat32, "One element. It divides the loss, if it is above 1.");
  op.Arg("alpha", alpha, "The weight of the labels' own logits. The others have 1 - alpha.");
  op.Arg("gamma", gamma, "The exponent.");
  op.Arg("num_classes", num_classes, "Without the background.").AtLeast(1);
}

CpuRecipe SigmoidFocalTerms::Resolve(const Specs& io, float scale, bool gradient) const {
  const auto [x, labels, normalizer] = io.inputs<3>();
  Require(x.shape.rank() == 4 && x.shape[1] % num_classes == 0,
          "the logits {} must have 4 dimensions, and {} channels for each anchor", x, num_classes);
  RequireSpec(labels, {DType::kInt32, x.shape.With(1, x.shape[1] / num_classes)});
  RequireScalar(normalizer);
  const auto factor = [=, *this, anchors = labels.shape.elements()](const Buffers& in) {
    for (const int32_t label : std::span(in.in<int32_t>(1), anchors)) {
      Require(label >= -1 && label <= num_classes, "a label is {}, but must be -1 to {}", label,
              num_classes);
    }
    return scale / std::max<double>(*in.in<float>(2), 1);
  };
  const auto term = [*this, area = x.shape.From(2).elements()](const Buffers& in, int64_t i) {
    const int64_t plane = i / area;
    const int32_t label = in.in<int32_t>(1)[plane / num_classes * area + i % area];
    if (label < 0) return TermAndSlope{};
    const bool own = label == plane % num_classes + 1;
    const float sign = own ? 1 : -1;
    const RightAnswer right(sign * in.in<float>(0)[i]);
    const float weight = (own ? alpha : 1 - alpha) * std::pow(right.miss, gamma);
    return TermAndSlope{weight * right.entropy,
                        -sign * weight * (right.miss + gamma * (1 - right.miss) * right.entropy)};
  };
  return SumOfTerms(10, x.shape, gradient, factor, term);
}

}  // namespace doppio::ops
