// Stands in for cuda_runtime.h's cudaLaunchKernelEx.
#pragma once

#include <cuda_runtime_api.h>

#include <cstring>
#include <functional>

#include "doppio/tests/simt/memory.h"

namespace doppio::simt {

// `check(device)` runs just before the kernel.
cudaError_t Launch(const cudaLaunchConfig_t& config, std::function<void(int)> check,
                   std::function<void()> kernel);

// Searches an argument for invalid pointers. Stale padding bytes could look like one, and only g++
// can clear them. Older versions clear the wrong bytes after a long array of structs; a tail of
// known padding detects that, and the argument is then not checked.
template <class T>
void CheckArgument([[maybe_unused]] int device, [[maybe_unused]] const T& argument) {
#if __has_builtin(__builtin_clear_padding)
  struct Probe {
    T value;
    struct alignas(8) {
      char first;
    } tail;
  };
  alignas(Probe) unsigned char copy[sizeof(Probe)];
  std::memset(copy, 1, sizeof(copy));
  std::memcpy(copy, &argument, sizeof(T));
  __builtin_clear_padding(reinterpret_cast<Probe*>(copy));
  if (copy[sizeof(copy) - 1] == 0) RequireDevicePointers(device, copy, sizeof(T));
#endif
}

template <class... Parameter>
cudaError_t LaunchWith(const cudaLaunchConfig_t& config, void (*kernel)(Parameter...),
                       std::type_identity_t<Parameter>... arguments) {
  static_assert((sizeof(Parameter) + ... + 0) <= 4096, "a kernel's arguments must fit in 4 KiB");
  return Launch(
      config, [=]([[maybe_unused]] int device) { (CheckArgument(device, arguments), ...); },
      [=] { kernel(arguments...); });
}

}  // namespace doppio::simt

template <class... Parameter, class... Argument>
cudaError_t cudaLaunchKernelEx(const cudaLaunchConfig_t* config, void (*kernel)(Parameter...),
                               const Argument&... arguments) {
  return doppio::simt::LaunchWith(*config, kernel, arguments...);
}
