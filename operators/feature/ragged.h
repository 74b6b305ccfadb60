// Operators that move whole segments or ranges of rows.
#pragma once

#include "doppio/operators/feature/feature.h"

namespace doppio::ops {

struct LengthsTile : FeatureOperator {
  static constexpr std::string_view kName = "LengthsTile";
  static constexpr std::string_view kDoc = "Repeats each row as often as its length says.";

  static void Describe(Schema& op);
  static Params Infer(Specs& io);
  static void Gradient(Backward& g) {
    g.Emit("LengthsSum", {g.GradOut(0), g.In(1)}, {g.GradIn(0)});
  }
};

struct LengthsGather : ConstantFeature {
  static constexpr std::string_view kName = "LengthsGather";
  static constexpr std::string_view kDoc =
      "Joins the segments that the indices name. No gradient flows through it.";

  static void Describe(Schema& op);
  static Params Infer(Specs& io);
};

struct LengthsPad : ConstantFeature {
  static constexpr std::string_view kName = "LengthsPad";
  static constexpr std::string_view kDoc =
      "Pads each segment at its end to one length. No gradient flows through it.";
  float padding_value = -1;
  int64_t target_length = 0;

  void Describe(Schema& op);
  Params Infer(Specs& io) const;
};

struct LengthsTopK : FeatureOperator {
  static constexpr std::string_view kName = "LengthsTopK";
  static constexpr std::string_view kDoc =
      "The k greatest values of each segment, from the greatest down. A tie goes to the earlier "
      "one, and a NaN comes first.";
  int64_t k = 0;

  void Describe(Schema& op);
  Params Infer(Specs& io) const;
  static void Gradient(Backward& g) {
    g.Emit("LengthsTopKGradient", {g.In(1), g.Out(1), g.GradOut(0)}, {g.GradIn(0)});
  }
};

struct LengthsTopKGradient : FeatureOperator {
  static constexpr std::string_view kName = "LengthsTopKGradient";
  static constexpr std::string_view kDoc =
      "Puts each gradient where its value came from, among zeros.";

  static void Describe(Schema& op);
  static Params Infer(Specs& io);
};

struct GatherRanges : ConstantFeature {
  static constexpr std::string_view kName = "GatherRanges";
  static constexpr std::string_view kDoc =
      "Joins the ranges of a vector that each sample names. No gradient flows through it.";

  using Params = FeatureParams<RangesLayout>;

  static void Describe(Schema& op);
  static Params Infer(Specs& io);
  static Kernel Cuda(const Params& params, const CudaDevice&);
};

struct GatherRangesToDense : ConstantFeature {
  static constexpr std::string_view kName = "GatherRangesToDense";
  static constexpr std::string_view kDoc =
      "Makes a matrix for each feature, with a sample's range in each row. A range that is empty "
      "or has the wrong length gives zeros. No gradient flows through it.";
  Integers lengths;
  int64_t min_observation = 10000;
  float max_mismatched_ratio = 0.01F;
  float max_empty_ratio = 1;

  void Describe(Schema& op);
  Params Infer(Specs& io) const;
};

}  // namespace doppio::ops
