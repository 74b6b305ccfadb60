#include "doppio/runtime/tensor/device.h"

#include "doppio/base/error.h"

namespace doppio::internal {

void RequireAvailable(Device device) {
  Require(device.type == DeviceType::kCpu,
          "CUDA device {} was asked for, but doppio has no CUDA back end yet; clear the "
          "device_option (benchmark_net --device=cpu) to run on the CPU",
          device.index);
}

}  // namespace doppio::internal
