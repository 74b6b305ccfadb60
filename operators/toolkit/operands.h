// What formulas and loop bodies are made of. Light enough for nvcc.
#pragma once

#include <array>
#include <cstdint>
#include <variant>

namespace doppio::ops {

#ifdef __CUDACC__
#define DOPPIO_ANY_DEVICE __host__ __device__
#else
#define DOPPIO_ANY_DEVICE
#endif

// The buffers of one call, by value. Those that are missing are null.
struct Arrays {
  static constexpr int kMost = 8;

  static Arrays Of(const auto& io) {
    Arrays arrays;
    for (int i = 0; i < kMost; ++i) {
      arrays.inputs[i] = io.template in<void>(i);
      arrays.outputs[i] = io.template out<void>(i);
    }
    return arrays;
  }

  template <class T = float>
  DOPPIO_ANY_DEVICE const T* in(int index) const {
    return static_cast<const T*>(inputs[index]);
  }
  template <class T = float>
  DOPPIO_ANY_DEVICE T* out(int index) const {
    return static_cast<T*>(outputs[index]);
  }

  const void* inputs[kMost];
  void* outputs[kMost];
};

// Indices or labels, which come as int32 or int64.
struct IndexType {
  DOPPIO_ANY_DEVICE int64_t At(const void* indices, int64_t position) const {
    return wide ? static_cast<const int64_t*>(indices)[position]
                : static_cast<const int32_t*>(indices)[position];
  }

  bool wide;
};

// The one check of a value that indexes memory.
constexpr bool InRange(int64_t index, int64_t size) { return index >= 0 && index < size; }

// What a loop body that checks values returns. It skips the access that a bad one would make.
struct Verdict {
  bool bad = false;
  int64_t value = 0;
};

namespace formula {

// How an operand of a formula covers the result.
enum Operand : uint8_t {
  kFull,
  kA,  // Broadcast from one smaller shape,
  kB,  // or from another. In a sum, that is the result's.
  kScalar,
  kFlags,   // Full, of bool. It comes as 0 or 1.
  kRandom,  // Uniform in [0, 1). It has no buffer, so it comes last.
};

// The base of a formula. That is a struct of its constants, with an overload of Evaluate in the
// *-inl.h beside it, which takes a vector for each operand and gives one or several.
template <Operand... kKinds>
struct Reads {
  static constexpr std::array<Operand, sizeof...(kKinds)> kOperands = {kKinds...};
  static constexpr bool kReadsA = ((kKinds == kA) || ...);
  static constexpr bool kReadsB = ((kKinds == kB) || ...);
};

}  // namespace formula

template <class... T>
struct List {
  using Variant = std::variant<T...>;

  template <class... More>
  constexpr List<T..., More...> operator+(List<More...>) const {
    return {};
  }
};

}  // namespace doppio::ops
