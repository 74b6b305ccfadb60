// How a Predictor runs on a GPU: its arena, its weights and its CUDA graphs.
#include "doppio/workspace/predictor.h"

#include <thread>

#include "doppio/runtime/kernel/cuda_backend.h"
#include "doppio/tests/simt/counters.h"
#include "doppio/tests/support/operator_case.h"

namespace doppio::test {
namespace {

NetDef LookupNet() {
  return Net(
      {"Gather table,ids -> rows", "Add rows,x -> sum", "FC sum,w,b -> h", "Softmax h -> y"});
}

// Its shape arithmetic reshapes, and also gives a kernel the number of rows to divide by.
NetDef ShapesNet() {
  NetDef net = Net({"Shape x -> shape", "Shape x -> rows axes=[0]", "Cast rows -> count to=1",
                    "FlattenToVec x -> flat", "Div flat,count -> part", "Reshape part,shape -> y",
                    "Flatten x -> same"});
  for (const char* output : {"y", "shape", "same"}) net.add_external_output(output);
  return net;
}

class GpuPredictor : public testing::Test {
 protected:
  using Inputs = std::map<std::string, Tensor>;
  static constexpr int kCallsBeforeGraph = 2;
  static constexpr Device kFirstGpu = {DeviceType::kCuda, 0};

  void SetUp() override {
    if (!OnGpu()) GTEST_SKIP() << "needs --device=cuda";
  }

  static Predictor Make(const NetDef& net, Device device = kFirstGpu, int64_t table_rows = 5) {
    Random random;
    OnnxModel model;
    model.net = net;
    const std::map<std::string, Shape> weights = {
        {"table", {table_rows, 4}}, {"w", {3, 4}}, {"b", {3}}};
    for (const auto& [name, shape] : weights) model.weights[name] = random.Values(shape).ToTensor();
    model.optional_inputs = {{"ids"}};
    model.inputs = {{"x"}};
    model.weights["ids"] = Tensor::Of<int64_t>({1}, {0});
    return Predictor(std::move(model), {}, device);
  }

  Inputs NewInputs(int64_t rows) {
    std::vector<int64_t> ids(rows);
    for (int64_t& id : ids) id = random_.Between(0, 4);
    return {{"x", random_.Values({rows, 4}).ToTensor()}, {"ids", Tensor::Of({rows}, ids)}};
  }

  static void ExpectAlike(const std::vector<Tensor>& got, const std::vector<Tensor>& expected) {
    ASSERT_EQ(got.size(), expected.size());
    for (size_t i = 0; i < got.size(); ++i) ExpectNear(got[i].To({}), Array(expected[i]), 1e-5);
  }

  // Makes a call for each number of rows, and compares it with the CPU's.
  void CheckCalls(const NetDef& net, Predictor& predictor, const std::vector<int64_t>& sizes) {
    Predictor on_cpu = Make(net, {});
    for (const int64_t rows : sizes) {
      SCOPED_TRACE(rows);
      const Inputs inputs = NewInputs(rows);
      ExpectAlike(predictor.RunByName(inputs), on_cpu.RunByName(inputs));
    }
  }

  // Only the emulator counts. On a real GPU this just runs `action`.
  static void ExpectCount(int64_t simt::Counters::*counter, int64_t expected,
                          const std::function<void()>& action) {
    const std::optional<simt::Counters> before = simt::ReadCounters();
    action();
    if (!before) return;
    EXPECT_EQ((*simt::ReadCounters() - *before).*counter, expected);
  }
  static void ExpectLaunches(int64_t expected, const std::function<void()>& action) {
    ExpectCount(&simt::Counters::graph_launches, expected, action);
  }

  static void ExpectSteady(const std::function<void()>& call) {
    const std::optional<simt::Counters> before = simt::ReadCounters();
    const uint64_t allocations = internal::CurrentMemoryUse().allocations;
    call();
    EXPECT_EQ(internal::CurrentMemoryUse().allocations, allocations);
    if (!before) return;
    const simt::Counters made = *simt::ReadCounters() - *before;
    EXPECT_EQ(made.graph_launches, 1);
    EXPECT_EQ(made.waits, 1);
    EXPECT_EQ(made.allocations, 0);
    EXPECT_EQ(made.kernel_launches, 0);
    EXPECT_EQ(made.pageable_copies, 0);
    EXPECT_EQ(made.captures, 0);
  }

  Random random_;
  Warnings warnings_;
};

// The net checks its indices, and each call has other addresses.
TEST_F(GpuPredictor, ASteadyCallIsOneLaunchAndOneWait) {
  Predictor on_cpu = Make(LookupNet(), {});
  for (const Device place : {Device(), kFirstGpu}) {
    SCOPED_TRACE(ToString(place));
    Predictor predictor = Make(LookupNet());
    std::vector<Tensor> held;
    for (int call = 0; call < 6; ++call) {
      const Inputs inputs = NewInputs(2);
      const TensorView x(held.emplace_back(inputs.at("x").To(place)));
      const TensorView ids(held.emplace_back(inputs.at("ids").To(place)));
      Tensor& y = held.emplace_back(DType::kFloat32, Shape{2, 3}, place);
      const auto run = [&] { predictor.RunInto({{"x", x}, {"ids", ids}}, {MutableTensorView(y)}); };
      // The first launch pins the memory for the inputs.
      call <= kCallsBeforeGraph ? run() : ExpectSteady(run);
      ExpectAlike({y}, on_cpu.RunByName(inputs));
    }
  }
  EXPECT_TRUE(warnings_.all.empty());
}

TEST_F(GpuPredictor, ResultsMayStayOnTheGpu) {
  Predictor predictor = Make(ShapesNet());
  Predictor on_cpu = Make(ShapesNet(), {});
  std::vector<std::vector<Tensor>> got;
  std::vector<std::vector<Tensor>> expected;
  for (int call = 0; call < 4; ++call) {
    const Inputs inputs = NewInputs(3);
    expected.push_back(on_cpu.RunByName(inputs));
    ExpectLaunches(call >= kCallsBeforeGraph,
                   [&] { got.push_back(predictor.RunByName(inputs, {kFirstGpu})); });
  }
  for (size_t call = 0; call < got.size(); ++call) {
    ExpectAlike(got[call], expected[call]);
    for (const Tensor& output : got[call]) EXPECT_EQ(output.device(), kFirstGpu);
  }
  EXPECT_EQ(on_cpu.RunByName(NewInputs(1), {kFirstGpu})[0].device(), kFirstGpu);
}

TEST_F(GpuPredictor, ACallComesAfterTheCallersStream) {
  const NetDef net = Net({"Add x,x -> y"});
  Predictor predictor = Make(net);
  void* const default_stream = reinterpret_cast<void*>(1);
  const std::shared_ptr<internal::Stream> callers = internal::Cuda().NewStream(0);
  callers->Follow(default_stream);
  Tensor x(DType::kFloat32, {2}, kFirstGpu);
  for (const float value : {1.0F, 2.0F, 3.0F, 4.0F}) {
    const Tensor source = Floats({2}, {value, -value}).To(kFirstGpu);
    callers->QueueCopy(source.data(), x.data(), x.spec().bytes());
    Tensor y = Zeros({2});
    predictor.RunInto({{"x", TensorView(x)}}, {MutableTensorView(y)}, nullptr);
    EXPECT_EQ(y, Floats({2}, {2 * value, -2 * value}));
  }
  EXPECT_TRUE(
      Throws([&] { Make(net, {}).Run({x}, {.stream = default_stream}); }, {"runs on the CPU"}));
}

TEST_F(GpuPredictor, CompilingComesAfterTheCallersStreamToo) {
  NetDef net = Net({"Reshape x,shape -> y"});
  Predictor predictor({}, net, {}, kFirstGpu);
  const std::shared_ptr<internal::Stream> callers = internal::Cuda().NewStream(0);
  callers->Follow(reinterpret_cast<void*>(1));
  const Tensor source = Tensor::Of<int64_t>({2}, {2, 1}).To(kFirstGpu);
  Tensor shape = Tensor::Of<int64_t>({2}, {7, 7}).To(kFirstGpu);
  callers->QueueCopy(source.data(), shape.data(), shape.spec().bytes());
  const Tensor x = Floats({2}, {3, 4});
  Tensor y = Zeros({2, 1});
  predictor.RunInto({{"x", TensorView(x)}, {"shape", TensorView(shape)}}, {MutableTensorView(y)},
                    nullptr);
  EXPECT_EQ(y, Floats({2, 1}, {3, 4}));
}

TEST_F(GpuPredictor, EachShapeHasAGraphWithItsOwnShapeArithmetic) {
  Predictor predictor = Make(ShapesNet());
  ExpectLaunches(0, [&] { CheckCalls(ShapesNet(), predictor, {5, 2, 0, 5, 2, 0}); });
  ExpectLaunches(6, [&] { CheckCalls(ShapesNet(), predictor, {2, 5, 0, 5, 2, 0}); });
  EXPECT_TRUE(warnings_.all.empty());
}

TEST_F(GpuPredictor, ShapeArithmeticNeverWaitsForTheGpu) {
  NetDef net = Net({"Relu x -> h", "Shape h -> shape", "Add shape,shape -> twice",
                    "Sub twice,shape -> again", "FlattenToVec h -> flat",
                    "Reshape flat,again -> back", "Add back,x -> y"});
  Predictor predictor = Make(net);
  CheckCalls(net, predictor, {9});
  // One wait ends the steps, and one the copy of the output.
  ExpectCount(&simt::Counters::waits, 2, [&] { CheckCalls(net, predictor, {3}); });
}

// As exported transformers make their positions: a list of any length, through a view of it.
TEST_F(GpuPredictor, AGraphKeepsTheListsThatFollowFromItsShapes) {
  const NetDef net =
      Net({"Shape x -> rows axes=[0]", "Squeeze rows -> count dims=[0]", "Range count -> positions",
           "ConstantFill -> axis shape=[1] value=1 dtype=10", "ExpandDims positions,axis -> column",
           "Cast column -> offsets to=1", "Add x,offsets -> y"});
  Predictor predictor = Make(net);
  ExpectLaunches(4, [&] { CheckCalls(net, predictor, {20, 20, 3, 3, 20, 3, 20, 3}); });
  EXPECT_TRUE(warnings_.all.empty());
}

TEST_F(GpuPredictor, ABranchOnAFlagIsCaptured) {
  NetDef net = Net({"If flag -> y"});
  for (const auto& [name, line] : std::map<std::string, std::string>{
           {"then_net", "Relu x -> y"}, {"else_net", "Negative x -> y"}}) {
    Argument& branch = *net.mutable_op(0)->add_arg();
    branch.set_name(name);
    *branch.mutable_n() = Net({line});
  }
  net.add_external_output("y");
  Predictor predictor({}, net, {}, kFirstGpu);
  // The host cannot read this one, which must not keep the later calls from their graphs.
  const Tensor on_gpu = Tensor::Of<bool>({}, {true}).To(kFirstGpu);
  EXPECT_EQ(predictor.RunByName({{"x", Floats({1}, {-1})}, {"flag", on_gpu}})[0], Floats({1}, {0}));
  ExpectLaunches(2, [&] {
    for (const bool flag : {true, false, true, false, true, false}) {
      const Inputs inputs = {{"x", Floats({2}, {-1, 2})}, {"flag", Tensor::Of<bool>({}, {flag})}};
      EXPECT_EQ(predictor.RunByName(inputs)[0], flag ? Floats({2}, {0, 2}) : Floats({2}, {1, -2}));
    }
  });
}

TEST_F(GpuPredictor, GraphsAreCapturedAgainWhenTheirMemoryGrows) {
  Predictor predictor = Make(LookupNet());
  ExpectLaunches(1, [&] { CheckCalls(LookupNet(), predictor, {2, 2, 2}); });
  // The arena grows at the first of the larger calls, and the buffer of inputs at the second.
  ExpectLaunches(1, [&] { CheckCalls(LookupNet(), predictor, {40, 2, 2}); });
  ExpectLaunches(3, [&] { CheckCalls(LookupNet(), predictor, {40, 2, 2, 40, 2}); });
}

TEST_F(GpuPredictor, AGraphOutlastsItsKernelsButNotManyOtherShapes) {
  Predictor predictor = Make(LookupNet());
  CheckCalls(LookupNet(), predictor, {50, 50, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10});
  Inputs bad = NewInputs(50);
  bad["ids"].values<int64_t>()[7] = 99;
  ExpectLaunches(2, [&] {
    EXPECT_TRUE(Throws([&] { predictor.RunByName(bad); }, {"op 0 (Gather", "99"}));
    CheckCalls(LookupNet(), predictor, {50});
  });
  for (int64_t rows = 1; rows <= 32; ++rows) predictor.RunByName(NewInputs(rows));
  ExpectLaunches(0, [&] { CheckCalls(LookupNet(), predictor, {50}); });
}

TEST_F(GpuPredictor, AFailedCallLeavesItUsable) {
  const NetDef net = Net({"Gather table,ids -> first", "Add ids,ids -> doubled",
                          "Gather table,doubled -> second", "Sum first,second,x -> y"});
  Predictor predictor = Make(net);
  const auto with_id = [](int64_t id) {
    return Inputs{{"x", Zeros({1, 4})}, {"ids", Tensor::Of<int64_t>({1}, {id})}};
  };
  const std::vector<Tensor> expected = Make(net, {}).RunByName(with_id(2));
  for (int round = 0; round < 4; ++round) {
    EXPECT_TRUE(Throws([&] { predictor.RunByName(with_id(3)); }, {"op 2 (Gather -> second)", "6"}));
    EXPECT_TRUE(Throws([&] { predictor.RunByName(with_id(7)); }, {"op 0 (Gather -> first)", "7"}));
    Inputs inputs = with_id(9);
    Tensor small = Zeros({3});
    EXPECT_THROW(
        predictor.RunInto({{"x", TensorView(inputs["x"])}, {"ids", TensorView(inputs["ids"])}},
                          {MutableTensorView(small)}),
        Error);
    inputs["x"] = Zeros({1, 5});
    EXPECT_TRUE(Throws([&] { predictor.RunByName(inputs); }, {"op 3 (Sum"}));
    ExpectLaunches(round >= kCallsBeforeGraph,
                   [&] { ExpectAlike(predictor.RunByName(with_id(2)), expected); });
  }
  predictor.SetCancelCallback([] { return true; });
  EXPECT_THROW(predictor.RunByName(with_id(2)), Cancelled);
}

TEST_F(GpuPredictor, AFailedCaptureLeavesTheStreamUsable) {
  const std::shared_ptr<internal::Stream> stream = internal::Cuda().NewStream(0);
  stream->Follow(nullptr);
  const Tensor source = Floats({1}, {3}).To(kFirstGpu);
  Tensor target(DType::kFloat32, {1}, kFirstGpu);
  const internal::EnteredStream entered(*stream);
  EXPECT_THROW(stream->Capture([&] { stream->Wait(); }), Error);
  EXPECT_TRUE(Throws([&] { stream->Capture([&] { source.To(kFirstGpu); }); }, {"an allocation"}));
  const auto graph = stream->Capture([&] { stream->QueueCopy(source.data(), target.data(), 4); });
  EXPECT_EQ(target, Zeros({1}));
  stream->Launch(*graph);
  EXPECT_EQ(target, source.To({}));
}

TEST_F(GpuPredictor, WhatCannotBeCapturedRunsStepByStep) {
  NetDef mixed = Net({"Relu x -> h", "Tanh h -> t", "Add t,h -> y"});
  mixed.mutable_op(1)->clear_device_option();
  Predictor on_both({}, mixed);
  Predictor shaped_by_values({}, Net({"Reshape x,shape -> r", "Softmax r -> y"}));
  Predictor random({}, Net({"UniformFill x -> noise", "Add x,noise -> y"}));
  Predictor switched_off = Make(LookupNet());
  switched_off.UseCudaGraphs(false);
  ExpectLaunches(0, [&] {
    Tensor last_noise;
    for (const int64_t rows : {1, 1, 1, 2, 4}) {
      const Tensor x = NewInputs(2).at("x");
      ExpectAlike(on_both.Run({x}), Make(mixed, {}).Run({x}));
      const Tensor shape = Tensor::Of<int64_t>({2}, {rows, 4 / rows});
      EXPECT_EQ(shaped_by_values.RunByName({{"x", Zeros({4})}, {"shape", shape}})[0],
                Floats({rows, 4 / rows}, std::vector(4, static_cast<float>(rows) / 4)));
      Tensor noise = random.Run({Zeros({4})})[0];
      EXPECT_NE(noise, last_noise);
      last_noise = std::move(noise);
    }
    CheckCalls(LookupNet(), switched_off, {2, 2, 2, 2});
  });
  EXPECT_TRUE(warnings_.all.empty());
}

// The fill reads the values of an input that it otherwise only measures.
TEST_F(GpuPredictor, AShapeThatTheGpuComputesIsWaitedFor) {
  NetDef net =
      Net({"Add half,half -> size", "ConstantFill size -> y input_as_shape=1 value=7 dtype=10"});
  for (const bool fills_on_cpu : {false, true}) {
    if (fills_on_cpu) net.mutable_op(1)->clear_device_option();
    Predictor predictor({}, net);
    for (const int64_t half : {1, 1, 1, 3, 2}) {
      EXPECT_EQ(predictor.Run({Tensor::Of<int64_t>({1}, {half})})[0],
                Tensor::Of({2 * half}, std::vector<int64_t>(2 * half, 7)));
    }
  }
  EXPECT_TRUE(warnings_.all.empty());
}

TEST_F(GpuPredictor, AnObserverSeesTheStepsOfTheRunsThatItWants) {
  Predictor predictor = Make(ShapesNet());
  CheckCalls(ShapesNet(), predictor, {3, 3, 2, 2});
  const auto sampler = std::make_shared<Sampler>(2);
  predictor.Observe(sampler);
  ExpectLaunches(3, [&] { CheckCalls(ShapesNet(), predictor, {3, 3, 2, 2, 3, 3}); });
  EXPECT_FALSE(sampler->profile().operators.empty());
}

TEST_F(GpuPredictor, AProfileTimesTheGraph) {
  Predictor predictor = Make(ShapesNet());
  ExpectLaunches(3, [&] {
    const Profile profile =
        predictor.Benchmark(NewInputs(2), {.warmup = 0, .iterations = 3, .roofline = false});
    for (const OperatorProfile& op : profile.operators) {
      EXPECT_FALSE(op.fell_back) << op.type;
      EXPECT_FALSE(op.copy_time) << op.type;
    }
  });
  ExpectLaunches(1, [&] { CheckCalls(ShapesNet(), predictor, {2}); });
}

TEST_F(GpuPredictor, ValuesShareAnArena) {
  Predictor predictor = Make(Net({"Softmax x -> a", "Softmax a -> b1", "Softmax b1 -> c",
                                  "Softmax c -> d", "Softmax d -> y"}));
  const Inputs inputs = NewInputs(16);
  const Profile profile =
      predictor.Benchmark(inputs, {.warmup = 0, .iterations = 1, .roofline = false});
  EXPECT_LE(profile.memory.activations, 2 * inputs.at("x").spec().bytes());
}

TEST_F(GpuPredictor, CallersAndCompilationsShareOneCopyOfTheWeights) {
  constexpr int64_t kTableRows = 1 << 14;
  constexpr size_t kTableBytes = kTableRows * 4 * sizeof(float);
  const size_t before = internal::CurrentMemoryUse().gpu_bytes;
  {
    const NetDef net = Net({"Gather table,ids -> rows", "Add rows,x -> y"});
    Predictor predictor = Make(net, kFirstGpu, kTableRows);
    Predictor on_cpu = Make(net, {}, kTableRows);
    std::vector<std::thread> callers;
    for (const int64_t rows : {1, 2, 3}) {
      callers.emplace_back([&, first = NewInputs(rows), second = NewInputs(rows + 1)] {
        for (int call = 0; call < 8; ++call) {
          const Inputs& inputs = call % 2 == 0 ? first : second;
          ExpectAlike(predictor.RunByName(inputs), on_cpu.RunByName(inputs));
          internal::Cuda().WaitForDevice(0);
        }
      });
    }
    for (std::thread& caller : callers) caller.join();
    Inputs narrow = NewInputs(1);
    narrow["ids"] = Tensor::Of<int32_t>({1}, {3});
    ExpectAlike(predictor.RunByName(narrow), on_cpu.RunByName(narrow));
    EXPECT_EQ((internal::CurrentMemoryUse().gpu_bytes - before) / kTableBytes, 1);
  }
  EXPECT_EQ(internal::CurrentMemoryUse().gpu_bytes, before);
  EXPECT_TRUE(warnings_.all.empty());
}

TEST_F(GpuPredictor, InputsAndOutputsMayBeOnAnotherGpu) {
  if (CudaDeviceCount() < 2) GTEST_SKIP() << "needs two GPUs";
  Predictor predictor = Make(LookupNet(), {DeviceType::kCuda, 1});
  Predictor on_cpu = Make(LookupNet(), {});
  for (int call = 0; call < 4; ++call) {
    Inputs inputs = NewInputs(2);
    inputs["x"] = inputs["x"].To(kFirstGpu);
    ExpectAlike(predictor.RunByName(inputs, {kFirstGpu}), on_cpu.RunByName(inputs));
  }
}

}  // namespace
}  // namespace doppio::test
