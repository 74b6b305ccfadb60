// What a family's formulas and loop bodies are compiled into, on each device.
#pragma once

#include <typeindex>
#include <unordered_map>

#include "doppio/kernels/formula/formula.h"

namespace doppio {
struct Kernel;
namespace internal {
struct Queue;
}
}  // namespace doppio

namespace doppio::ops {

struct OperandShapes;
struct Summation;
namespace cuda {
class Indexer;
struct FoldGrid;
}  // namespace cuda

// Finds a function by the type of the formula, which it gets as its first argument.
template <class Result, class... Args>
using ByFormula = std::unordered_map<std::type_index, Result (*)(const void*, Args...)>;

// These prepare a kernel.
struct CpuFormulas {
  ByFormula<Kernel, const OperandShapes&> maps;
  ByFormula<Kernel, const Summation&> sums;
};

// These launch one. The last arguments are the random key, and the scale and scratch of a sum.
struct CudaFormulas {
  using Queue = internal::Queue;
  ByFormula<void, const Queue&, const Arrays&, int64_t, const cuda::Indexer&, uint64_t> maps;
  ByFormula<void, const Queue&, const Arrays&, const cuda::FoldGrid&, double, std::byte*> sums;
  ByFormula<void, const Queue&, const Arrays&, int64_t> loops;
};

}  // namespace doppio::ops
