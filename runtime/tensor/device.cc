#include "doppio/runtime/tensor/device.h"

#include "doppio/runtime/tensor/memory.h"

namespace doppio {

std::string ToString(Device device) {
  return device.is_cuda() ? fmt::format("cuda:{}", device.index) : "cpu";
}

int CudaDeviceCount() {
  try {
    return internal::CudaMemory().DeviceCount();
  } catch (const Error&) {
    return 0;
  }
}

void internal::RequireAvailable(Device device) {
  if (!device.is_cuda()) return;
  try {
    const int count = CudaMemory().DeviceCount();
    Require(device.index >= 0 && device.index < count, "there {} only {} GPU{}",
            count == 1 ? "is" : "are", count, count == 1 ? "" : "s");
  } catch (const Error& error) {
    Fail(
        "CUDA device {} was asked for, but {}; clear the device_option (benchmark_net "
        "--device=cpu) to run on the CPU",
        device.index, error.what());
  }
}

}  // namespace doppio
