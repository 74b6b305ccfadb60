// Caffe2 has several names for some operators. A *synonym* shares everything with the operator that
// it stands for, and the Predictor's passes see only that operator's name.
#pragma once

#include <array>
#include <string_view>

namespace doppio::ops {

struct Synonyms {
  std::string_view type;
  std::string_view doc;
  std::array<std::string_view, 3> names;  // The last may be empty.
};

// As in Caffe2, a name such as Conv2D does not limit the number of axes.
inline constexpr auto kSynonyms = std::to_array<Synonyms>({
    {"Conv", "Another name for Conv.", {"Conv1D", "Conv2D", "Conv3D"}},
    {"ConvGradient",
     "Another name for ConvGradient.",
     {"Conv1DGradient", "Conv2DGradient", "Conv3DGradient"}},
    {"MaxPool", "Another name for MaxPool.", {"MaxPool1D", "MaxPool2D", "MaxPool3D"}},
    {"MaxPoolGradient",
     "Another name for MaxPoolGradient.",
     {"MaxPool1DGradient", "MaxPool2DGradient", "MaxPool3DGradient"}},
    {"AveragePool",
     "Another name for AveragePool.",
     {"AveragePool1D", "AveragePool2D", "AveragePool3D"}},
    {"AveragePoolGradient",
     "Another name for AveragePoolGradient.",
     {"AveragePool1DGradient", "AveragePool2DGradient", "AveragePool3DGradient"}},
    {"Concat", "Another name for Concat.", {"DepthConcat"}},
    {"Split", "Another name for Split.", {"DepthSplit"}},
    {"CopyCPUToGPU", "Another name for CopyCPUToGPU.", {"CopyFromCPUInput"}},
    {"Repeat", "Caffe2's name for Repeat.", {"NumpyTile"}},
    {"Sum", "Another name for Sum.", {"SumInt"}},
    {"GenerateProposals", "Another name for GenerateProposals.", {"GenerateProposalsCPP"}},
    {"RoIPool", "Detectron's name for RoIPool.", {"RoIPoolF"}},
    {"RoIPoolGradient", "Detectron's name for RoIPoolGradient.", {"RoIPoolFGradient"}},
});

// The operator that `type` stands for, which is itself unless it is a synonym.
constexpr std::string_view WithoutSynonym(std::string_view type) {
  for (const Synonyms& synonyms : kSynonyms) {
    for (const std::string_view name : synonyms.names) {
      if (!name.empty() && name == type) return synonyms.type;
    }
  }
  return type;
}

}  // namespace doppio::ops
