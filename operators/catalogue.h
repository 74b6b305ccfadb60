// The operators with kernels of their own for each device. The library makes its table from this,
// and the CUDA plugin its own. See families.h for the others.
#pragma once

#include "doppio/operators/bitmask/bitmask.h"
#include "doppio/operators/bitmask/bitmask_fc.h"
#include "doppio/operators/conv/conv.h"
#include "doppio/operators/elementwise/binary.h"
#include "doppio/operators/elementwise/binary_gradient.h"
#include "doppio/operators/elementwise/pointwise.h"
#include "doppio/operators/entmax/entmax.h"
#include "doppio/operators/entmax/loss.h"
#include "doppio/operators/fill/fill.h"
#include "doppio/operators/fill/random.h"
#include "doppio/operators/linear/fc.h"
#include "doppio/operators/linear/matmul.h"
#include "doppio/operators/movement/concat.h"
#include "doppio/operators/movement/transfer.h"
#include "doppio/operators/norm/lrn.h"
#include "doppio/operators/norm/softmax.h"
#include "doppio/operators/pool/pool.h"
#include "doppio/operators/reduce/reduce.h"

namespace doppio::ops {

// clang-format off
template <template <class...> class Table>
using Catalogue = Table<
    BitmaskCompress, BitmaskDecompress, BitmaskFC, BitmaskFCGradient,
    Conv, ConvGradient,
    Add, AddGradient, Sub, SubGradient, Mul, MulGradient, Div, DivGradient,
    Sum,
    Sparsemax, SparsemaxGradient, Entmax15, Entmax15Gradient, EntmaxBisect, EntmaxBisectGradient,
    NormmaxBisect, NormmaxBisectGradient, BudgetBisect, BudgetBisectGradient,
    SparsemaxLoss, SparsemaxLossGradient, Entmax15Loss, Entmax15LossGradient,
    EntmaxBisectLoss, EntmaxBisectLossGradient,
    ConstantFill, GivenTensorFill, GivenTensorBoolFill, GivenTensorDoubleFill,
    GivenTensorInt16Fill, GivenTensorIntFill, GivenTensorInt64Fill, GivenTensorStringFill,
    UniformFill, GaussianFill, XavierFill, MSRAFill,
    FC, FCGradient, FCTransposed, FCTransposedGradient,
    MatMul, MatMulGradient, BatchMatMul, BatchMatMulGradient,
    Concat, Split, CopyCPUToGPU, CopyGPUToCPU,
    LRN, Softmax, SoftmaxGradient,
    MaxPool, MaxPoolGradient, AveragePool, AveragePoolGradient,
    ReduceSum, ReduceSumGradient, ReduceMean, ReduceMeanGradient,
    ReduceMax, ReduceMaxGradient, ReduceMin, ReduceMinGradient,
    SumElements, SumElementsGradient, AveragedLoss, AveragedLossGradient>;
// clang-format on

}  // namespace doppio::ops
