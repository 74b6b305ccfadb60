// What the passes that pack dense weights and pruned ones share.
#pragma once

#include "doppio/compiler/passes/queries.h"

namespace doppio::ops {

// Whether all inputs but the first are constants of float32, and the weights are not empty.
bool HasConstantWeights(const Graph& graph, const Node& node);
bool BiasFits(const Graph& graph, const Node& node, int64_t filters);

// Packs dense filters into a new constant of [panels, depth..., kPanelWidth], and returns its name.
std::string PackedFilters(Graph& graph, const std::string& stem, const Tensor& plain,
                          const FilterLayout& layout, const Shape& depth);
// Gives those filters back, for Graph::Release. They start `offset` elements into `packed`.
std::function<Tensor()> FilterUnpacker(const internal::Constant& packed, const FilterLayout& layout,
                                       const Shape& shape, int64_t offset = 0);

// The operator of a packed layer for `node`, so far without arguments. Its scale is 1, and its
// shift is the node's constant input at position `bias`, if it has one.
OperatorDef MakeLayer(Graph& graph, const Node& node, std::string_view type,
                      const std::string& filters, int64_t outputs, int bias = 2);
OperatorDef MakeLayer(Graph& graph, const Node& node, std::string_view type,
                      const std::string& filters, Tensor shift);

// Emits such a layer for a Conv, with that one's arguments. For NCHW it goes between two reorders.
void EmitConv(Graph& graph, const Node& node, OperatorDef def);

// The part of PackWeights that is for FC and FCTransposed.
void PackFullyConnected(Graph& graph);

}  // namespace doppio::ops
