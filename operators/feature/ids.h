// Operators on lists of ids.
#pragma once

#include "doppio/operators/feature/feature.h"

namespace doppio::ops {

struct Unique : ConstantFeature {
  static constexpr std::string_view kName = "Unique";
  static constexpr std::string_view kDoc = "The distinct ids, from the least up.";

  using Params = FeatureParams<IdsLayout>;

  static void Describe(Schema& op);
  static Params Infer(Specs& io);
  static Kernel Cuda(const Params& params, const CudaDevice&);
};

struct Find : ConstantFeature {
  static constexpr std::string_view kName = "Find";
  static constexpr std::string_view kDoc = "The last position of each query in a list.";
  int64_t missing_value = -1;

  void Describe(Schema& op);
  Params Infer(Specs& io) const;
};

struct MergeIdLists : ConstantFeature {
  static constexpr std::string_view kName = "MergeIdLists";
  static constexpr std::string_view kDoc =
      "Joins several lists of each sample into one of distinct ids, from the least up.";

  static void Describe(Schema& op);
  static Params Infer(Specs& io);
};

struct IndexHash : ConstantFeature {
  static constexpr std::string_view kName = "IndexHash";
  static constexpr std::string_view kDoc = "Hashes each id to a row of a table, as Caffe2 does.";
  int64_t seed = 0;
  int64_t modulo = 0;

  void Describe(Schema& op);
  Params Infer(Specs& io) const;
};

}  // namespace doppio::ops
