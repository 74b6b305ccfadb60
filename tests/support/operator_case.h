// One call of an operator beside its plain reference, and the ways that it is replayed.
#pragma once

#include "doppio/tests/support/array.h"
#include "doppio/tests/support/nets.h"

namespace doppio::test {

struct OperatorCase {
  // The type and the arguments, as Op reads them: "Softmax axis=2".
  std::string op;
  Arrays inputs;
  // Its results also say how many outputs the operator is given.
  std::function<Arrays(const Arrays& inputs)> reference;
  double tolerance = 1e-6;
  // Those of floats that have no gradient.
  std::vector<size_t> constant_inputs;
  // The one to differentiate, if not all of floats.
  std::optional<int> seeded_output;
  // The operator may size outputs while it runs, so that shape inference cannot know them.
  bool late_outputs = false;
};

// Calls `test` once for each SIMD target that both the build and the machine have. A GPU is one.
void ForEachSimdTarget(const std::function<void()>& test);

// Compares with the reference on every SIMD target, with one thread and with several, in dirty
// memory with guard bytes; then with each output written over each input of its shape. Also checks
// shape inference, and that the inputs are left alone. See device.h for fallbacks to the CPU.
void CheckForward(const OperatorCase& test);

// Compares AddGradientOperators' results with central differences of the reference, at every
// element of a small input and at a sample of a large one.
void CheckGradient(const OperatorCase& test);

inline void CheckBoth(const OperatorCase& test) {
  CheckForward(test);
  CheckGradient(test);
}

// Runs `op`, its type and arguments, and returns its outputs.
std::vector<Tensor> Results(const std::string& op, const std::vector<Tensor>& inputs,
                            int outputs = 1, int threads = 3);

// Runs Op(line) on zeros of these specs, which are named as its inputs.
testing::AssertionResult Rejects(const std::string& line, const std::vector<TensorSpec>& inputs,
                                 const std::vector<std::string>& words);

// For a reference with one result.
inline auto Giving(const std::function<Array(const Arrays&)>& result) {
  return [result](const Arrays& in) { return Arrays{result(in)}; };
}

inline TensorSpec F32(const Shape& shape) { return {DType::kFloat32, shape}; }

}  // namespace doppio::test
