// How an operator on images is written when their channels are last.
#pragma once

#include "doppio/compiler/graph/graph.h"

namespace doppio::ops {

struct NhwcOperator {
  OperatorDef def;
  // How many of its first inputs, and of its first outputs, are images with channels last. The
  // others are the same as the node's.
  int inputs;
  int outputs;
};

// For a node whose images have this rank. Nothing, if it has no such form.
std::optional<NhwcOperator> ToNhwc(const internal::Graph& graph, const internal::Node& node,
                                   int rank);

}  // namespace doppio::ops
