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

// Stale padding could pass for a pointer, and only g++ can clear it. Older versions lose their
// place after a long array of structs. A tail of known padding shows that, and the argument goes
// unchecked.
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
  if (copy[sizeof(copy) - 1] == 0) RequireNoStrayPointer(device, copy, sizeof(T));
#endif
}

template <class... Parameter>
cudaError_t LaunchWith(const cudaLaunchConfig_t& config, void (*kernel)(Parameter...),
                       std::type_identity_t<Parameter>... arguments) {
  static_assert((sizeof(Parameter) + ... + 0) <= 4096, "the limit of a kernel's arguments");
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
