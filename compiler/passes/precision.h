// Which of the user's operators may be computed in fewer bits. docs/precision.md has the rules.
#pragma once

#include "doppio/compiler/graph/graph.h"

namespace doppio::internal {

// Reads "float32", "bfloat16" or "float16", and throws for any other name.
Precision ParsePrecision(std::string_view name);

// Has `net` compiled with these options in `host`. Throws for an entry of keep_float32 that names
// none of its operators, and for float16 without a GPU.
void SetPrecision(Environment& host, const NetDef& net, PrecisionOptions options);

// Whether keep_float32 names one of the user's operators that the node stands for, or gives all
// their types as a profile does: "Conv+Relu".
bool KeepsFloat32(const Graph& graph, const Node& node);

// Whether the node is to multiply in bfloat16, if it can.
inline bool WantsBFloat16(const Graph& graph, const Node& node) {
  return graph.host().precision.precision == Precision::kBFloat16 && !KeepsFloat32(graph, node);
}

// The weights that one operator may round while another needs every bit. They must be kept, since
// the two may be in branches that are compiled apart.
Names WeightsNeededInBothPrecisions(const NetDef& net, const PrecisionOptions& options);

// Only `*` is special. ONNX's names may have brackets.
bool MatchesWildcards(const std::string& pattern, const std::string& name);

}  // namespace doppio::internal
