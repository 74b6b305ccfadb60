// Internal: shared libraries that are loaded when they are first needed. None is ever unloaded,
// since tensors and kernels may outlive anything.
#pragma once

#include <string>

#include "doppio/base/error.h"

namespace doppio::internal {

// The path in the environment's `variable`; or else `file` beside the program or library that holds
// this code, or in lib or ../lib from there; or else the bare name, for the dynamic loader.
std::string FindPlugin(const char* file, const char* variable);

// Loads the library, and returns its symbol or null. `what` is such as "CUDA plugin".
void* PluginSymbol(const std::string& path, const char* symbol, const char* what);

// Returns what the library's function `entry` gives for doppio's version. Throws if that is null.
template <class Result>
Result* EnterPlugin(const std::string& path, const char* entry, const char* what) {
  const auto function = reinterpret_cast<Result* (*)(const char*)>(PluginSymbol(path, entry, what));
  Result* result = function != nullptr ? function(DOPPIO_VERSION) : nullptr;
  Require(result != nullptr, "{} is no {} for doppio {}", path, what, DOPPIO_VERSION);
  return result;
}

}  // namespace doppio::internal
