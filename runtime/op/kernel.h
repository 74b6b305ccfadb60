// The code that runs an operator for one set of input shapes.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <string>

namespace doppio {

// What a CPU kernel is prepared for.
struct CpuDevice {
  int threads = 1;

  bool operator==(const CpuDevice&) const = default;
};

// The memory of one call. The outputs already have their shapes.
struct Buffers {
  std::span<const void* const> inputs;
  std::span<void* const> outputs;
  // Kernel::scratch_bytes of unspecified content, aligned to 64.
  std::byte* scratch = nullptr;
  // What Kernel::packing wrote.
  std::byte* packed = nullptr;
  // Differs from run to run and from operator to operator, and follows from the seed.
  uint64_t random_key = 0;

  // Null for an optional blob that the net leaves out, and possibly for an empty one.
  template <class T>
  const T* in(size_t index) const {
    return index < inputs.size() ? static_cast<const T*>(inputs[index]) : nullptr;
  }
  template <class T>
  T* out(size_t index) const {
    return index < outputs.size() ? static_cast<T*>(outputs[index]) : nullptr;
  }
};

// Immutable and re-entrant: it captures sizes, never data pointers, and allocates nothing. It is
// not called when all outputs are empty.
struct Kernel {
  using Function = std::function<void(const Buffers&)>;

  // Rearranges one input, such as a filter, into Buffers::packed. The net owns that memory, and
  // packs again whenever the input has been written.
  struct Packing {
    int input;
    size_t bytes;
    Function run;
  };

  // The profile shows it.
  std::string name;
  Function run;
  size_t scratch_bytes = 0;
  std::optional<Packing> packing;
};

}  // namespace doppio
