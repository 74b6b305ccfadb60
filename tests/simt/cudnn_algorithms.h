// The algorithms of cuDNN's legacy interface: what each takes, and how it spoils its results.
#pragma once

#include <span>

#include "doppio/tests/simt/cudnn_problem.h"

namespace doppio::simt {

struct CudnnAlgorithm {
  enum class Method : uint8_t {
    kImplicitGemm,  // The only one that needs no workspace.
    kIndexedGemm,
    kExplicitGemm,
    kAtomic,
    kFft,
    kTiledFft,
    kWinograd,
    kUnfusedWinograd,
    kNotImplemented,
  };

  // Those of a pass. The heuristics rank them in this order, which has the unusable ones first.
  static std::span<const CudnnAlgorithm> AllFor(Operand result);

  // Where cuDNN's versions differ, this takes the narrower limit. It also refuses to be paired with
  // tensor cores that it cannot use, where cuDNN would silently run other code than it ranked.
  bool Supports(const CudnnProblem& conv, cudnnMathType_t math) const;

  size_t WorkspaceBytes(const CudnnProblem& conv) const;

  // Turns exact sums into what the method could give.
  void AddErrors(const CudnnProblem::Layout& layout, std::span<double> sums) const;

  int number;
  Method method;
};

}  // namespace doppio::simt
