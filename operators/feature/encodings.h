// Operators that turn the columns of numbers into what a model can learn from.
#pragma once

#include "doppio/operators/feature/feature.h"

namespace doppio::ops {

// (X, lambda1, lambda2) -> (Y), of float32.
Kernel::Function PrepareBoxCox(Shape::Matrix x);

struct BatchOneHot : ConstantFeature {
  static constexpr std::string_view kName = "BatchOneHot";
  static constexpr std::string_view kDoc =
      "Replaces each column by one for each of its possible values, which is 1 where they are "
      "equal.";

  using Params = FeatureParams<OneHotLayout>;

  static void Describe(Schema& op);
  static Params Infer(Specs& io);
  static Kernel Cuda(const Params& params, const CudaDevice&);
};

struct BatchBucketOneHot : ConstantFeature {
  static constexpr std::string_view kName = "BatchBucketOneHot";
  static constexpr std::string_view kDoc =
      "Replaces each column by one for each of its buckets, with a 1 in the bucket of the value. A "
      "value that equals several boundaries goes to the middle one's.";

  static void Describe(Schema& op);
  static Params Infer(Specs& io);
};

struct Bucketize : ConstantFeature {
  static constexpr std::string_view kName = "Bucketize";
  static constexpr std::string_view kDoc = "The number of boundaries below each element.";
  Literal boundaries;

  void Describe(Schema& op);
  Params Infer(Specs& io) const;
};

struct BatchBucketize : ConstantFeature {
  static constexpr std::string_view kName = "BatchBucketize";
  static constexpr std::string_view kDoc =
      "Bucketize for some columns, each with boundaries of its own. A NaN goes to the last bucket.";

  static void Describe(Schema& op);
  static Params Infer(Specs& io);
};

struct BatchBoxCox : FeatureOperator {
  static constexpr std::string_view kName = "BatchBoxCox";
  static constexpr std::string_view kDoc =
      "The Box-Cox transform of each column: (t ^ lambda1 - 1) / lambda1, or log(t) if lambda1 is "
      "0, where t = max(X + lambda2, 1e-6).";

  static void Describe(Schema& op);
  static Params Infer(Specs& io);
};

}  // namespace doppio::ops
