"""A call of every operator that doppio and Caffe2 both have, at a size that nets use."""

from __future__ import annotations

from ast import literal_eval
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from race.timing import Runner

_IMAGES, _MATRIX, _TABLE, _LOOKUPS = (16, 64, 28, 28), (512, 1000), (100_000, 64), 20_000


def tensor(name: str) -> NDArray[Any]:
    """The blobs of the calls below. A digit at the end makes another of the same kind."""
    random = np.random.RandomState(sum(name.encode()))

    def floats(*shape: int) -> NDArray[Any]:
        return random.standard_normal(shape).astype(np.float32)

    def below(bound: int, *shape: int) -> NDArray[Any]:
        return random.randint(0, bound, shape).astype(np.int32)

    kinds: dict[str, Callable[[], Any]] = {
        "image": lambda: floats(*_IMAGES),
        "nhwc": lambda: floats(16, 28, 28, 64),
        "channel": lambda: np.abs(floats(64)),
        "filters": lambda: floats(64, 64, 3, 3) / 24,
        "x": lambda: floats(*_MATRIX),
        "positive": lambda: np.abs(floats(*_MATRIX)) + 0.1,
        "shares": lambda: np.full(_MATRIX, 1 / 1000, np.float32),
        "half": lambda: floats(*_MATRIX).astype(np.float16),
        "flags": lambda: below(2, *_MATRIX) > 0,
        "row": lambda: floats(1000),
        "square": lambda: floats(1000, 1000) / 32,
        "stack": lambda: floats(96, 128, 64),
        "column": lambda: floats(512, 1),
        "mask": lambda: below(2, 512) > 0,
        "label": lambda: below(1000, 512),
        "hot": lambda: below(1000, 512).astype(np.int64),
        "table": lambda: np.abs(floats(*_TABLE)),
        "indices": lambda: below(_TABLE[0], _LOOKUPS),
        "lengths": lambda: np.full(_LOOKUPS // 20, 20, np.int32),
        "rows": lambda: floats(_LOOKUPS, 64),
        "weights": lambda: floats(_LOOKUPS),
        "one": lambda: np.ones(1, np.float32),
        "rate": lambda: np.full(1, -1e-4, np.float32),
        "count": lambda: np.full(1, 1000, np.int64),
        "size": lambda: np.array(1000, np.int64),
        "shape": lambda: np.array(_MATRIX, np.int64),
    }
    return np.asarray(kinds[name.rstrip("0123456789")]())


def _each(types: str, rest: str) -> list[str]:
    return [f"{op_type} {rest}" for op_type in types.split()]


# The type, the inputs, the outputs and the arguments. After a * the gradient is timed too.
CALLS = [
    *_each("Abs Cos Elu Erf Exp Gelu HardSigmoid LeakyRelu Negative Relu Sigmoid", "x y *"),
    *_each("Sin Softplus Sqr Swish Tanh Softmax Normalize Copy Flatten FlattenToVec", "x y *"),
    *_each("Log Reciprocal Rsqrt Sqrt", "positive y *"),
    *_each("Transpose SumElements AveragedLoss FloatToHalf", "x y *"),
    *_each("Sign ArgMax ArgMin Shape Size IsEmpty Alias", "x y"),
    *_each("Add Sub Mul Div", "x,row y *"),
    *_each("Sum Max Min Mean DotProduct SquaredL2Distance", "x,x2 y *"),
    *_each("EQ NE LT LE GT GE", "x,x2 y"),
    *_each("And Or Xor", "flags,flags2 y"),
    *_each("ReduceSum ReduceMean ReduceMax ReduceMin ReduceL1 ReduceL2", "x y axes=[1] *"),
    *_each("ReduceFrontSum ReduceFrontMean ReduceBackSum ReduceBackMean", "x y *"),
    *_each("MaxPool AveragePool", "image y kernel=3 stride=2 pad=1 *"),
    *_each("ConstantFill UniformFill GaussianFill XavierFill MSRAFill", "x y"),
    *_each("SparseLengthsSum SparseLengthsMean", "table,indices,lengths y *"),
    *_each("FC FCTransposed", "x,square,row y *"),
    "Clip x y min=0.0 max=1.0 *",
    "Scale x y scale=2.0 *",
    "Pow positive y exponent=1.5 *",
    "Pow positive,x y *",
    "WeightedSum x,one,x2,rate y *",
    "Not flags y",
    "Where flags,x,x2 y",
    "Cast x y to=2",
    "Cast x y to=13 from_type=1 *",
    "HalfToFloat half y",
    "Dropout x y,kept is_test=0 *",
    "PRelu image,channel y *",
    "AffineChannel image,channel,channel2 y is_learnable=1 *",
    "StopGradient x x",
    "Reshape x y,old shape=[-1,500] *",
    "ResizeLike x,x2 y",
    "ExpandDims x y dims=[1] *",
    "Squeeze column y dims=[1] *",
    "Concat image,image2 y,sizes *",
    "Split image y,y2",
    "Slice x y starts=[0,100] ends=[-1,900] *",
    "Expand row,shape y *",
    "Tile x y tiles=2 axis=1 *",
    "NCHW2NHWC image y *",
    "NHWC2NCHW nhwc y *",
    "ChannelShuffle image y group=4 *",
    "ChannelShuffle nhwc y group=4 order='NHWC' *",
    "PadImage image y pad=2 *",
    "PadImage image y pad=2 mode='reflect' *",
    "ResizeNearest image y height_scale=2.0 width_scale=2.0 *",
    "MatMul x,square y *",
    "BatchMatMul stack,stack2 y trans_b=1 *",
    "Conv image,filters,channel y kernel=3 pad=1 *",
    "ConvTranspose image,filters,channel y kernel=3 stride=2 *",
    "SpatialBN image,channel,channel2,channel3,channel4 y is_test=1",
    "SpatialBN image,channel,channel2,channel3,channel4 y,channel3,channel4,m,v is_test=0 *",
    "InstanceNorm image,channel,channel2 y,m,v *",
    "GroupNorm image,channel,channel2 y,m,v group=8 *",
    "GroupNorm nhwc,channel,channel2 y,m,v group=8 order='NHWC' *",
    "LayerNorm x,row,row2 y,m,v elementwise_affine=1 *",
    "LRN image y,scale size=5 alpha=0.0001 beta=0.75 *",
    "Gather table,indices y",
    "BatchGather x,label y *",
    "SparseToDense indices,rows,table y",
    "LengthsSum rows,lengths y *",
    "SparseLengthsWeightedSum table,weights,indices,lengths y *",
    "SparseLengthsWeightedSum table,weights,indices,lengths y grad_on_weights=1 *",
    "OneHot hot,size y",
    "TopK x y,i k=5 *",
    "BooleanMask x,mask y",
    "Accuracy x,label y",
    "LabelCrossEntropy positive,label y *",
    "SoftmaxWithLoss x,label p,y *",
    "SoftmaxWithLoss x,shares p,y label_prob=1 *",
    "SigmoidCrossEntropyWithLogits x,positive y *",
    "MomentumSGDUpdate x,x2,rate,x3 y,x2,x3 momentum=0.9",
    "Adagrad x,positive,x2,rate x,positive",
    "Adam x,x2,positive,x3,rate,count x,x2,positive",
    "RmsProp x,positive,x2,rate y,positive,x2",
    "SparseAdagrad table,table2,indices,rows,rate table,table2",
    "SparseAdam table,table2,table3,indices,rows,rate,count table,table2,table3",
    "SparseMomentumSGDUpdate rows,table,rate,table2,indices y,table,table2",
    "ScatterWeightedSum table,one,indices,rows,rate table",
    "Iter count count",
    "LearningRate count y base_lr=0.1 policy='inv' gamma=0.1 power=0.75",
]


def runner_for(call: str, nets: Any) -> Runner:
    """`nets` is a contender's Nets."""
    op_type, reads, writes, *words = call.rstrip(" *").split()
    args = {key: literal_eval(value) for key, value in (word.split("=") for word in words)}
    inputs = {name: tensor(name) for name in reads.split(",")}
    forward = nets.core.Net("forward")
    getattr(forward, op_type)(list(inputs), writes.split(","), **args)
    if not call.endswith("*"):
        return Runner(nets.runner(inputs, [forward], []).forward, results=list)

    runner = nets.runner(inputs, [forward], ["y"])
    (y,) = runner.compute()
    both = forward.Clone("both")
    both.AddGradientOperators({"y": "seed"})
    backward = nets.core.Net("backward")
    backward.Proto().op.extend(both.Proto().op[1:])
    inputs["seed"] = np.ones_like(y)
    runner = nets.runner(inputs, [forward, backward], [])
    return Runner(runner.forward, runner.backward, list)
