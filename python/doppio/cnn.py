"""The older ModelHelper of caffe2.python.cnn, which has brew's layers as its methods."""

from __future__ import annotations

from doppio import brew
from doppio.model_helper import ModelHelper
from doppio.modeling.initializers import Fill
from doppio.proto import caffe2_pb2

__all__ = ["CNNModelHelper"]


class CNNModelHelper(ModelHelper):
    """`model.Conv(...)` is `brew.conv(model, ...)`. The options for cuDNN have no effect."""

    XavierInit: Fill = ("XavierFill", {})
    MSRAInit: Fill = ("MSRAFill", {})
    ZeroInit: Fill = ("ConstantFill", {})

    def __init__(
        self,
        order: str = "NCHW",
        name: str | None = None,
        use_cudnn: bool = True,
        cudnn_exhaustive_search: bool = False,
        ws_nbytes_limit: int | None = None,
        init_params: bool = True,
        skip_sparse_optim: bool = False,
        param_model: ModelHelper | None = None,
    ) -> None:
        if order not in ("NCHW", "NHWC"):
            raise ValueError(f"the order must be 'NCHW' or 'NHWC', not {order!r}")
        super().__init__(
            name or "CNN",
            init_params,
            skip_sparse_optim=skip_sparse_optim,
            param_model=param_model,
            arg_scope={"order": order},
        )
        self.order = order
        self.use_cudnn = use_cudnn
        self.cudnn_exhaustive_search = cudnn_exhaustive_search
        self.ws_nbytes_limit = ws_nbytes_limit

    # A function of a model is a method as it is.
    Accuracy = brew.accuracy
    AddWeightDecay = brew.add_weight_decay
    AveragePool = brew.average_pool
    Concat = DepthConcat = brew.concat
    Conv = brew.conv
    ConvNd = brew.conv_nd
    ConvTranspose = brew.conv_transpose
    Dropout = brew.dropout
    FC = PackedFC = brew.fc
    GroupConv = brew.group_conv
    ImageInput = brew.image_input
    InstanceNorm = brew.instance_norm
    Iter = brew.iter
    LRN = brew.lrn
    MaxPool = brew.max_pool
    PRelu = brew.prelu
    Relu = brew.relu
    Softmax = brew.softmax
    SpatialBN = brew.spatial_bn
    SpatialGN = brew.spatial_gn
    Sum = brew.sum
    Transpose = brew.transpose

    def ConstantInit(self, value: float) -> Fill:
        return "ConstantFill", {"value": value}

    @property
    def CPU(self) -> caffe2_pb2.DeviceOption:
        return caffe2_pb2.DeviceOption(device_type=caffe2_pb2.CPU)

    @property
    def GPU(self) -> caffe2_pb2.DeviceOption:
        return caffe2_pb2.DeviceOption(device_type=caffe2_pb2.CUDA, device_id=0)
