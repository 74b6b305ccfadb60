#pragma once

#include <string>
#include <string_view>

namespace doppio::ops {

// Nets that share a blob never run at once, so a mutex has nothing to lock.
struct Mutex {
  static constexpr std::string_view kName = "std::unique_ptr<std::mutex>";  // As in Caffe2's files.

  static std::string Save() { return {}; }
  static void Load(std::string_view) {}
};

}  // namespace doppio::ops
