#include "doppio/runtime/net/placement.h"

namespace doppio::internal {

Device DeviceOf(const OperatorDef& op, const NetDef& net) {
  const DeviceOption& option =
      op.device_option().has_device_type() ? op.device_option() : net.device_option();
  switch (option.device_type()) {
    case PROTO_CPU:
    case PROTO_MKLDNN:  // These two were Caffe2's ways to oneDNN on the CPU.
    case PROTO_IDEEP:
      return {};
    case PROTO_CUDA:
      return {DeviceType::kCuda, option.device_id()};
    default:
      Fail(
          "device_type {} is not supported; clear the device_option (benchmark_net --device=cpu) "
          "to run on the CPU",
          option.device_type());
  }
}

Device FirstGpuOf(const NetDef& net) {
  for (const OperatorDef& op : net.op()) {
    if (const Device device = DeviceOf(op, net); device.is_cuda()) return device;
  }
  return {};
}

void SetDevice(Device device, DeviceOption& option) {
  option.set_device_type(device.is_cuda() ? PROTO_CUDA : PROTO_CPU);
  option.set_device_id(device.index);
}

void PlaceOn(Device device, NetDef& net) {
  for (OperatorDef& op : *net.mutable_op()) {
    SetDevice(device, *op.mutable_device_option());
    for (Argument& arg : *op.mutable_arg()) {
      if (arg.has_n()) PlaceOn(device, *arg.mutable_n());
    }
  }
}

}  // namespace doppio::internal
