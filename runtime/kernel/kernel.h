// The code that runs an operator for one set of input shapes.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "doppio/runtime/tensor/dtype.h"
#include "doppio/runtime/tensor/shape.h"

namespace doppio {

namespace internal {

class Stream;
struct CudaDevice;

using FaultValues = std::array<int64_t, 2>;

// What only a CUDA kernel has to say.
struct GpuTraits {
  // The buffers that it wants in the host's memory.
  std::vector<int> host_inputs;
  std::vector<int> host_outputs;
  // Set if it checks values. Throws the Error for the fault that it reported.
  std::function<void(int64_t position, const FaultValues&)> explain;
};

}  // namespace internal

// What a CPU kernel is prepared for.
struct CpuDevice {
  int threads = 1;
  // False for an eager call, whose inputs are new each time. Packing must then pay within one run.
  bool reuses_packing = true;

  bool operator==(const CpuDevice&) const = default;
};

// The outputs that Infer left to the kernel to size. It must resize each of them.
class LateOutputs {
 public:
  // The memory that an output has so far. A kernel may fill it in the hope that the result fits.
  virtual std::span<std::byte> Room(int index) = 0;

  // Returns the output's elements. They stay where and as they are if they fit into its Room.
  virtual void* Resize(int index, const Shape& shape) = 0;

 protected:
  ~LateOutputs() = default;
};

// What a kernel whose work depends on the values reports to a profile. It adds to each member.
struct SparsityStats {
  // Rows of probabilities, and how many of their entries are not 0.
  int64_t rows = 0;
  int64_t support = 0;
  // The useful arithmetic on the support, which the operator's Flops cannot know.
  double flops = 0;
};

// The memory of one call. The outputs already have their shapes, but for the late-sized ones.
struct Buffers {
  std::span<const void* const> inputs;
  std::span<void* const> outputs;
  // Kernel::scratch_bytes of unspecified content, aligned to 64.
  std::byte* scratch = nullptr;
  // What Kernel::packing wrote.
  std::byte* packed = nullptr;
  // Differs from run to run and from operator to operator, and follows from the seed.
  uint64_t random_key = 0;
  LateOutputs* late = nullptr;
  internal::Stream* stream = nullptr;
  // Null unless a profile asks for them, in a run that it does not time.
  SparsityStats* stats = nullptr;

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
// not called when all outputs are empty. It throws Error for values that are not allowed.
struct Kernel {
  using Function = std::function<void(const Buffers&)>;

  // Rearranges one input, such as a filter, into Buffers::packed. The net owns that memory, and
  // packs again whenever the input has been written.
  struct Packing {
    int input;
    size_t bytes;
    Function run;
    // Optional. An operator's kernels that pack the same input into the same bytes, whatever shapes
    // they are for, give the same name. A new shape then does not pack again.
    std::string layout;
    // For a weight in several parts: how many inputs it reads, from `input` on.
    int input_count = 1;
  };

  // The profile shows it.
  std::string name;
  Function run;
  size_t scratch_bytes = 0;
  std::optional<Packing> packing;
  internal::GpuTraits gpu = {};
  // Of the operator's Flops, those that its algorithm has no need to do.
  double saved_flops = 0;
  // kBFloat16 or kInt8 if it multiplies such operands, whatever the types of its blobs.
  DType operand_type = DType::kUndefined;
};

namespace ops {
using internal::CudaDevice;
}

}  // namespace doppio
