// Where a tensor lives and an operator runs.
#pragma once

#include <cstdint>

namespace doppio {

enum class DeviceType : uint8_t { kCpu, kCuda };

struct Device {
  DeviceType type = DeviceType::kCpu;
  int index = 0;

  bool operator==(const Device&) const = default;
};

namespace internal {
// Throws unless this build can compute on `device`.
void RequireAvailable(Device device);
}  // namespace internal

}  // namespace doppio
