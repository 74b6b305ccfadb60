// The passes that rewrite a Graph, in the order in which they run. docs/predictor.md shows them.
#pragma once

#include "doppio/compiler/graph/graph.h"

namespace doppio::ops {

using internal::Graph;

// Throws for a Dropout or a SpatialBN without is_test. It would train, which is seldom meant here.
void RequireIsTest(Graph& graph);

// Also drops optional outputs that nothing reads. An operator that may have effects stays.
void DropDeadOperators(Graph& graph);

// Drops Dropout for inference, copies, and a Sum of one term.
void DropNoOps(Graph& graph);

// The operator that starts a style transfer net looks its noise up in the workspace, which a CUDA
// graph cannot do. It becomes a StylizerPreprocess, with the noise as a constant.
void BindStylizerNoise(Graph& graph);

// A product with a transposed constant becomes an FC, so that folding does not copy the constant.
void ReadTransposedWeights(Graph& graph);

// In a quantised model, Conv and products with constant weights become QuantizedConv and
// QuantizedFC, and what lies between them works on uint8. quantized.h lists its stages.
void MakeIntegerLayers(Graph& graph);

// Runs the operators that depend only on weights, once.
void FoldConstants(Graph& graph);

// Of operators with the same type, arguments and inputs, the first stays.
void MergeDuplicates(Graph& graph);

// GELU and SiLU that are spelt out in arithmetic become Gelu and Swish.
void FuseActivations(Graph& graph);

// LayerNorm and RMSNorm, as operators or spelt out, become a RowNorm with their scale and shift.
void FuseNorms(Graph& graph);

// PyTorch exports a GroupNorm as an InstanceNorm between two Reshapes. It becomes one again.
void FuseGroupNorms(Graph& graph);

// A product with a constant matrix, and the Add of its bias, become an FC.
void MakeFullyConnected(Graph& graph);

// FC, MatMul, 1x1 Conv and BitmaskFC whose constant weights are sparse enough become SparseFC and
// SparseConv. Any other such BitmaskFC is left with one copy of its weights too.
void PackPrunedWeights(Graph& graph);

// Conv and FC with constant weights become PackedConv, between two reorders, and PackedFC.
// The FCs of attention's Q, K and V become one, and a Split. On a GPU the weights stay plain, and
// there are reorders only where the net gains from channels last.
void PackWeights(Graph& graph);

// Gives a constant operand of `broadcast: 1` the shape that NumPy's rule needs.
void AlignLegacyBroadcasts(Graph& graph);

// Lets the operators after a PackedConv work with channels last too, which leaves most reorders
// dead.
void KeepChannelsLast(Graph& graph);

// SpatialBN, AffineChannel and arithmetic with a constant for each channel go into a packed layer's
// scale and shift, or into the weights of a ConvTranspose.
void FoldChannelAffines(Graph& graph);

// An integer layer whose result is quantised only to be added to a residual takes in both.
void FuseRoundedResiduals(Graph& graph);

// A packed layer also takes in a residual Sum or Add, and then Relu or Clip.
void FuseEpilogues(Graph& graph);

// An integer layer reads its residual and writes its result as uint8, where the model quantises
// them. Any other Add of quantised values becomes a QuantizedAdd.
void FuseRequantization(Graph& graph);

// An Int8Conv or Int8FC takes in a residual Int8Sum or Int8Add, and then Int8Relu.
void FuseInt8Epilogues(Graph& graph);

// A depthwise PackedConv between two of 1x1 becomes a PackedBottleneck.
void JoinBottlenecks(Graph& graph);

// PackedConvs whose channels are concatenated write them into the result themselves.
void ConcatInPlace(Graph& graph);

// If the host asks for bfloat16, PackedFC and PackedConv get their weights in it, and so multiply
// in it. keep_float32 exempts a layer, and so does being faster in float32.
void RoundToBFloat16(Graph& graph);

// The same on a GPU, for float16 too.
void RoundForTensorCores(Graph& graph);

// On a GPU an epilogue may be a pass over memory of its own. So a layer is told to leave out a
// scale of ones, and then a shift of zeros.
void TrimEpilogues(Graph& graph);

// A rotary embedding, with the views that it reads, becomes a FusedRotary.
void FuseRotaryEmbeddings(Graph& graph);

// A Concat that appends a transposed tensor becomes a StridedConcat.
void ConcatThroughTransposes(Graph& graph);

// Product, scale, masks, Softmax or entmax, and product become a FusedAttention, with the views
// that split and join its heads.
void FuseAttention(Graph& graph);

// What is left of element-wise operators in a row becomes an ElementwiseChain.
void ChainElementwise(Graph& graph);

// All of the above.
std::span<const internal::Pass> StandardPasses();

// The operators that only the passes make.
std::vector<internal::OpEntry> FusedOperators();

}  // namespace doppio::ops
