// The passes that know operators by name. Most span several families, so they live together.
#pragma once

#include "doppio/runtime/graph/graph.h"

namespace doppio::ops {

using internal::Graph;
using internal::Names;
using internal::Node;
using internal::OperatorOf;

// Changes nothing. Dropout and SpatialBN train unless they are told not to, which an optimised net
// seldom means, so here they must say which they do. Caffe2 asks that of every net.
void RequireIsTest(Graph& graph);
// Dropout for inference, copies, and a Sum of one term.
void DropNoOps(Graph& graph);

// Gives a constant operand of `broadcast: 1` the shape that NumPy's rule needs.
void AlignLegacyBroadcasts(Graph& graph);

// Conv and FC with constant weights become PackedConv, between two reorders, and PackedFC.
void PackWeights(Graph& graph);

// Lets the operators after a PackedConv work with channels last too, which leaves most reorders
// dead.
void KeepChannelsLast(Graph& graph);

// SpatialBN, AffineChannel and arithmetic with a constant for each channel go into a packed layer's
// scale and shift, or into the weights of a ConvTranspose.
void FoldChannelAffines(Graph& graph);

// A packed layer also takes in a residual Sum or Add, and then Relu or Clip.
void FuseEpilogues(Graph& graph);

// A depthwise PackedConv between two of 1x1 becomes a PackedBottleneck.
void JoinBottlenecks(Graph& graph);

// PackedConvs whose channels are concatenated write them into the result themselves.
void ConcatInPlace(Graph& graph);

// What is left of element-wise operators in a row becomes an ElementwiseChain.
void ChainElementwise(Graph& graph);

// All of these and the runtime's own, in their order.
std::span<const internal::Pass> Passes();

// The operators that only the passes make.
std::span<const internal::OpEntry> FusedOperators();

}  // namespace doppio::ops
