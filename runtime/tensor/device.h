// Where a tensor lives and an operator runs.
#pragma once

#include <compare>
#include <cstdint>
#include <string>
#include <vector>

#include "doppio/base/error.h"

namespace doppio {

enum class DeviceType : uint8_t { kCpu, kCuda };

struct Device {
  DeviceType type = DeviceType::kCpu;
  int index = 0;

  bool is_cuda() const { return type == DeviceType::kCuda; }
  auto operator<=>(const Device&) const = default;
};

// The best rates that a device has been seen to reach.
struct Limits {
  struct Level {
    // "L1", "L2", "L3" or "DRAM"
    std::string name;
    // Over all threads. 0 for the last, which holds everything.
    double capacity_bytes = 0;
    double bytes_per_second = 0;
  };

  Device device;
  // In float32.
  double flops_per_second = 0;
  // The fastest first.
  std::vector<Level> levels;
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
