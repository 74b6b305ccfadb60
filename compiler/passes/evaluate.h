// Runs a node while the net is being compiled. It runs on the CPU, where the constants are.
#pragma once

#include "doppio/compiler/graph/graph.h"

namespace doppio::ops {

// Returns the node's outputs for `inputs`, which has a tensor for each of its inputs.
std::vector<Tensor> RunNode(const internal::Graph& graph, const internal::Node& node,
                            std::vector<Tensor> inputs);

// For use inside a rewrite. If the node depends only on weights, makes constants of its outputs and
// returns true.
bool FoldIfConstant(internal::Graph& graph, const internal::Node& node);

}  // namespace doppio::ops
