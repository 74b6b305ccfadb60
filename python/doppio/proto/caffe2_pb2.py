"""The messages under Caffe2's module name, with its short names for the devices."""

from doppio.proto import doppio_pb2 as _schema
from doppio.proto.doppio_pb2 import *  # noqa: F403

CPU = _schema.PROTO_CPU
CUDA = _schema.PROTO_CUDA
MKLDNN = _schema.PROTO_MKLDNN
OPENGL = _schema.PROTO_OPENGL
OPENCL = _schema.PROTO_OPENCL
IDEEP = _schema.PROTO_IDEEP
HIP = _schema.PROTO_HIP
COMPILE_TIME_MAX_DEVICE_TYPES = _schema.PROTO_COMPILE_TIME_MAX_DEVICE_TYPES
