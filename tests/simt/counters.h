// What the emulated GPUs have been asked to do, for a test to read from the loaded plugin.
#pragma once

#include <dlfcn.h>

#include <cstdint>
#include <cstdlib>
#include <optional>

namespace doppio::simt {

// Counts calls. The work inside a graph is not counted, neither when captured nor when launched.
struct Counters {
  int64_t graph_launches;
  int64_t kernel_launches;  // With the calls of cuBLAS and cuDNN.
  int64_t copies;           // With memsets.
  int64_t pageable_copies;
  int64_t allocations;  // On a GPU, or pinned.
  int64_t waits;
  int64_t captures;

  Counters operator-(const Counters& earlier) const {
    return {graph_launches - earlier.graph_launches,
            kernel_launches - earlier.kernel_launches,
            copies - earlier.copies,
            pageable_copies - earlier.pageable_copies,
            allocations - earlier.allocations,
            waits - earlier.waits,
            captures - earlier.captures};
  }
};

// Nothing, unless the emulated plugin has been loaded.
inline std::optional<Counters> ReadCounters() {
  const char* path = secure_getenv("DOPPIO_CUDA_PLUGIN");
  void* plugin = path != nullptr ? dlopen(path, RTLD_LAZY | RTLD_NOLOAD) : nullptr;
  void* read = plugin != nullptr ? dlsym(plugin, "DoppioCudaEmulatorCounters") : nullptr;
  if (read == nullptr) return std::nullopt;
  return reinterpret_cast<Counters (*)()>(read)();
}

}  // namespace doppio::simt

extern "C" [[gnu::visibility("default")]] doppio::simt::Counters DoppioCudaEmulatorCounters();
