#include "doppio/tests/support/operator_case.h"

#include <hwy/targets.h>

#include <cstring>

#include "doppio/base/lists.h"
#include "doppio/workspace/operators.h"

namespace doppio::test {
namespace {

// All ones: a NaN to any kernel that reads what it has not written.
constexpr uint8_t kDirt = 0xff;
constexpr int64_t kGuardBytes = 256;

struct DirtyScratch {
  static constexpr std::string_view kName = "TestDirtyScratch";
  static constexpr std::string_view kDoc = "Leaves the workspace's scratch memory full of NaNs.";
  static constexpr size_t kBytes = 256 << 10;

  static void Describe(Schema&) {}
  static int Infer(Specs&) { return 0; }
  static Kernel Cpu(int, const CpuDevice&) {
    return {"dirt", [](const Buffers& io) { std::memset(io.scratch, kDirt, kBytes); }, kBytes};
  }
};

std::string InputName(size_t i) { return fmt::format("in{}", i); }

std::string Description(const OperatorCase& test) {
  std::string text = test.op;
  for (const Array& input : test.inputs) text += fmt::format(" {}{}", input.dtype, input.shape);
  return text;
}

NetDef NetOf(const OperatorCase& test, size_t outputs) {
  NetDef net = Net({test.op});
  for (size_t i = 0; i < test.inputs.size(); ++i) net.mutable_op(0)->add_input(InputName(i));
  for (size_t i = 0; i < outputs; ++i) net.mutable_op(0)->add_output(fmt::format("out{}", i));
  return net;
}

Workspace WorkspaceOf(const OperatorCase& test, int threads) {
  if (!IsOperator(DirtyScratch::kName)) RegisterOperator<DirtyScratch>();
  Workspace workspace;
  workspace.SetThreads(threads);
  if (!OnGpu()) workspace.RunOperatorOnce(Op(std::string(DirtyScratch::kName)));
  for (size_t i = 0; i < test.inputs.size(); ++i)
    workspace.FeedBlob(InputName(i), test.inputs[i].ToTensor(), TestDevice());
  return workspace;
}

int64_t BytesOf(const Array& array) {
  return static_cast<int64_t>(TensorSpec(array.dtype, array.shape).bytes());
}

Tensor GuardAfter(const Tensor& result) {
  const auto* end = static_cast<const uint8_t*>(result.data()) + result.spec().bytes();
  return internal::Borrowed({DType::kUInt8, {kGuardBytes}}, end, result.device());
}

Tensor Dirt(int64_t bytes) { return Tensor::Of<uint8_t>({bytes}, std::vector(bytes, kDirt)); }

// A blob keeps its memory when it shrinks, so what follows the result is a guard.
void RunGuarded(const OperatorCase& test, const Arrays& expected, int threads) {
  const NetDef net = NetOf(test, expected.size());
  const OperatorDef& op = net.op(0);
  Workspace workspace = WorkspaceOf(test, threads);
  const std::map<std::string, TensorSpec> inferred = workspace.InferShapes(net);
  for (int i = 0; i < op.output_size(); ++i) {
    workspace.FeedBlob(op.output(i), Dirt(BytesOf(expected[i]) + kGuardBytes), TestDevice());
  }
  workspace.RunNetOnce(net);

  for (int i = 0; i < op.output_size(); ++i) {
    SCOPED_TRACE(op.output(i));
    const Tensor& result = workspace.PeekBlob(op.output(i));
    ASSERT_NO_FATAL_FAILURE(ExpectNear(result, expected[i], test.tolerance));
    if (!test.late_outputs || inferred.contains(op.output(i))) {
      EXPECT_TRUE(inferred.at(op.output(i)) == result.spec());
    }
    if (workspace.DeviceOf(op.output(i)) != TestDevice()) continue;
    EXPECT_TRUE(GuardAfter(workspace.PeekBlob(op.output(i), TestDevice())) == Dirt(kGuardBytes))
        << "wrote past the end";
  }
  for (size_t i = 0; i < test.inputs.size(); ++i) {
    EXPECT_TRUE(workspace.PeekBlob(InputName(i)) == test.inputs[i].ToTensor())
        << "changed input " << i;
  }
}

void RunInPlace(const OperatorCase& test, const Arrays& expected, int output, size_t input) {
  SCOPED_TRACE(fmt::format("output {} over input {}", output, input));
  NetDef net = NetOf(test, expected.size());
  net.mutable_op(0)->set_output(output, InputName(input));
  Workspace workspace = WorkspaceOf(test, 2);
  workspace.RunNetOnce(net);
  for (int i = 0; i < std::ssize(expected); ++i) {
    ExpectNear(workspace.PeekBlob(net.op(0).output(i)), expected[i], test.tolerance);
  }
}

// The slope of sum(outputs * weights) along one element of one input.
double Slope(const OperatorCase& test, const Arrays& weights, size_t input, int64_t element) {
  constexpr double kStep = 1e-5;
  double slope = 0;
  for (const double direction : {1, -1}) {
    Arrays moved = test.inputs;
    moved[input].values[element] += direction * kStep;
    const Arrays outputs = test.reference(moved);
    for (size_t i = 0; i < outputs.size(); ++i) {
      for (size_t k = 0; k < outputs[i].values.size(); ++k) {
        slope += direction * outputs[i].values[k] * weights[i].values[k] / (2 * kStep);
      }
    }
  }
  return slope;
}

}  // namespace

void ForEachSimdTarget(const std::function<void()>& test) {
  if (OnGpu()) return test();
  hwy::SetSupportedTargetsForTest(0);
  for (const int64_t target : hwy::SupportedAndGeneratedTargets()) {
    SCOPED_TRACE(hwy::TargetName(target));
    hwy::SetSupportedTargetsForTest(target);
    test();
  }
  hwy::SetSupportedTargetsForTest(0);
}

void CheckForward(const OperatorCase& test) {
  if (testing::Test::HasFailure()) return;  // The first case says the most.
  SCOPED_TRACE(Description(test));
  const Arrays expected = test.reference(test.inputs);
  ForEachSimdTarget([&] {
    RunGuarded(test, expected, 1);
    if (!OnGpu()) RunGuarded(test, expected, 3);
    for (int output = 0; output < std::ssize(expected); ++output) {
      for (size_t input = 0; input < test.inputs.size(); ++input) {
        const Array& overwritten = test.inputs[input];
        if (overwritten.shape != expected[output].shape ||
            overwritten.dtype != expected[output].dtype)
          continue;
        RunInPlace(test, expected, output, input);
      }
    }
  });
}

void CheckGradient(const OperatorCase& test) {
  if (testing::Test::HasFailure()) return;
  SCOPED_TRACE("gradient of " + Description(test));
  constexpr int64_t kSamples = 8;
  Random random;
  Arrays weights = test.reference(test.inputs);
  NetDef net = NetOf(test, weights.size());
  Workspace workspace = WorkspaceOf(test, 2);
  std::vector<GradientSeed> seeds;
  for (int i = 0; i < std::ssize(weights); ++i) {
    if (!IsFloat(weights[i].dtype) || test.seeded_output.value_or(i) != i) {
      weights[i] = Array(weights[i].shape);
      continue;
    }
    weights[i] = random.Values(weights[i].shape, weights[i].dtype);
    seeds.emplace_back(net.op(0).output(i), fmt::format("seed{}", i));
    workspace.FeedBlob(*seeds.back().gradient, weights[i].ToTensor());
  }
  const GradientMap gradients = AddGradientOperators(net, seeds);
  workspace.RunNetOnce(net);

  for (size_t input = 0; input < test.inputs.size(); ++input) {
    SCOPED_TRACE(InputName(input));
    const Array& x = test.inputs[input];
    const bool differentiable =
        IsFloat(x.dtype) && !internal::Contains(test.constant_inputs, input);
    ASSERT_EQ(gradients.contains(InputName(input)), differentiable);
    if (!differentiable) continue;
    const Tensor& gradient = workspace.PeekBlob(gradients.at(InputName(input)));
    ASSERT_EQ(gradient.shape(), x.shape);
    Array expected(gradient);
    const int64_t size = x.shape.elements();
    for (int64_t k = 0; k < std::min(size, kSamples); ++k) {
      const int64_t element = size <= kSamples ? k : random.Between(0, size - 1);
      expected.values[element] = Slope(test, weights, input, element);
    }
    ExpectNear(gradient, expected, 2e-5);
  }
}

std::vector<Tensor> Results(const std::string& op, const std::vector<Tensor>& inputs, int outputs,
                            int threads) {
  NetDef net = NetOf({op}, outputs);
  Workspace workspace = WorkspaceOf({op}, threads);
  for (size_t i = 0; i < inputs.size(); ++i) {
    net.mutable_op(0)->add_input(InputName(i));
    workspace.FeedBlob(InputName(i), inputs[i]);
  }
  workspace.RunNetOnce(net);
  std::vector<Tensor> results;
  for (const std::string& name : net.op(0).output()) results.push_back(workspace.FetchBlob(name));
  return results;
}

testing::AssertionResult Rejects(const std::string& line, const std::vector<TensorSpec>& inputs,
                                 const std::vector<std::string>& words) {
  const OperatorDef op = Op(line);
  Workspace workspace;
  for (int i = 0; i < std::ssize(inputs); ++i) {
    workspace.FeedBlob(op.input(i), Tensor(inputs[i].dtype, inputs[i].shape));
  }
  return Throws([&] { workspace.RunOperatorOnce(op); }, words);
}

}  // namespace doppio::test
