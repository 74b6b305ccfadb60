// What the passes that pack dense weights and pruned ones share.
#pragma once

#include "doppio/compiler/passes/queries.h"

namespace doppio::ops {

// Whether all inputs but the first are constants of float32, and the weights are not empty.
bool HasConstantWeights(const Graph& graph, const Node& node);
bool BiasFits(const Graph& graph, const Node& node, int64_t filters);
// As GeometryOf, if the node is a Conv with constant weights and a bias that fits.
std::optional<Convolution> ConstantConvOf(const Graph& graph, const Node& node);
// The packed kernels write the padding to memory.
bool HasModestPadding(const Convolution& conv);

// Whether a MatMul or BatchMatMul by one matrix does what an FC would.
bool MultipliesRows(const Graph& graph, const Node& product);
// Whether it is a Transpose that swaps the axes of a matrix, if that is what it gets.
bool TransposesMatrix(const Node& node);

// Uninitialised room for [panels, depth..., kPanelWidth]. In bfloat16 an odd depth is padded, and
// the first axis grows to hold that.
Tensor NewPackedFilters(DType dtype, int64_t panels, const Shape& depth);
// Packs dense filters into a new constant of [panels, depth..., kPanelWidth], and returns its name.
std::string PackedFilters(Graph& graph, const std::string& stem, const Tensor& plain,
                          const FilterLayout& layout, const Shape& depth);
// Gives those filters back, for Graph::Release.
struct FilterUnpacker {
  internal::Constant packed;
  FilterLayout layout;
  Shape shape;
  int64_t first_panel = 0;

  Tensor operator()() const;
};

// The operator of a packed layer for `node`, so far without arguments. Its scale is 1, and its
// shift is the node's constant input at position `bias`, if it has one.
OperatorDef MakeLayer(Graph& graph, const Node& node, std::string_view type,
                      const std::string& filters, int64_t outputs, int bias = 2);
OperatorDef MakeLayer(Graph& graph, const Node& node, std::string_view type,
                      const std::string& filters, Tensor shift);

// Gives such a layer the arguments of its Conv.
void CopyConvArguments(const Node& node, OperatorDef& def);
// Emits it with those and with channels last. For NCHW it goes between two reorders.
void EmitConv(Graph& graph, const Node& node, OperatorDef def);

// Attention's Q, K and V are joined into one layer. They are the ones that are only reshaped.
constexpr size_t kMaxJoinedLayers = 3;
internal::NameSet<std::string_view> ValuesNotOnlyReshaped(const Graph& graph);

// The parts of PackWeights that are for FC and FCTransposed, and for Conv on a GPU.
void PackFullyConnected(Graph& graph);
void MakeGpuConvolutions(Graph& graph);

}  // namespace doppio::ops
