// Declares a function of one number. operators/unary.h makes an operator and its gradient of it.
// This header is light enough for nvcc.
#pragma once

#include "doppio/kernels/formula/formula.h"
#include "doppio/operators/named.h"

namespace doppio::ops::formula {

enum Role : uint8_t { kX, kY, kDy };

// The gradient operator has these inputs, in Caffe2's order.
template <Role... kRoles>
struct Function : Reads<kFull> {
  static constexpr std::array kGradientInputs = {kRoles...};
  using GradientReads = Reads<(static_cast<void>(kRoles), kFull)...>;
  // The types that it takes besides float32. For those it has scalar code: Value(x), and Slope of
  // the gradient's inputs. Its family lists ScalarValue and ScalarSlope of each among its loops.
  using ScalarTypes = List<>;

  static void Describe(auto&) {}
  // Whether the derivative follows from the inputs of the gradient, with these arguments.
  static bool HasDerivative() { return true; }
};

template <class F>
struct GradientOf : F::GradientReads {
  F f;
};

template <class... F>
List<F..., GradientOf<F>...> WithGradients(List<F...>);

// (X) -> (Y)
template <class F, class T>
struct ScalarValue {
  DOPPIO_ANY_DEVICE void operator()(const Arrays& io, int64_t i) const {
    io.out<T>(0)[i] = f.Value(io.in<T>(0)[i]);
  }

  F f;
};

// (the inputs of the gradient) -> (dX)
template <class F, class T>
struct ScalarSlope {
  DOPPIO_ANY_DEVICE void operator()(const Arrays& io, int64_t i) const {
    io.out<T>(0)[i] = At(io, i, typename F::GradientReads::Indices());
  }
  template <size_t... kIndex>
  DOPPIO_ANY_DEVICE T At(const Arrays& io, int64_t i, std::index_sequence<kIndex...>) const {
    return f.Slope(io.in<T>(kIndex)[i]...);
  }

  F f;
};

}  // namespace doppio::ops::formula
