#pragma once

#include <string_view>

namespace doppio::ops {

// Nets that share a blob never run at once, so a mutex has nothing to do. Its blob is a scalar
// string with this text, which is also its type in Caffe2's checkpoints.
constexpr std::string_view kMutex = "std::unique_ptr<std::mutex>";

}  // namespace doppio::ops
