// Where a tensor lives and an operator runs.
#pragma once

#include <compare>
#include <cstdint>
#include <string>

#include "doppio/base/error.h"

namespace doppio {

enum class DeviceType : uint8_t { kCpu, kCuda };

struct Device {
  DeviceType type = DeviceType::kCpu;
  int index = 0;

  bool is_cuda() const { return type == DeviceType::kCuda; }
  auto operator<=>(const Device&) const = default;
};

// "cpu" or "cuda:1"
std::string ToString(Device device);

// The GPUs that can be used: 0 without one, a driver or the plugin. Loads the plugin.
int CudaDeviceCount();

namespace internal {
// Throws unless `device` can be used, and says why.
void RequireAvailable(Device device);
}  // namespace internal

}  // namespace doppio

template <>
struct fmt::formatter<doppio::Device> : doppio::internal::ToStringFormatter {};
