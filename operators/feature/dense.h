// Between a sample's list of keys and values, and a row with a column for each key.
#pragma once

#include "doppio/operators/feature/feature.h"

namespace doppio::ops {

struct SparseToDenseMask : FeatureOperator {
  static constexpr std::string_view kName = "SparseToDenseMask";
  static constexpr std::string_view kDoc =
      "Puts each value into the column that its key has in `mask`, and drops the others. If a "
      "sample's key repeats, the last value wins.";
  Integers mask;
  bool return_presence_mask = false;
  int64_t max_skipped_indices = 50;

  using Params = FeatureParams<MaskLayout>;

  void Describe(Schema& op);
  Params Infer(Specs& io) const;
  static Kernel Cuda(const Params& params, const CudaDevice&);
  static void Gradient(Backward& g) {
    std::vector inputs = {g.In(0), g.GradOut(0)};
    if (g.input_count() == 4) inputs.push_back(g.In(3));
    g.Emit("SparseToDenseMaskGradient", inputs, {g.GradIn(1)});
  }
};

struct SparseToDenseMaskGradient : FeatureOperator {
  static constexpr std::string_view kName = "SparseToDenseMaskGradient";
  static constexpr std::string_view kDoc =
      "Gives each value the gradient of its column, or 0 if it was dropped.";
  Integers mask;

  using Params = FeatureParams<MaskLayout>;

  void Describe(Schema& op);
  Params Infer(Specs& io) const;
  static Kernel Cuda(const Params& params, const CudaDevice&);
};

struct BatchSparseToDense : FeatureOperator {
  static constexpr std::string_view kName = "BatchSparseToDense";
  static constexpr std::string_view kDoc =
      "Puts each sample's values into the columns that its indices name. They should be distinct.";
  int64_t dense_last_dim = -1;
  float default_value = 0;

  void Describe(Schema& op);
  Params Infer(Specs& io) const;
  static void Gradient(Backward& g) {
    g.Emit("BatchDenseToSparse", {g.In(0), g.In(1), g.GradOut(0)}, {g.GradIn(2)});
  }
};

struct BatchDenseToSparse : FeatureOperator {
  static constexpr std::string_view kName = "BatchDenseToSparse";
  static constexpr std::string_view kDoc =
      "Takes the columns that each sample's indices name. They should be distinct.";

  static void Describe(Schema& op);
  static Params Infer(Specs& io);
  static void Gradient(Backward& g) {
    g.Emit("BatchSparseToDense", {g.In(0), g.In(1), g.GradOut(0), g.In(2)}, {g.GradIn(2)},
           {{"default_value", 0}, {"dense_last_dim", -1}});
  }
};

struct SegmentOneHot : ConstantFeature {
  static constexpr std::string_view kName = "SegmentOneHot";
  static constexpr std::string_view kDoc =
      "A row of zeros for each segment, with a 1 at each of its indices.";

  static void Describe(Schema& op);
  static Params Infer(Specs& io);
};

}  // namespace doppio::ops
