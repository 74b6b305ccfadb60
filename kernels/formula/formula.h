// Code that is written once and compiled for every device. There are two kinds:
//
//   A *formula* is float32 arithmetic on vectors. It is a struct of its constants that derives from
//   Reads, and an overload of Evaluate in the family's formulas-inl.h, which takes a vector for
//   each operand. A formula is *mapped* over tensors, or is the *term* of a sum.
//
//   A *loop body* is scalar code. It is a struct that is called with the Arrays and a position, and
//   does the work of one element or one row.
//
// Each family lists its own in a struct like NoFormulas. This header is light enough for nvcc.
#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <typeinfo>
#include <utility>

#include "doppio/kernels/layout/indices.h"

namespace doppio::ops {

#ifdef __CUDACC__
#define DOPPIO_ANY_DEVICE __host__ __device__
#else
#define DOPPIO_ANY_DEVICE
#endif

// The buffers of one call, by value. Those that are missing are null.
struct Arrays {
  static constexpr int kMaxBuffers = 8;

  static Arrays Of(const auto& io) {
    Arrays arrays;
    for (int i = 0; i < kMaxBuffers; ++i) {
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

  const void* inputs[kMaxBuffers];
  void* outputs[kMaxBuffers];
};

// A loop body that checks values returns this. It skips the access that a bad value would make.
struct IndexCheck {
  bool bad = false;
  int64_t value = 0;
};

template <class Body>
constexpr bool kChecksIndices = !std::is_void_v<std::invoke_result_t<Body, Arrays, int64_t>>;

namespace formula {

// How an operand of a formula covers the result.
enum Operand : uint8_t {
  kFull,    // It has the result's shape.
  kA,       // It is broadcast from the smaller shape `a`.
  kB,       // It is broadcast from `b`. In a sum, that is the shape of the sums.
  kScalar,  // It has one element.
  kFlags,   // It has the result's shape and the type bool, and arrives as 0 or 1.
  kRandom,  // It is uniform in [0, 1). It has no buffer, so it comes last.
};

// A term has one result, and reads only kFull and kB.
template <Operand... kKinds>
struct Reads {
  using Indices = std::make_index_sequence<sizeof...(kKinds)>;
  static constexpr std::array<Operand, sizeof...(kKinds)> kOperands = {kKinds...};
  static constexpr bool kReadsA = ((kKinds == kA) || ...);
  static constexpr bool kReadsB = ((kKinds == kB) || ...);
};

// A term that is usually 0 everywhere. After its operands comes one more float, the gate. If that
// is 0, the sums are 0 and the operands are not read.
template <class F>
concept Gated = F::kGated;

// (a, b) -> a * b. Several families sum it.
struct Product : Reads<kFull, kFull> {};

}  // namespace formula

template <class... T>
struct List {
  template <class... More>
  using Plus = List<T..., More...>;
};

// A formula or a loop body of any type.
struct AnyFormula {
  template <class F>
  AnyFormula(const F& f) : type(&typeid(F)), value(std::make_shared<const F>(f)) {}

  const std::type_info* type;
  std::shared_ptr<const void> value;
};

struct CpuFormulas;
struct CudaFormulas;

// A family derives from this and lists what it uses. With any Maps or Sums it also declares
// `static const CpuFormulas& Cpu()`, and with anything at all the same for Cuda. Its
// formulas_cpu.cc and formulas.cu define them.
struct NoFormulas {
  using Maps = List<>;
  using Sums = List<>;
  using Loops = List<>;
};

}  // namespace doppio::ops
