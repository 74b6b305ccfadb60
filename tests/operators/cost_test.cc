// The FLOPs and bytes of every operator, worked out by hand from docs/profiler.md's rules.
#include <fmt/ranges.h>

#include <set>

#include "doppio/operators/synonyms.h"
#include "doppio/tests/support/nets.h"
#include "doppio/workspace/operators.h"
#include "doppio/workspace/predictor.h"

namespace doppio::test {
namespace {

struct Count {
  // Its blobs are those that CostOf makes.
  std::string op;
  double flops;
  double elements;  // Of 4 bytes, read or written.
};

OperatorProfile CostOf(const std::string& line) {
  Workspace workspace;
  // Each name says its shape.
  for (const Shape& shape : std::vector<Shape>{{},
                                               {3},
                                               {10},
                                               {1, 3},
                                               {10, 3},
                                               {2, 5},
                                               {3, 5},
                                               {5, 3},
                                               {2, 3},
                                               {7, 2, 5},
                                               {7, 5, 3},
                                               {7, 2, 3},
                                               {2, 4, 5, 5},
                                               {6, 2, 3, 3},
                                               {2, 6, 3, 3},
                                               {1, 3, 4, 4},
                                               {1, 3, 3, 3}}) {
    workspace.FeedBlob(fmt::format("x{}", fmt::join(shape.begin(), shape.end(), "x")),
                       Zeros(shape));
  }
  workspace.FeedBlob("labels", Tensor(DType::kInt32, {10}));
  workspace.FeedBlob("flags", Tensor(DType::kBool, {4}));
  workspace.FeedBlob("no_flags", Tensor(DType::kBool, {0}));
  workspace.FeedBlob("bytes18", Tensor(DType::kUInt8, {18}));
  workspace.FeedBlob("bytes2x2x2x2", Tensor(DType::kUInt8, {2, 2, 2, 2}));
  workspace.FeedBlob("bytes1x1x1x4", Tensor(DType::kUInt8, {1, 1, 1, 4}));
  workspace.FeedBlob("halves", Tensor(DType::kFloat16, {4}));
  workspace.FeedBlob("qx", Tensor(DType::kQUInt8, {1, 2, 2, 4}));
  workspace.FeedBlob("qw", Tensor(DType::kQUInt8, {4, 1, 1, 4}));
  workspace.FeedBlob("qb", Tensor(DType::kQInt32, {4}));
  workspace.FeedBlob("table2x12", Tensor(DType::kUInt8, {2, 12}));
  workspace.FeedBlob("x2x2", Zeros({2, 2}));
  workspace.FeedBlob("x1x5", Zeros({1, 5}));
  workspace.FeedBlob("x1x1x1x1", Zeros({1, 1, 1, 1}));
  workspace.FeedBlob("x1x4x1x1", Zeros({1, 4, 1, 1}));
  workspace.FeedBlob("x1x1x1x1x1", Zeros({1, 1, 1, 1, 1}));
  workspace.FeedBlob("i1", Tensor(DType::kInt32, {1}));
  workspace.FeedBlob("i1x1x1x1", Tensor(DType::kInt32, {1, 1, 1, 1}));
  workspace.FeedBlob("x1x4", Zeros({1, 4}));
  workspace.FeedBlob("count", Tensor::Of<int64_t>({1}, {3}));
  workspace.FeedBlob("i3", Tensor(DType::kInt32, {3}));
  workspace.FeedBlob("lengths", Tensor::Of<int32_t>({2}, {4, 6}));
  workspace.FeedBlob("count3", Tensor(DType::kInt64, {3}));
  workspace.FeedBlob("doubles3", Tensor(DType::kFloat64, {3}));
  workspace.FeedBlob("ones3", Tensor::Of<int32_t>({3}, {1, 1, 1}));
  workspace.FeedBlob("range", Tensor::Of<int32_t>({1, 1, 2}, {0, 2}));
  workspace.FeedBlob("i3x1", Tensor(DType::kInt32, {3, 1}));
  workspace.FeedBlob("x3x1", Zeros({3, 1}));
  workspace.FeedBlob("i1x1x1", Tensor(DType::kInt32, {1, 1, 1}));
  workspace.FeedBlob("image_size", Tensor::Of<int32_t>({4}, {7, 1, 4, 5}));
  for (const int64_t size : {1, 3, 4})
    workspace.FeedBlob(fmt::format("x1x{}x1", size), Zeros({1, size, 1}));
  workspace.FeedBlob("support", Tensor(DType::kInt32, {2, 4, 5, 1}));
  workspace.FeedBlob("x4", Zeros({4}));
  workspace.FeedBlob("x0", Zeros({0}));
  workspace.FeedBlob("x1x1x3", Zeros({1, 1, 3}));
  workspace.FeedBlob("x1x1x4", Zeros({1, 1, 4}));
  workspace.FeedBlob("x1x1x1", Zeros({1, 1, 1}));
  // 4 rows of 8 with 6 values: a byte of mask and 8 of offset for each row, and 16 of shape.
  std::vector<float> pruned(32);
  std::fill_n(pruned.begin() + 5, 6, 1);
  workspace.FeedBlob("pruned", Floats({4, 8}, pruned));
  workspace.FeedBlob("x2x8", Zeros({2, 8}));
  workspace.FeedBlob("x2x4", Zeros({2, 4}));
  workspace.RunOperatorOnce(Op("BitmaskCompress pruned -> values,mask,offsets,shape"));
  workspace.RunOperatorOnce(Op("CreateMutex -> mutex"));
  workspace.RunNetOnce(
      Net({"CreateCounter -> counter", "CreateAtomicBool -> atomic_bool",
           "CheckAtomicBool atomic_bool -> one_flag", "LongIndexCreate -> key_index"}));
  workspace.RunOperatorOnce(Op("SequenceConstruct x3,x3,x3,x3 -> sequence"));
  workspace.CreateNet(Net({line}));
  return workspace.BenchmarkNet("net", {.warmup = 0, .iterations = 1, .roofline = false})
      .operators[0];
}

// The lengths are 4 and 6, and those in i3 are 0.
std::vector<Count> PaddingCounts() {
  return {{"PackSegments lengths,x10 -> Y", 0, 2 + 10 + 12},
          {"PackSegmentsGradient x2x5,lengths,x10 -> Y", 0, 10 + 2 + 10},
          {"UnpackSegments lengths,x2x8 -> Y", 0, 2 + 16 + 10},
          {"UnpackSegmentsGradient x10,lengths,x2x8 -> Y", 0, 10 + 2 + 16},
          {"PackRNNSequence x10,lengths -> Y", 0, 10 + 2 + 12},
          {"UnpackRNNSequence x7x2x3,lengths -> Y", 0, 42 + 2 + 30},
          {"UnpackRNNSequenceGradient x10x3,lengths,x7x2x3 -> Y", 0, 30 + 2 + 42},
          {"AddPadding x10,lengths -> Y", 0, 10 + 2 + 14},
          {"RemovePadding x10,lengths -> Y", 0, 10 + 2 + 6},
          {"GatherPadding x10x3,lengths -> Y", 12, 30 + 2 + 3},
          {"PadEmptySamples i3,x0 -> L,Y", 0, 9},
          {"ReversePackedSegs x7x2x3,lengths -> Y", 0, 84 + 2},
          {"VariableLengthSequencePadding x7x2x3,lengths -> Y", 0, 84 + 2},
          {"SequenceMask x2x5,lengths -> Y mode=sequence", 0, 20 + 2},
          {"SinusoidPositionEncoding i3 -> Y embedding_size=4", 36, 3 + 12},
          {"Perplexity x10 -> Y", 20, 11},
          {"CTCGreedyDecoder x7x2x3 -> L,Y", 42, 42 + 2},
          {"CTCBeamSearchDecoder x1x1x1 -> L,Y", 1, 2}};
}

// `labels` are 10 zeros, so as segment ids they make one segment. `lengths` are 4 and 6.
std::vector<Count> RankingCounts() {
  std::vector<Count> counts = {
      {"LengthsMean x10x3,lengths -> Y", 30, 38},
      {"LengthsMax x10x3,lengths -> Y", 30, 38},
      {"LengthsWeightedSum x10x3,x10,lengths -> Y", 60, 48},
      {"SparseLengthsPositionalWeightedSum x5x3,x10,labels,lengths -> Y", 60, 58},
      {"LengthsIndicesInGradientMeanGradient x2x3,lengths,labels -> V", 30, 38},
      {"LengthsMaxWithMainInputAndForwardOutputGradient x2x3,x2x3,lengths,x10x3 -> V", 30, 74},
      {"LengthsWeightedSumWithMainInputGradient x10,x2x3,lengths,x10x3 -> V,dw", 90, 88},
      {"LengthsToSegmentIds lengths -> Y", 0, 12},
      {"LengthsRangeFill lengths -> Y", 0, 12},
      {"LengthsToWeights lengths -> Y", 0, 12},
      {"LengthsToRanges lengths -> Y", 0, 6},
      {"LengthsToOffsets lengths -> Y", 0, 4},
      {"LengthsToShape ones3 -> Y", 0, 5},
      {"SegmentIdsToLengths labels -> Y", 0, 11},
      {"SegmentIdsToRanges labels -> Y", 0, 12},
      {"LengthsTile x2x3,lengths -> Y", 0, 38},
      {"LengthsGather x10,lengths,i3 -> Y", 0, 15 + 12},
      {"LengthsPad x10,lengths -> Y target_length=7", 0, 12 + 14},
      {"LengthsTopK x10,lengths -> V,I k=2", 10, 12 + 8},
      {"LengthsTopKGradient ones3,i3x1,x3x1 -> dX", 0, 12},
      {"GatherRanges x10,range -> Y,L", 0, 15},
      {"GatherRangesToDense x10,range -> Y lengths=[2]", 0, 14},
      {"SparseToDenseMask i3,x3,x -> Y mask=[0,1]", 0, 9},
      {"SparseToDenseMaskGradient i3,x3 -> Y mask=[0,1,2]", 0, 9},
      {"BatchSparseToDense lengths,labels,x10 -> Y dense_last_dim=3", 0, 28},
      {"BatchDenseToSparse lengths,labels,x2x3 -> Y", 0, 28},
      {"SegmentOneHot lengths,labels,count -> Y", 0, 20},
      {"BatchOneHot i3x1,count,i3 -> Y", 9, 8 + 9},
      {"BatchBucketOneHot x2x3,ones3,x3 -> Y", 6, 12 + 12},
      {"Bucketize x10 -> Y boundaries=[1.0]", 10, 20},
      {"BatchBucketize x2x3,i3,x3,ones3 -> Y", 6, 15 + 6},
      {"BatchBoxCox x2x3,x3,x3 -> Y", 42, 18},
      {"Unique labels -> Y", 0, 11},
      {"Find labels,i3 -> Y", 0, 16},
      {"MergeIdLists lengths,labels -> L,Y", 0, 16},
      {"IndexHash labels -> Y modulo=5", 0, 20},
      {"Scatter x4,i3,x3 -> Y axis=0", 0, 14},
      {"ScatterAssign x10,i3,x3 -> Y", 0, 9},
      {"EnsureDense x10 -> Y", 0, 20},
      {"MomentumSGD x10,x10,x -> g,m", 30, 41},
      {"Adadelta x10,x10,x10,x10,x -> p,h,d", 150, 71},
      {"Wngrad x10,x,x10,x -> p,b", 40, 33},
      {"Ftrl x3,x2x3,x3 -> p,nz", 45, 21},
      {"LearningRateAdaption x,x10,x10 -> Y", 60, 22},
      {"ClipTensorByScaling x10,x -> Y threshold=1", 10, 21},
      {"SparseAdadelta x10,x10,x10,i3,x3,x -> p,h,d", 45, 21 + 3 + 1},
      {"SparseWngrad x10,x,i3,x3,x -> p,b", 12, 9 + 3 + 3},
      {"SparseFtrl x3,x2x3,i3,x3 -> p,nz", 45, 24},
      {"SmartDecaySparseAdam x3,x3,x3,count3,i3,x3,x,count -> p,m,v,s", 42, 30 + 9},
      {"RowWiseSparseAdagrad x10x3,x10,labels,x10x3,x -> p,h", 120, 80 + 41},
      {"RowWiseSparseAdam x10x3,x10x3,x10,labels,x10x3,x,count -> p,m,v", 210, 140 + 43},
      {"RowWiseCounter count3,doubles3,i3,count -> i,c", 12, 24 + 5},
      {"SparseNormalize x10x3,i3 -> p", 27, 21},
      {"SparseLpRegularizer x10x3,i3 -> p", 9, 21},
      {"EnsureClipped x10 -> p", 20, 20}};
  const auto add = [&](const std::string& op, const char* rest, double flops, double elements) {
    counts.push_back({op + rest, flops, elements});
  };
  for (const char* op : {"Lengths", "SparseLengths"}) {
    add(op, "SumGradient x2x3,lengths -> V", 0, 38);
    add(op, "MeanGradient x2x3,lengths -> V", 0, 38);  // Only a run tells how many rows it has.
    add(op, "WeightedSumGradient x10,x2x3,lengths -> V", 30, 48);
  }
  for (const std::string ids : {"SortedSegment", "UnsortedSegment"}) {
    for (const std::string& op : {ids + "Sum", ids + "Mean"}) {
      add(op, " x10x3,labels -> Y", 30, 43);
      add("Sparse" + op, " x5x3,labels,labels -> Y", 30, 53);
      add(op, "Gradient x1x3,labels -> V", op.ends_with("Sum") ? 0 : 30, 43);
    }
    add(ids, "WeightedSum x10x3,x10,labels -> Y", 60, 53);
    add("Sparse" + ids, "WeightedSum x5x3,x10,labels,labels -> Y", 60, 63);
    add(ids, "WeightedSumGradient x10,x1x3,labels -> V", 30, 53);
  }
  for (const std::string reducer : {"Sum", "Mean", "Max", "LogSumExp", "LogMeanExp"}) {
    const bool smooth = reducer.ends_with("Exp");
    add("SortedSegmentRange" + reducer, " x10x3,labels -> Y", smooth ? 120 : 30, 43);
    add("SortedSegmentRange" + reducer, "Gradient x10x3,x1x3,x1x3,labels -> V",
        smooth             ? 90
        : reducer == "Sum" ? 0
                           : 30,
        smooth || reducer == "Max" ? 76 : 43);
  }
  return counts;
}

std::vector<Count> RareCounts() {
  std::vector<Count> counts = {
      {"Float16ConstantFill x4 -> Y", 0, 2},
      {"Float16UniformFill x4 -> Y", 0, 2},
      {"GivenTensorByteStringToUInt8Fill -> Y shape=[4] values=abcd", 0, 1},
      {"WeightedSample x10x3 -> Y", 60, 40},
      {"HasElements x10x3 -> Y", 0, 0.25},
      {"CopyOnDeviceLike x10x3,x3 -> Y", 0, 60},
      {"Glu x2x4 -> Y", 8, 12},
      {"GluGradient x2x4,x2x2 -> dX", 20, 20},
      {"ElementwiseLinear x10x3,x3,x3 -> Y", 60, 66},
      {"ElementwiseLinearGradient x10x3,x10x3,x3 -> dX,dw,db", 120, 99},
      {"RowMul x10x3,x10 -> Y", 30, 70},
      {"SumReduceLike x10x3,x3 -> Y", 27, 33},
      {"Mod i3 -> Y divisor=2", 3, 6},
      {"SumElementsInt i3 -> Y", 2, 4},
      {"CosineSimilarity x10x3,x10x3 -> Y", 180, 70},
      {"CosineSimilarityGradient x10x3,x10x3,x10 -> dA,dB", 360, 130},
      {"L1DistanceGradient x10x3,x10x3,x10 -> dA,dB", 60, 130},
      {"CrossEntropyGradient x10x3,x10x3,x10 -> dX", 60, 100},
      {"WeightedSigmoidCrossEntropyWithLogits x10x3,x10x3,x10x3 -> Y", 180, 100},
      {"WeightedSigmoidCrossEntropyWithLogitsGradient x10,x10x3,x10x3,x10x3 -> dX", 120, 130},
      {"MarginRankingCriterion x10,x10,labels -> Y", 40, 40},
      {"MarginRankingCriterionGradient x10,x10,labels,x10 -> dA,dB", 60, 60},
      {"CosineEmbeddingCriterion x10,labels -> Y", 20, 30},
      {"CosineEmbeddingCriterionGradient x10,labels,x10 -> dS", 20, 40},
      {"MakeTwoClass x10 -> Y", 10, 30},
      {"MakeTwoClassGradient x2x2 -> dP", 2, 6},
      {"Moments x10x3 -> M,V axes=[0]", 120, 36},
      {"MomentsGradient x3,x3,x10x3,x3 -> dX axes=[0]", 120, 69},
      {"LpNormGradient x10x3,x -> dX", 30, 61},
      {"NormalizeL1 x10x3 -> Y", 90, 60},
      {"NormalizeL1Gradient x10x3,x10x3 -> dX", 210, 90},
      {"RMSNormGradient x10x3,x10x3,x3,x10 -> dX,dg,db", 330, 90 + 9 + 10},
      {"ReduceFrontMax x10x3 -> Y", 27, 33},
      {"ReduceBackMax x10x3 -> Y", 20, 40},
      {"ReduceFrontMaxGradient x3,x10x3,x3 -> dX", 30, 66},
      {"ReduceBackMaxGradient x10,x10x3,x10 -> dX", 30, 80},
      {"EnforceFinite x10x3", 30, 30},
      {"ZeroGradient x10x3", 0, 0},
      {"Summarize x10x3 -> Y", 180, 34},
      {"MultiClassAccuracy x10x3,labels -> A,N", 30, 46},
      {"IsMemberOf labels -> Y value=[1]", 0, 12.5},
      {"BooleanUnmask no_flags,x0 -> Y", 0, 0}};
  const auto add = [&](std::initializer_list<const char*> types, const char* rest, double flops,
                       double elements) {
    for (const char* type : types) counts.push_back({std::string(type) + rest, flops, elements});
  };
  const auto functions = {"Acos",  "Asin",  "Atan", "Cbrt", "Cosh",     "Cube", "Log1p",
                          "Logit", "ReluN", "Selu", "Sinh", "Softsign", "Tan",  "ThresholdedRelu"};
  add(functions, " x10x3 -> Y", 30, 60);
  add(functions, "Gradient x10x3,x10x3 -> dX", 30, 90);
  add({"ReplaceNaN", "NanCheck"}, " x10x3 -> Y", 30, 60);
  add({"RangeFill", "DiagonalFill", "UniformIntFill", "UniqueUniformFill min=0 max=99"},
      " x10x3 -> Y", 0, 30);
  add({"EnsureCPUOutput", "AliasWithName", "NegateGradient", "MergeDim", "PrependDim dim_size=2"},
      " x10x3 -> Y", 0, 60);
  add({"L1Distance", "CrossEntropy"}, " x10x3,x10x3 -> Y", 90, 70);
  add({"SumSqrElements", "LpNorm"}, " x10x3 -> Y", 60, 31);
  return counts;
}

// qx, qw and qb have 16 bytes each. A fused table2x12 has 4 columns, or 8 with half scales.
std::vector<Count> EightBitCounts() {
  std::vector<Count> counts = {
      {"Int8Quantize x4 -> Y", 8, 4 + 1},
      {"Int8Dequantize qx -> Y", 32, 4 + 16},
      {"Int8GivenTensorFill -> Y shape=[4] values=abcd", 0, 1},
      {"Int8GivenIntTensorFill -> Y shape=[2] values=[1,2]", 0, 2},
      {"Int8Softmax qx -> Y", 5 * 16, 8},
      {"Int8FC qx,qw,qb -> Y axis=3", 16 * 9, 16},
      {"Int8Concat qx,qx -> Y", 0, 16},
      {"Int8Reshape qx -> Y shape=[16]", 0, 8},
      {"Int8Slice qx -> Y dim=1 start_idx=1", 0, 4},
      {"Int8RoIAlign qx,x1x4 -> Y sampling_ratio=1", 4 * 8, 4 + 4 + 1},
      {"FloatToFused8BitRowwiseQuantized x4 -> Y", 16, 4 + 3},
      {"FloatToFused8BitRowwiseQuantizedHalfScaleBias x4 -> Y", 16, 4 + 2},
      {"HalfFloatToFused8BitRowwiseQuantized halves -> Y", 16, 2 + 3},
      {"HalfFloatToFused8BitRowwiseQuantizedHalfScaleBias halves -> Y", 16, 2 + 2},
      {"FloatToRowwiseQuantized8Bits x2x4 -> Y,S", 32, 8 + 2 + 4},
      {"Fused8BitRowwiseQuantizedToFloat table2x12 -> Y", 16, 6 + 8},
      {"Fused8BitRowwiseQuantizedToHalfFloat table2x12 -> Y", 16, 6 + 4},
      {"Fused8BitRowwiseQuantizedHalfScaleBiasToFloat table2x12 -> Y", 32, 6 + 16},
      {"Fused8BitRowwiseQuantizedHalfScaleBiasToHalfFloat table2x12 -> Y", 32, 6 + 16},
      {"Rowwise8BitQuantizedToFloat table2x12,x2x2 -> Y", 48, 6 + 4 + 24},
      {"GatherFused8BitRowwise table2x12,labels -> Y", 80, 30 + 10 + 40},
      {"SparseLengthsWeightedSumFused8BitRowwise table2x12,x10,labels,lengths -> Y", 80,
       30 + 22 + 8}};
  const auto add = [&](std::initializer_list<const char*> types, const char* rest, double flops,
                       double elements) {
    for (const char* type : types)
      counts.push_back({fmt::format("{} {}", type, rest), flops, elements});
  };
  add({"Int8Conv", "Int8ConvRelu", "Int8ConvTranspose"}, "qx,qw,qb -> Y order=NHWC", 16 * 9, 16);
  add({"Int8Relu", "Int8LeakyRelu", "Int8Sigmoid"}, "qx -> Y", 16, 8);
  add({"Int8Add", "Int8AddRelu", "Int8Sum", "Int8SumRelu"}, "qx,qx -> Y", 16, 12);
  add({"Int8MaxPool", "Int8MaxPoolRelu", "Int8AveragePool", "Int8AveragePoolRelu"},
      "qx -> Y order=NHWC kernel=2", 16, 4 + 1);
  add({"Int8Flatten", "Int8Transpose", "Int8ChannelShuffle", "Int8ResizeNearest"}, "qx -> Y", 0, 8);
  add({"SparseLengthsSumFused8BitRowwise", "SparseLengthsMeanFused8BitRowwise"},
      "table2x12,labels,lengths -> Y", 80, 30 + 12 + 8);
  add({"SparseLengthsSum8BitsRowwise", "SparseLengthsMean8BitsRowwise"},
      "table2x12,labels,lengths,x2x2 -> Y", 240, 50 + 12 + 24);
  add({"SparseLengthsWeightedSum8BitsRowwise", "SparseLengthsWeightedMean8BitsRowwise"},
      "table2x12,x10,labels,lengths,x2x2 -> Y", 240, 50 + 22 + 24);
  return counts;
}

std::vector<Count> Counts() {
  constexpr double kSparse = 6 + 1 + 8 + 4;
  std::vector<Count> counts = {
      {"AddGradient x10x3,x10x3,x3 -> dA,dB", 27, 30 + 30 + 3},
      {"SubGradient x10x3,x10x3,x3 -> dA,dB", 27 + 3, 30 + 30 + 3},
      {"MulGradient x10x3,x10x3,x3 -> dA,dB", 60 + 27, 30 + 30 + 3 + 30 + 3},
      {"DivGradient x10x3,x10x3,x3,x10x3 -> dA,dB", 60 + 27 + 3, 30 + 3 + 30 + 30 + 3},
      {"Relu x10x3 -> Y", 30, 60},
      {"ReluGradient x10x3,x10x3 -> dX", 30, 90},
      {"Sum x10x3,x10x3,x10x3 -> Y", 60, 120},
      {"Dropout x10x3 -> Y is_test=1", 0, 60},
      {"Softmax x10x3 -> Y", 150, 60},
      {"Attention x2x4x5x5,x2x4x5x5,x2x4x5x5 -> Y", 200 * 2 * 10, 800},
      {"Attention x2x4x5x5,x2x4x5x5,x2x4x5x5 -> Y causal=1", 120 * 2 * 10, 800},
      {"RotaryEmbedding x2x8,x2x3,x2x3 -> Y", 6 * 6, 16 + 12 + 16},
      {"AttentionGradient x2x4x5x5,x2x4x5x5,x2x4x5x5,support,x2x4x5x5 -> dQ,dK,dV", 200 * 5 * 10,
       1440},
      {"LogSoftmax x10x3 -> Y", 150, 60},
      {"SoftmaxGradient x10x3,x10x3 -> dX", 120, 90},

      {"ReduceSum x10x3 -> Y axes=[0]", 27, 33},
      {"ReduceMean x10x3 -> Y axes=[0]", 30, 33},
      {"ReduceSumGradient x1x3,x10x3,x1x3 -> dX axes=[0]", 0, 33},
      {"ReduceMeanGradient x1x3,x10x3,x1x3 -> dX axes=[0]", 3, 33},
      {"SumElements x10x3 -> Y", 29, 31},
      {"SumElementsGradient x10x3,x -> dX", 0, 31},

      {"FC x2x5,x3x5,x3 -> Y", 60 + 6, 10 + 15 + 3 + 6},
      {"FCTransposed x2x5,x5x3 -> Y", 60, 10 + 15 + 6},
      {"FCGradient x2x5,x3x5,x2x3 -> dW,db,dX", 120 + 3, 31 + 28},
      {"FCTransposedGradient x2x5,x5x3,x2x3 -> dW,db", 60 + 3, 10 + 6 + 15 + 15 + 3},
      {"MatMul x2x5,x5x3 -> Y", 60, 31},
      {"MatMulGradient x2x5,x5x3,x2x3 -> dA,dB", 120, 31 + 25},
      {"Einsum x7x2x5,x7x5x3 -> Y equation=bij,bjk->bik", 7 * 60, 7 * 31},
      {"Det x1x3x3x3 -> Y", 3 * 18, 27 + 3},
      {"BatchMatMul x7x2x5,x7x5x3 -> Y", 7 * 60, 7 * 31},
      {"BatchMatMulGradient x7x2x5,x7x5x3,x7x2x3 -> dA,dB", 7 * 120, 7 * (31 + 25)},
      // 2 images of 6 filters at 9 places, each with 2 channels of 9 taps.
      {"Conv x2x4x5x5,x6x2x3x3 -> Y group=2", 2 * 108 * 18, 200 + 108 + 108},
      {"ConvGradient x2x4x5x5,x6x2x3x3,x2x6x3x3 -> dW,dX group=2 no_bias=1", 4 * 108 * 18,
       416 + 308},

      {"MaxPool x1x3x4x4 -> Y kernel=2", 27 * 4, 48 + 27},
      {"AveragePool x1x3x4x4 -> Y kernel=2", 27 * 4, 48 + 27},
      {"MaxPoolGradient x1x3x4x4,x1x3x3x3,x1x3x3x3 -> dX kernel=2", 27 * 4, 48 + 27 + 27 + 48},
      {"AveragePoolGradient x1x3x4x4,x1x3x3x3,x1x3x3x3 -> dX kernel=2", 27 * 4, 27 + 48},
      {"LpPool x1x3x4x4 -> Y kernel=2", 27 * 4 * 2, 48 + 27},
      {"MaxUnpool x1x1x1,i1x1x1 -> Y kernel=2", 0, 1 + 1 + 2},
      {"SumPatches x1x3x1,count,count -> Y", 3, 3 + 2 + 2 + 3},
      {"Resize x10x3,count -> Y axes=[0] mode=linear", 9 * 3, 30 + 2 + 9},
      {"GridSample x1x3x1,x1x1x1 -> Y", 3 * 2 * 2, 3 + 1 + 3},
      {"AffineGrid x7x2x3,image_size -> Y", 7 * 20 * 8, 42 + 4 + 7 * 20 * 2},
      {"RoIAlign x1x3x4x4,x2x4 -> Y sampling_ratio=2", 6 * 4 * 8, 48 + 8 + 6},
      {"RoIAlignGradient x1x3x3x3,x1x4,x1x3x4x4 -> dX pooled_h=4 pooled_w=4", 48 * 8, 4 + 48 + 27},
      {"RoIAlignRotated x1x3x4x4,x2x5 -> Y", 6 * 8, 48 + 10 + 6},
      {"RoIAlignRotatedGradient x1x4x1x1,x1x5,x1x4x1x1 -> dX", 4 * 8, 5 + 4 + 4},
      {"RoIPool x1x3x4x4,x2x5 -> Y", 6, 48 + 10 + 6},
      {"RoIPoolGradient x1x1x1x1,x1x5,i1x1x1x1,x1x1x1x1 -> dX", 1, 5 + 3},
      // The image is empty, so no proposal is left.
      {"GenerateProposals x1x1x1x1,x1x4x1x1,x1x3,x1x4 -> R,P", 0, 1 + 4 + 3 + 4},
      {"BBoxTransform x2x5,x2x8,x1x3 -> Y", 6 * 16, 10 + 16 + 3 + 16},
      {"BoxWithNMSLimit x2x2,x2x8 -> S,B,C", 0, 4 + 16},
      {"CollectRpnProposals x3x5,x3 -> Y rpn_max_level=2", 0, 15 + 3 + 15},
      {"DistributeFpnProposals x3x5 -> Y,I roi_max_level=2", 0, 15 + 15 + 3},
      {"CollectAndDistributeFpnRpnProposals x3x5,x3 -> R,Y,I rpn_max_level=2 roi_max_level=2", 0,
       18 + 33},
      {"BatchPermutation x3x5,i3 -> Y", 0, 33},
      {"BatchPermutationGradient i1,x1x3 -> dX", 0, 7},
      {"HeatmapMaxKeypoint x1x3x4x4,x1x4 -> Y", 48, 48 + 4 + 12},
      {"SmoothL1Loss x3,x3,x3,x3 -> Y", 24, 13},
      {"SmoothL1LossGradient x3,x3,x3,x3,x -> dX", 24, 16},
      {"SigmoidCrossEntropyLoss x3,i3 -> Y", 15, 7},
      {"SigmoidCrossEntropyLossGradient x3,i3,x -> dX", 15, 10},
      {"SigmoidFocalLoss x1x4x1x1,i1x1x1x1,x -> Y num_classes=4", 40, 7},
      {"SigmoidFocalLossGradient x1x4x1x1,i1x1x1x1,x,x -> dX num_classes=4", 40, 11},
      {"LpPoolGradient x1x3x4x4,x1x3x3x3,x1x3x3x3 -> dX kernel=2", 27 * 4 * 3, 48 + 27 + 27 + 48},
      {"Im2Col x1x3x4x4 -> Y kernel=2", 0, 48 + 27 * 4},
      {"Col2Im x1x3x4x4,x1x3x4x4 -> Y kernel=1", 48, 96},
      {"SpaceToBatch x1x3x4x4 -> Y", 0, 96},
      {"BatchToSpace x1x3x4x4 -> Y block_size=1", 0, 96},
      {"SpatialNarrowAs x1x3x4x4,x1x3x3x3 -> Y", 0, 54},
      {"SpatialNarrowAsGradient x1x3x4x4,x1x3x3x3,x1x3x3x3 -> dA", 0, 27 + 48},
      {"SpatialSoftmaxWithLoss x1x4x1x1,i1x1x1 -> P,Y", 20 + 2, 10},
      {"SpatialSoftmaxWithLossGradient x1x4x1x1,i1x1x1,x1x4x1x1,x -> dX", 4 + 2, 10},
      {"StylizerPreprocess bytes1x1x1x4,x3,x10 -> Y", 6, 1 + 3 + 10 + 3},
      {"BRGNCHWCToPackedInt8BGRAStylizerDeprocess x1x3x4x4,x3 -> Y", 48, 48 + 3 + 16},
      {"UpsampleBilinear x1x3x4x4 -> Y width_scale=2.0", 96 * 3, 48 + 96},
      {"UpsampleBilinearGradient x1x3x4x4,x1x3x4x4 -> dX", 48 * 8, 96},
      {"UpsampleNearest x2x2 -> Y", 0, 4 + 16},
      {"UpsampleNearestGradient x1x4,x2x8 -> dX", 16, 16 + 4},
      {"ResizeNearest3D x1x1x1x1x1 -> Y temporal_scale=2.0", 0, 3},
      {"ResizeNearest3DGradient x1x1x1x1x1,x1x1x1x1x1 -> dX", 1, 2},
      {"ChannelStats x10x3 -> S,Q", 90, 36},
      {"ChannelBackpropStats x10x3,x3,x3,x10x3 -> ds,db", 120, 72},
      {"DFT x1x4x1,i1x1x1 -> Y", 0, 4 + 1 + 8},
      {"STFT x1x4x1,count -> Y", 5 * 4 * 2, 4 + 2 + 6},
      {"QuantizeLinear x2x8,x -> Y", 2 * 16, 16 + 1 + 4},
      {"DequantizeLinear bytes2x2x2x2,x -> Y", 2 * 16, 4 + 1 + 16},
      {"DynamicQuantizeLinear x2x8 -> Y,scale,zero_point", 4 * 16, 16 + 4 + 1 + 0.25},
      {"DequantizePacked bytes18 -> Y shape=[32]", 2 * 32, 4.5 + 32},
      {"MatMulInteger bytes2x2x2x2,bytes2x2x2x2 -> Y", 16 * 2 * 2, 4 + 4 + 16},
      {"ConvInteger bytes2x2x2x2,bytes2x2x2x2 -> Y", 4 * 2 * 8, 4 + 4 + 4},
      // One step of 3 sequences, with 1 feature and 1 unit.
      {"RNN x1x3x1,x1x1x1,x1x1x1 -> Y", 3 * 2 * 2, 3 + 2 + 3},
      {"GRU x1x3x1,x1x3x1,x1x3x1 -> Y", 3 * 2 * 6, 3 + 6 + 3},
      {"GRUUnit x1x1x1,x1x1x3,i1x1x1,i1x1x1 -> H", 6, 1 + 3 + 2 + 1},
      {"GRUUnitGradient x1x1x1,x1x1x3,i1x1x1,i1x1x1,x1x1x1,x1x1x1 -> dH,dG", 12, 7 + 4},
      {"LSTMUnit x1x1x1,x1x1x1,x1x1x4,i1x1x1,i1x1x1 -> H,C", 10, 2 + 4 + 2 + 2},
      {"LSTMUnitGradient x1x1x1,x1x1x1,x1x1x4,i1x1x1,i1x1x1,x1x1x1,x1x1x1,x1x1x1,x1x1x1 -> "
       "dH,dC,dG",
       27, 10 + 6},
      {"LSTM x1x3x1,x1x4x1,x1x4x1 -> Y", 3 * 2 * 8, 3 + 8 + 3},
      {"SpatialBN x1x3x4x4,x3,x3,x3,x3 -> Y is_test=1", 144, 108},
      {"LRN x1x3x4x4 -> Y size=3 alpha=1.0 beta=1.0", 48 * (6 + 4), 96},
      {"Concat x10x3,x10x3 -> Y", 0, 120},
      {"Split x10x3 -> A,B axis=0", 0, 60},

      {"BitmaskCompress pruned -> v,m,o,s", 0, 32 + kSparse},
      {"BitmaskDecompress values,mask,offsets,shape -> Y", 0, kSparse + 32},
      {"BitmaskFC x2x8,values,mask,offsets,shape -> Y", 2 * 2 * 6, 16 + kSparse + 8},
      {"BitmaskFCGradient x2x8,values,mask,offsets,shape,x2x4 -> dX", 2 * 2 * 6, kSparse + 8 + 16},

      {"GivenTensorFill -> Y shape=[2] values=[1.0,2.0]", 0, 2},
      {"GivenTensorIntFill -> Y shape=[2] values=[1,2]", 0, 2},
      {"GivenTensorInt16Fill -> Y shape=[2] values=[1,2]", 0, 1},
      {"GivenTensorBoolFill -> Y shape=[2] values=[1,0]", 0, 0.5},
      {"GivenTensorInt64Fill -> Y shape=[2] values=[1,2]", 0, 4},
      {"GivenTensorDoubleFill -> Y shape=[2] values=[1.0,2.0]", 0, 4},
      {"GivenTensorStringFill -> Y shape=[1] values=text", 0, sizeof(std::string) / 4.0}};
  const auto add = [&](std::initializer_list<const char*> types, const char* rest, double flops,
                       double elements) {
    for (const char* type : types) counts.push_back({std::string(type) + rest, flops, elements});
  };
  add({"Add", "Sub", "Mul", "Div"}, " x10x3,x3 -> C", 30, 30 + 3 + 30);
  add({"ReduceMax", "ReduceMin", "ReduceProd"}, " x10x3 -> Y axes=[0]", 27, 33);
  add({"ReduceMax", "ReduceMin"}, "Gradient x1x3,x10x3,x1x3 -> dX axes=[0]", 30, 66);
  const auto mappings = {"Sparsemax", "Entmax15", "EntmaxBisect", "NormmaxBisect", "BudgetBisect"};
  add(mappings, " x10x3 -> Y", 150, 60);
  add(mappings, "Gradient x10x3,x10x3 -> dX", 180, 90);
  const auto losses = {"SparsemaxLoss", "Entmax15Loss", "EntmaxBisectLoss"};
  add(losses, " x10x3,labels -> loss,P", 210, 30 + 10 + 10 + 30);
  add(losses, "Gradient x10x3,labels,x10 -> dX", 30, 30 + 10 + 10 + 30);
  add({"ConstantFill", "UniformFill", "GaussianFill", "XavierFill", "MSRAFill"}, " x10x3 -> Y", 0,
      30);
  add({"CopyCPUToGPU", "CopyGPUToCPU"}, " x10x3 -> Y", 0, 60);

  const auto functions = {"Abs",     "Clip",        "Cos",       "Elu", "Erf",        "Exp",
                          "Gelu",    "HardSigmoid", "LeakyRelu", "Log", "Reciprocal", "Rsqrt",
                          "Sigmoid", "Sin",         "Softplus",  "Sqr", "Sqrt",       "Tanh"};
  add(functions, " x10x3 -> Y", 30, 60);
  add(functions, "Gradient x10x3,x10x3 -> dX", 30, 90);
  add({"Scale", "ScaleGradient", "Swish", "Negative", "Sign", "Dropout"}, " x10x3 -> Y", 30, 60);
  add({"HardSwish"}, "Gradient x10x3,x10x3 -> dX", 30, 90);
  add({"HardSwish", "Mish", "Floor", "Ceil", "Round", "MathFunction"}, " x10x3 -> Y", 30, 60);
  add({"CumSum", "CumProd", "LogCumSumExp"}, " x10x3 -> Y", 30, 60);
  add({"Max", "Min", "Pow", "Maximum", "Minimum", "Remainder"}, " x10x3,x10x3 -> Y", 30, 90);
  add({"BitwiseAnd", "BitwiseOr", "BitwiseXor", "BitShift"}, " i3,i3 -> C", 3, 9);
  add({"Max", "Min"}, "Gradient x3,x3,x3,x3 -> dA,dB", 6, 18);
  add({"EQ", "NE", "LT", "LE", "GT", "GE"}, " x4,x4 -> C", 4, 9);
  add({"And", "Or", "Xor"}, " flags,flags -> C", 4, 3);
  add({"Copy", "Alias", "StopGradient", "Flatten", "FlattenToVec", "Transpose", "NCHW2NHWC",
       "NHWC2NCHW", "ChannelShuffle", "ChannelShuffleGradient", "Cast", "Tile", "TileGradient",
       "PadImage", "ResizeNearest"},
      " x1x3x4x4 -> Y", 0, 96);
  add({"ExpandDims", "Squeeze"}, " x1x3 -> Y dims=[0]", 0, 6);
  add({"ArgMax", "ArgMin"}, " x10x3 -> Y", 30, 30 + 20);
  add({"ReduceL1", "ReduceL2"}, " x10x3 -> Y axes=[0]", 60, 33);
  add({"DotProduct", "SquaredL2Distance"}, "Gradient x10x3,x10x3,x10 -> dA,dB", 60, 130);
  add({"GroupNorm group=3", "InstanceNorm"}, " x1x3x4x4,x3,x3 -> Y", 7 * 48, 102);
  add({"SparseLengthsSum", "SparseLengthsMean"}, " x5x3,labels,lengths -> Y", 30, 30 + 10 + 2 + 6);
  add({"Lengths", "SparseLengths"}, "IndicesInGradientSumGradient x2x3,lengths,labels -> V", 0,
      6 + 2 + 30);
  const std::vector<Count> more = {
      {"MishGradient x3,x3,x3 -> dX", 3, 12},
      {"SwishGradient x3,x3,x3 -> dX", 3, 12},
      {"Mean x3,x3,x3 -> Y", 9, 12},
      {"MeanGradient x3 -> dA,dB", 6, 9},
      {"WeightedSum x3,x,x3,x -> Y", 9, 11},
      {"WeightedSumGradient x3,x3,x -> dX,dw grad_on_w=1", 9, 11},
      {"PowGradient x3,x3,x3 -> dA,dB", 18, 15},
      {"PRelu x10x3,x3 -> Y", 30, 63},
      {"PReluGradient x10x3,x10x3,x10x3,x3 -> dX,ds", 90, 96},
      {"AffineChannel x10x3,x3,x3 -> Y", 60, 66},
      {"AffineChannelGradient x10x3,x3 -> dX", 30, 63},
      {"DropoutGrad x4,flags -> dX", 4, 9},
      {"Not flags -> Y", 4, 2},
      {"IsNaN x4 -> Y", 4, 5},
      {"BitCast i3 -> Y", 0, 6},
      {"Where flags,x4,x4 -> Y", 0, 13},
      {"FloatToHalf x4 -> Y", 0, 6},
      {"HalfToFloat halves -> Y", 0, 6},

      {"Reshape x10x3 -> Y,old shape=[30]", 0, 64},
      {"ResizeLike x3x5,x5x3 -> Y", 0, 30},
      {"Shape x10x3 -> Y", 0, 4},
      {"Size x10x3 -> Y", 0, 2},
      {"IsEmpty x10x3 -> Y", 0, 0.25},
      {"Slice x10x3 -> Y starts=[0] ends=[2]", 0, 12},
      {"SliceGradient x10x3,x2x3 -> dX starts=[0] ends=[2]", 0, 36},
      {"StridedSlice x10x3 -> Y starts=[0] ends=[10] steps=[5]", 0, 12},
      {"Repeat x4,count -> Y", 0, 4 + 2 + 12},
      {"Pad x4 -> Y pads=[1,2]", 0, 4 + 7},
      {"DepthToSpace x2x4x5x5 -> Y block_size=2", 0, 400},
      {"SpaceToDepth x1x3x4x4 -> Y block_size=2", 0, 96},
      {"Expand x,count -> Y", 0, 1 + 2 + 3},
      {"ExpandGradient x10x3,x3 -> dX", 27, 33},
      {"PadImageGradient x1x3x4x4 -> dX pad=1", 48, 48 + 12},
      {"ResizeNearestGradient x1x3x4x4,x1x3x4x4 -> dX", 48, 96},

      {"Gather x5x3,labels -> Y", 0, 30 + 10 + 30},
      {"BatchGather x2x5,i3 -> Y", 0, 6 + 3 + 6},
      {"BatchGatherGradient x2x5,i3,x2x3 -> dX", 6, 3 + 6 + 10},
      {"SparseToDense labels,x10x3,x5x3 -> Y", 30, 10 + 30 + 15},
      {"JoinSlices labels,x10x3 -> I,V", 0, 40 + 50},
      {"GatherElements x4,i3 -> Y", 0, 3 + 3 + 3},
      {"GatherND x7x2x5,i3 -> Y", 0, 1 + 3 + 1},
      {"ScatterElements x4,x3,i3 -> Y reduction=add", 3, 4 + 3 + 3 + 4},
      {"ScatterND x7x2x5,x,i3 -> Y", 0, 70 + 1 + 3 + 70},
      {"TensorScatter x7x5x3,x7x2x3 -> Y", 0, 105 + 42 + 105},
      {"Range count -> Y", 0, 2 + 6},
      {"Trilu x10x3 -> Y", 0, 60},
      {"ReverseSequence x10x3,i3 -> Y", 0, 63},
      {"NonZero flags -> Y", 0, 1},
      {"UniqueSlices x10x3 -> I,J,N", 0, 30 + 2 + 20 + 2},
      {"NonMaxSuppression x1x1x4,x1x1x1,count,x -> Y", 0, 4 + 1 + 2 + 1 + 6},
      {"OneHot labels,count -> Y", 0, 10 + 2 + 30},
      {"TopK x10x3 -> V,I k=1", 30, 30 + 10 + 20},
      {"TopKGradient x3,i3,x10 -> dX", 0, 16},
      {"BooleanMask x4,flags -> Y", 0, 5},
      {"BooleanMaskGradient flags,x0 -> dX", 0, 5},
      {"LengthsSum x10x3,lengths -> Y", 30, 38},
      {"SparseLengthsWeightedSum x5x3,x10,labels,lengths -> Y", 60, 30 + 10 + 10 + 2 + 6},
      {"SparseLengthsIndicesInGradientMeanGradient x2x3,lengths,labels -> V", 30, 38},
      {"SparseLengthsIndicesInGradientWeightedSumGradient x10,x2x3,lengths,labels -> V", 30, 48},
      {"SparseLengthsIndicesInGradientWeightedSumWithMainInputGradient "
       "x10,x2x3,lengths,x5x3,labels -> V,dw",
       90, 58 + 40},

      {"ReduceL1Gradient x1x3,x10x3,x1x3 -> dX axes=[0]", 30, 63},
      {"ReduceL2Gradient x1x3,x10x3,x1x3 -> dX axes=[0]", 60, 66},
      {"ReduceFrontSum x10x3 -> Y", 27, 33},
      {"ReduceFrontMean x10x3 -> Y", 30, 33},
      {"ReduceBackSum x10x3 -> Y", 20, 40},
      {"ReduceBackMean x10x3 -> Y", 30, 40},
      {"ReduceFrontSumGradient x3,x10x3 -> dX", 0, 33},
      {"ReduceFrontMeanGradient x3,x10x3 -> dX", 3, 33},
      {"ReduceBackSumGradient x10,x10x3 -> dX", 0, 40},
      {"ReduceBackMeanGradient x10,x10x3 -> dX", 10, 40},

      // 108 pixels of X, each spread over 2 channels of 9 taps.
      {"ConvTranspose x2x6x3x3,x6x2x3x3 -> Y group=2", 2 * 108 * 18, 108 + 108 + 200},
      {"ConvTransposeGradient x2x6x3x3,x6x2x3x3,x2x4x5x5 -> dW,db,dX group=2", 4 * 108 * 18 + 196,
       416 + 220},
      {"SpatialBN x1x3x4x4,x3,x3,x3,x3 -> Y,m,v,sm,sv", 7 * 48, 120},
      {"SpatialBNGradient x10x3,x3,x10x3,x3,x3 -> dX,ds,db", 330, 90 + 15},
      {"GroupNormGradient x1x3x4x4,x1x3x4x4,x3,x3,x3,x3 -> dX,ds,db group=3", 11 * 48, 144 + 15},
      {"InstanceNormGradient x1x3x4x4,x3,x3,x1x3x4x4 -> dX,ds,db", 15 * 48, 144 + 9},
      {"LayerNorm x10x3 -> Y,m,s", 210, 80},
      {"LayerNormGradient x10x3,x10x3,x10,x10,x10x3 -> dX", 330, 110},
      {"RMSNorm x10x3,x3 -> Y", 120, 63},
      {"Normalize x10x3 -> Y", 90, 60},
      {"NormalizeGradient x10x3,x10x3 -> dX", 210, 90},
      {"LRNGradient x10x3,x10x3,x10x3 -> dX size=3 alpha=1.0 beta=1.0", 600, 90},

      // The tensors in a sequence count only where they enter or leave it.
      {"SequenceConstruct x3,x10 -> Y", 0, 13},
      {"SplitToSequence x10x3 -> Y", 0, 30},
      {"SequenceInsert sequence,x10 -> Y", 0, 10},
      {"SequenceErase sequence -> Y", 0, 0},
      {"CopySequence sequence -> Y", 0, 0},
      {"SequenceAt sequence,count -> Y", 0, 2 + 3},
      {"SequenceLength sequence -> Y", 0, 2},
      {"ConcatFromSequence sequence -> Y", 0, 12},

      {"Accuracy x10x3,labels -> Y", 30, 41},
      {"AveragedLoss x10 -> Y", 10, 11},
      {"AveragedLossGradient x10,x -> dX", 1, 11},
      {"LabelCrossEntropy x10x3,labels -> Y", 10, 30},
      {"LabelCrossEntropyGradient x10x3,labels,x10 -> dX", 10, 60},
      {"SoftmaxWithLoss x10x3,labels -> P,Y", 150 + 20, 71},
      {"SoftmaxWithLossGradient x10x3,labels,x10x3,x -> dX", 30 + 20, 71},
      {"SigmoidCrossEntropyWithLogits x10x3,x10x3 -> Y", 150, 70},
      {"SigmoidCrossEntropyWithLogitsGradient x10,x10x3,x10x3 -> dX", 90, 100},
      {"DotProduct x10x3,x10x3 -> Y", 60, 70},
      {"SquaredL2Distance x10x3,x10x3 -> Y", 90, 70},

      {"MomentumSGDUpdate x10,x10,x,x10 -> g,m,p", 40, 61},
      {"Adagrad x10,x10,x10,x -> p,h", 80, 51},
      {"Adam x10,x10,x10,x10,x,count -> p,m,v", 130, 73},
      {"RmsProp x10,x10,x10,x -> g,s,m", 100, 61},
      {"Lars x10,x10,x,x,x -> Y", 40, 24},
      {"SparseMomentumSGDUpdate x3,x10,x,x10,i3 -> g,m,p", 12, 18 + 1 + 3},
      {"SparseAdagrad x10,x10,i3,x3,x -> p,h", 24, 15 + 1 + 3},
      {"SparseAdam x10,x10,x10,i3,x3,x,count -> p,m,v", 39, 21 + 3 + 3},
      {"ScatterWeightedSum x10,x,i3,x3,x -> Y", 9, 9 + 2 + 3},
      {"Iter count -> Y", 1, 4},
      {"AtomicIter mutex,count -> Y", 1, 4},
      {"LearningRate count -> Y base_lr=1.0 policy=fixed", 1, 3},
      {"AtomicFetchAdd mutex,i1x1x1,i1x1x1 -> Y,Z", 1, 4},
      {"AtomicFetchAdd64 mutex,count,count -> Y,Z", 1, 8},
      {"CreateCounter -> Y", 0, 0},
      {"CountUp counter -> Y", 0, 2},
      {"CountDown counter -> Y", 0, 0.25},
      {"CheckCounterDone counter -> Y", 0, 0.25},
      {"RetrieveCount counter -> Y", 0, 2},
      {"ResetCounter counter -> Y", 0, 2},
      {"CreateAtomicBool -> Y", 0, 0},
      {"ConditionalSetAtomicBool atomic_bool,one_flag", 0, 0.25},
      {"CheckAtomicBool atomic_bool -> Y", 0, 0.25},
      {"IndexGet key_index,count -> Y", 0, 4},
      {"Assert count", 0, 2},
      {"Conditional flags,x4,x4 -> Y", 0, 9},
      {"CreateMutex -> Y", 0, 0}};
  std::ranges::copy(RareCounts(), std::back_inserter(counts));
  counts.insert(counts.end(), more.begin(), more.end());
  std::ranges::copy(PaddingCounts(), std::back_inserter(counts));
  std::ranges::copy(RankingCounts(), std::back_inserter(counts));
  std::ranges::copy(EightBitCounts(), std::back_inserter(counts));
  return counts;
}

TEST(Cost, OfEveryOperator) {
  // Workspace ops count nothing.
  std::set<std::string> counted = {"Allgather",     "Allreduce",    "Barrier", "Broadcast",
                                   "FinishAverage", "If",           "Load",    "Print",
                                   "Save",          "StartAverage", "Loop",    "Scan"};
  counted.insert({"While",
                  "Do",
                  "CreateScope",
                  "HasScope",
                  "CreateTape",
                  "TapePush",
                  "TapePop",
                  "Free",
                  "CreateBlobsQueue",
                  "CloseBlobsQueue",
                  "EnqueueBlobs",
                  "DequeueBlobs",
                  "SafeEnqueueBlobs",
                  "SafeDequeueBlobs",
                  "IntIndexCreate",
                  "LongIndexCreate",
                  "StringIndexCreate",
                  "IndexLoad",
                  "IndexStore",
                  "IndexFreeze",
                  "IndexSize"});
  counted.insert({"Fail", "ThrowException"});                        // No run of theirs ends.
  counted.insert({"RecurrentNetwork", "RecurrentNetworkGradient"});  // As their step nets.
  counted.insert("PackedInt8BGRANHWCToNCHWCStylizerPreprocess");
  counted.insert(
      {"Checkpoint", "CreateDB", "DBExists", "ImageInput", "Snapshot", "TensorProtosDBInput"});
  for (const auto& [line, flops, elements] : Counts()) {
    const OperatorProfile op = CostOf(line);
    EXPECT_EQ(op.flops, flops) << line;
    EXPECT_EQ(op.bytes, 4 * elements) << line;
    counted.insert(op.type);
  }
  for (const std::string& type : ListOperators()) {
    EXPECT_TRUE(counted.contains(std::string(ops::WithoutSynonym(type))) ||
                type.starts_with("Test"))
        << type << " needs a row with its FLOPs and bytes in this test";
  }
}

// An epilogue counts as a bias does. Filters are padded to 16, and come with a scale and a shift.
TEST(Cost, OfFusedSteps) {
  const auto step = [](const std::vector<std::string>& lines, size_t index) {
    Predictor predictor(
        Net({"ConstantFill -> w shape=[16,16,1,1]", "ConstantFill -> d shape=[16,1,3,3]",
             "ConstantFill -> f shape=[16,800] value=1.0"}),
        Net(lines));
    predictor.SetThreads(1);
    const OperatorProfile op = predictor
                                   .Benchmark({{"x", Zeros({1, 16, 10, 5})}},
                                              {.warmup = 0, .iterations = 1, .roofline = false})
                                   .operators.at(index);
    return std::pair(op.flops, op.bytes / 4);
  };
  using Pair = std::pair<double, double>;
  EXPECT_EQ(step({"Conv x,w -> y"}, 0), Pair(0, 1600));
  EXPECT_EQ(step({"Conv x,w -> y", "Sum x,y -> y"}, 1), Pair(800 * 33, 3 * 800 + 256 + 32));
  EXPECT_EQ(step({"Conv x,w -> a", "Conv x,w -> b stride=1", "Concat a,b -> y"}, 2),
            Pair(800 * 33, 2 * 800 + 256 + 32));
  EXPECT_EQ(step({"FC x,f -> y"}, 0), Pair(16 * 1601, 800 + 12800 + 32 + 16));
  EXPECT_EQ(step({"Conv x,w -> y", "Conv y,d -> y group=16 pad=1", "Conv y,w -> y"}, 1),
            Pair(800 * (33 + 19 + 33), 1600 + 256 + 144 + 256 + 96));
  EXPECT_EQ(step({"Relu x -> y", "Mul y,x -> y"}, 0), Pair(1600, 2400));
}

TEST(Cost, WinogradSaysWhatItSaves) {
  Workspace workspace;
  workspace.RunNetOnce(
      Net({"ConstantFill -> X shape=[4,64,24,24]", "ConstantFill -> W shape=[64,64,5,5]"}));
  workspace.CreateNet(Net({"Conv X,W -> Y", "ConvGradient X,W,Y -> dW,dX no_bias=1"}));
  const Profile profile =
      workspace.BenchmarkNet("net", {.warmup = 0, .iterations = 1, .roofline = false});
  // 64 products for each tile of 4x4, of which Y has 25 in an image and dX 36.
  constexpr double kPerTile = 2.0 * 4 * 64 * 64 * 64;
  EXPECT_EQ(profile.operators[0].flops - profile.operators[0].saved_flops, 25 * kPerTile);
  EXPECT_EQ(profile.operators[1].flops - profile.operators[1].saved_flops, (25 + 36) * kPerTile);
}

}  // namespace
}  // namespace doppio::test
