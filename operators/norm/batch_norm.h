// Batch normalisation.
#pragma once

#include "doppio/operators/norm/normalization.h"
#include "doppio/operators/order.h"

namespace doppio::ops {

// Adds one over the standard deviation, from the variance that is the chain's fifth input.
inline Slot AddGivenInverse(const Toolkit& tools, Chain& chain, const Normalization& norm) {
  const Slot inverse = TemporaryFloats(chain, norm.moments);
  chain.Add(tools.Map(formula::Deviations{.epsilon = norm.epsilon}, norm.moments), {In(4)},
            {inverse});
  return inverse;
}

// The elements that a channel has in all batches together.
inline float CountOfBatches(const Normalization& norm, int64_t batches) {
  return static_cast<float>(norm.count()) * static_cast<float>(batches);
}

// Several batches come as sums, in the sixth and seventh inputs. An empty batch leaves the running
// moments alone.
inline void AddTraining(const Toolkit& tools, Chain& chain, const Normalization& norm,
                        float momentum, int64_t batches) {
  const float count = CountOfBatches(norm, batches);
  Normalization::Moments saved = {Out(3), Out(4)};
  const bool from_sums = batches > 1 && count > 0;
  const Slot variance = from_sums ? TemporaryFloats(chain, norm.moments)
                                  : norm.AddMoments(tools, chain, In(0), saved);
  if (from_sums) {
    const formula::MomentsOfSums moments = {.count = count, .epsilon = norm.epsilon};
    chain.Add(tools.Map(moments, norm.moments), {In(5), In(6)},
              {saved.mean, variance, saved.inverse});
  }
  if (count == 0)
    chain.Add(tools.Zeros(norm.moments.elements() * sizeof(float)), {}, {saved.inverse});
  const formula::RunningMoments update = {.momentum = count > 0 ? momentum : 1,
                                          .unbias = count > 1 ? count / (count - 1) : 1};
  chain.Add(tools.Map(update, norm.moments), {In(3), In(4), saved.mean, variance},
            {Out(1), Out(2)});
  norm.AddForward(tools, chain, saved);
}

// SpatialBNGradient, where the sixth and seventh inputs are dscale and dbias of all batches.
inline void AddGradientsOfBatches(const Toolkit& tools, Chain& chain, const Normalization& norm,
                                  int64_t batches) {
  const Slot mean_dy = TemporaryFloats(chain, norm.moments);
  const Slot mean_dy_x = TemporaryFloats(chain, norm.moments);
  const Slot residual = TemporaryFloats(chain, norm.moments);
  const formula::SharesOfBatches shares = {.batches = static_cast<float>(batches),
                                           .count = CountOfBatches(norm, batches)};
  chain.Add(tools.Map(shares, norm.moments), {In(5), In(6), In(1)},
            {Out(1), Out(2), mean_dy, mean_dy_x});
  chain.Add(tools.Zeros(norm.moments.elements() * sizeof(float)), {}, {residual});
  chain.Add(tools.Map(formula::NormalizedGradient(), {norm.x, norm.moments, norm.parameters}),
            {In(2), In(0), In(3), residual, In(4), mean_dy, mean_dy_x, In(1)}, {Out(0)});
}

struct BatchNormArgs : NormalizationArgs {
  bool is_test = false;
  int64_t num_batches = 1;
  Order order;

  void DescribeArgs(Schema& op) {
    op.Arg("is_test", is_test,
           "Takes the given mean and variance. A Predictor requires this argument.");
    op.Arg("num_batches", num_batches,
           "Above 1, training normalises so many batches of this size together, through the last "
           "two inputs.")
        .AtLeast(1);
    DescribeEpsilon(op);
    order.Describe(op);
  }
  bool shares_moments() const { return !is_test && num_batches > 1; }
  // Checks that these inputs have an element for each channel.
  Normalization Resolve(const Specs& io, std::initializer_list<int> per_channel) const {
    const InputSpec x = io.input(0);
    const ChannelView view = order.View(x);
    for (const int i : per_channel) {
      Require(io.input(i).shape.elements() == view.channels,
              "{} does not match the {} channels of {}", io.input(i), view.channels, x);
    }
    if (shares_moments()) {
      Require(io.input_count() == 7, "takes 7 inputs with num_batches={}, but has {}", num_batches,
              io.input_count());
      for (const int i : {5, 6}) RequireElements(io.input(i), view.channels, "channels");
    }
    const Shape channels = {1, view.channels, 1};
    return Over(view.shape(), channels, channels);
  }
};

struct SpatialBN : BatchNormArgs {
  static constexpr std::string_view kName = "SpatialBN";
  static constexpr std::string_view kDoc =
      "Y = (X - mean) / sqrt(var + epsilon) * scale + bias, per channel. Training takes the "
      "batch's mean and variance, and moves the running ones toward them.";
  float momentum = 0.9F;

  void Describe(Schema& op) {
    op.Input("X", kFloat32, "Two or more axes.");
    op.Input("scale", kFloat32, "[C].");
    op.Input("bias", kFloat32, "[C].");
    op.Input("mean", kFloat32, "[C], the running one.");
    op.Input("var", kFloat32, "[C], likewise.");
    op.OptionalInput("sums", kFloat32, "[C]: ChannelStats' sums, added over all batches.");
    op.OptionalInput("sumsq", kFloat32, "[C]: its sums of squares, likewise.");
    op.Output("Y", "Shaped like X.").InPlace({0});
    op.OptionalOutput("running_mean", "Training needs all five outputs, and is_test=1 only Y.")
        .InPlace({3});
    op.OptionalOutput("running_var", "It takes in the unbiased variance.").InPlace({4});
    op.OptionalOutput("saved_mean", "The batch's.");
    op.OptionalOutput("saved_inv_std", "1 / sqrt(var + epsilon), of the batch's biased variance.");
    op.Arg("momentum", momentum, "The weight of the old running values.");
    DescribeArgs(op);
  }
  Recipe Infer(Specs& io) const {
    Require(io.output_count() == (is_test ? 1 : 5),
            "takes 1 output with is_test=1, and 5 without, but has {}", io.output_count());
    const Normalization norm = Resolve(io, {1, 2, 3, 4});
    io.SetOutput(0, DType::kFloat32, io.input(0).shape);
    if (!is_test) {
      for (const int i : {1, 2}) io.SetOutput(i, DType::kFloat32, io.input(i + 2).shape);
      for (const int i : {3, 4}) io.SetOutput(i, DType::kFloat32, {norm.moments.elements()});
    }
    const auto links = [norm, *this](const Toolkit& tools, Chain& chain) {
      if (!is_test) return AddTraining(tools, chain, norm, momentum, num_batches);
      norm.AddForward(tools, chain, {In(3), AddGivenInverse(tools, chain, norm)});
    };
    return ChainRecipe("per-channel", PerElement(is_test ? 3 : 7, norm.x), links);
  }
  void Gradient(Backward& g) const {
    RequireOnlyYDifferentiated(g);
    Require(is_test || g.output_count() == 5, "training takes 5 outputs");
    Require(!shares_moments(),
            "with num_batches the gradient depends on the other batches; differentiate first, and "
            "then give both operators their sums");
    const auto moment = is_test ? g.In : g.Out;
    g.Emit("SpatialBNGradient", {g.In(0), g.In(1), g.GradOut(0), moment(3), moment(4)},
           {g.GradIn(0), g.GradIn(1), g.GradIn(2)});
  }
};

struct SpatialBNGradient : BatchNormArgs {
  static constexpr std::string_view kName = "SpatialBNGradient";
  static constexpr std::string_view kDoc = "The gradients of SpatialBN.";

  void Describe(Schema& op) {
    op.Input("X", kFloat32, "The forward input.");
    op.Input("scale", kFloat32, "[C].");
    op.Input("dY", kFloat32, "The gradient of the result.");
    op.Input("mean", kFloat32, "saved_mean; with is_test=1, the running mean.");
    op.Input("inv_std", kFloat32, "saved_inv_std; with is_test=1, the running variance.");
    op.OptionalInput("dscale_sum", kFloat32,
                     "[C]: ChannelBackpropStats' dscale, added over all batches.");
    op.OptionalInput("dbias_sum", kFloat32, "[C]: its dbias, likewise.");
    op.Output("dX", "Shaped like X.").InPlace({0, 2});
    op.Output("dscale", "[C]. With num_batches, the sum divided by that.");
    op.Output("dbias", "[C], likewise.");
    DescribeArgs(op);
  }
  Recipe Infer(Specs& io) const {
    const Normalization norm = Resolve(io, {1, 3, 4});
    RequireSpec(io.input(2), io.input(0));
    io.SetOutput(0, DType::kFloat32, io.input(0).shape);
    for (const int i : {1, 2}) io.SetOutput(i, DType::kFloat32, io.input(1).shape);
    const auto links = [norm, *this](const Toolkit& tools, Chain& chain) {
      if (shares_moments()) return AddGradientsOfBatches(tools, chain, norm, num_batches);
      const Slot inverse = is_test ? AddGivenInverse(tools, chain, norm) : In(4);
      norm.AddGradients(tools, chain, In(2), In(0), In(1), {In(3), inverse},
                        {Out(0), Out(1), Out(2)}, is_test);
    };
    return ChainRecipe("per-channel", PerElement(is_test ? 5 : 11, norm.x), links);
  }
};

}  // namespace doppio::ops
