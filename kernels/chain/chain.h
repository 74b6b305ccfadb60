// A *chain* is one kernel made of several, its *links*, which run in turn. Each link finds its
// inputs and outputs in *slots*: the chain's own buffers, or temporaries in scratch memory.
#pragma once

#include <limits>
#include <string>
#include <vector>

#include "doppio/runtime/kernel/kernel.h"

namespace doppio::ops {

struct Slot {
  enum class Area : uint8_t { kInput, kOutput, kScratch, kPacked };
  Area area;
  size_t position;  // The index of a blob, or an offset in bytes.
};

inline Slot In(size_t index) { return {Slot::Area::kInput, index}; }
inline Slot Out(size_t index) { return {Slot::Area::kOutput, index}; }

class Chain {
 public:
  static constexpr size_t kMaxSlots = 8;

  // A null pointer, as an input or as an output.
  static Slot None() { return Out(std::numeric_limits<size_t>::max()); }

  // Scratch memory that lasts from link to link.
  Slot Temporary(size_t bytes);

  // What `pack` makes of an input, kept until that input changes. A chain has at most one.
  Slot Packed(int input, size_t bytes, Kernel pack, std::string layout = "");

  // `kernel` sees these as its inputs and outputs, at most kMaxSlots of each. If it packs one of
  // the chain's inputs, that becomes the chain's one packing. At most one link may report faults.
  void Add(Kernel kernel, std::vector<Slot> inputs, std::vector<Slot> outputs);

  Kernel Finish(std::string name) const;

 private:
  struct Link {
    Kernel kernel;
    std::vector<Slot> inputs;
    std::vector<Slot> outputs;

    void Run(const Buffers& io, size_t scratch_offset) const;
  };

  std::vector<Link> links_;
  std::optional<Link> pack_;
  Kernel::Packing packing_ = {};  // Finish makes its `run` from pack_.
  size_t temporary_bytes_ = 0;
};

inline Slot TemporaryFloats(Chain& chain, const Shape& shape) {
  return chain.Temporary(shape.elements() * sizeof(float));
}

// `kernel`, with its buffers taken from other positions.
Kernel Rewired(const Kernel& kernel, std::vector<Slot> inputs, std::vector<Slot> outputs);

}  // namespace doppio::ops
