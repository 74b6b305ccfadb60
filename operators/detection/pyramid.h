// The regions of a feature pyramid network (FPN). Each of its *levels* has half the resolution of
// the one below. All levels propose regions. The best are collected, and each is then pooled from
// the level that suits its size.
#pragma once

#include "doppio/operators/cpu_recipe.h"
#include "doppio/operators/detection/boxes.h"

namespace doppio::ops {

struct CollectRpnProposals : CpuOnly {
  static constexpr std::string_view kName = "CollectRpnProposals";
  static constexpr std::string_view kDoc =
      "Takes the proposals with the best scores from all levels of a feature pyramid.";
  int64_t min_level = 2;
  int64_t max_level = 6;
  int64_t limit = 2000;

  void Describe(Schema& op);
  CpuRecipe Infer(Specs& io) const;
};

struct DistributeFpnProposals : CpuOnly {
  static constexpr std::string_view kName = "DistributeFpnProposals";
  static constexpr std::string_view kDoc =
      "Gives each region to the level floor(canonical level + log2(sqrt(area) / canonical scale)) "
      "of a feature pyramid, or to the nearest that there is.";
  int64_t min_level = 2;
  int64_t max_level = 5;
  int64_t canonical_level = 4;
  int64_t canonical_scale = 224;
  BoxFormat format;

  void Describe(Schema& op);
  void DescribeOutputsAndArgs(Schema& op);
  CpuRecipe Infer(Specs& io) const;
};

struct CollectAndDistributeFpnRpnProposals : CpuOnly {
  static constexpr std::string_view kName = "CollectAndDistributeFpnRpnProposals";
  static constexpr std::string_view kDoc = "CollectRpnProposals, and then DistributeFpnProposals.";
  CollectRpnProposals collect;
  DistributeFpnProposals distribute;

  void Describe(Schema& op);
  CpuRecipe Infer(Specs& io) const;
};

struct BatchPermutation : CpuOnly {
  static constexpr std::string_view kName = "BatchPermutation";
  static constexpr std::string_view kDoc = "Y[i] = X[indices[i]], along the first axis.";

  static void Describe(Schema& op);
  static CpuRecipe Infer(Specs& io);
  static void Gradient(Backward& g) {
    g.Emit("BatchPermutationGradient", {g.In(1), g.GradOut(0)}, {g.GradIn(0)});
  }
};

struct BatchPermutationGradient : CpuOnly {
  static constexpr std::string_view kName = "BatchPermutationGradient";
  static constexpr std::string_view kDoc = "dX[indices[i]] = dY[i].";

  static void Describe(Schema& op);
  static CpuRecipe Infer(Specs& io);
};

}  // namespace doppio::ops
