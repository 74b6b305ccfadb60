// Every kind of parallel kernel gives the same bits, whoever runs its shares. TSan runs these too.
#include "doppio/tests/support/late_helpers.h"

#include "doppio/tests/support/array.h"
#include "doppio/tests/support/nets.h"
#include "doppio/workspace/predictor.h"

namespace doppio::test {
namespace {

constexpr int kKernelThreads = 3;

void ExpectSameBitsWithAnyHelpers(const std::function<std::vector<Tensor>()>& run) {
  const auto expect_same = [&, prompt = run()](const char* helpers) {
    const std::vector<Tensor> results = run();
    for (size_t i = 0; i < results.size(); ++i)
      EXPECT_TRUE(results[i] == prompt[i]) << "result " << i << " with helpers " << helpers;
  };
  for (const int microseconds : {30, 3000}) {
    const DelayedHelpers delayed{std::chrono::microseconds(microseconds)};
    expect_same("delayed");
  }
  const AbsentHelpers absent(kKernelThreads);
  expect_same("absent");
}

// Runs the net forward and backward, and compares every blob.
void CheckTraining(const std::vector<std::string>& init, const std::vector<std::string>& lines,
                   const std::vector<GradientSeed>& seeds, const char* type = "simple") {
  NetDef net = Net(lines);
  net.set_type(type);
  AddGradientOperators(net, seeds);
  ExpectSameBitsWithAnyHelpers([&] {
    Workspace workspace;
    workspace.SetThreads(kKernelThreads);
    workspace.SetSeed(1);
    workspace.RunNetOnce(Net(init));
    workspace.RunNetOnce(net);
    std::vector<Tensor> blobs;
    for (const OperatorDef& op : net.op()) {
      for (const std::string& output : op.output()) blobs.push_back(workspace.FetchBlob(output));
    }
    return blobs;
  });
}

TEST(LateHelpers, Convolutions) {
  CheckTraining({"GaussianFill -> x shape=[2,32,25,23]", "GaussianFill -> w1 shape=[32,32,3,3]",
                 "GaussianFill -> w2 shape=[32,1,3,3]", "GaussianFill -> w3 shape=[19,32,3,3]",
                 "GaussianFill -> w4 shape=[32,32,1,1]"},
                {"Conv x,w1 -> a pad=1", "Conv a,w2 -> b pad=1 group=32", "Conv b,w4 -> c",
                 "MaxPool c -> d kernel=2", "Conv d,w3 -> e stride=2", "Tanh e -> y"},
                {"y"});
}

TEST(LateHelpers, Products) {
  CheckTraining({"GaussianFill -> x shape=[101,130]", "GaussianFill -> w shape=[150,130]",
                 "GaussianFill -> v shape=[1,1100]", "GaussianFill -> m shape=[1100,300]",
                 "GaussianFill -> q shape=[5,30,64]", "GaussianFill -> k shape=[5,64,90]"},
                {"FC x,w -> a", "Sin a -> y", "MatMul v,m -> b", "Sin b -> z",
                 "BatchMatMul q,k -> c", "Sin c -> u"},
                {"y", "z", "u"});
}

TEST(LateHelpers, RowsReductionsAndLookups) {
  CheckTraining(
      {"GaussianFill -> x shape=[3001,67]", "GaussianFill -> b shape=[67]",
       "UniformFill -> at shape=[2000] max=3000.0", "Cast at -> i to=2"},
      {"Mul x,b -> a", "Entmax15 a -> e", "Softmax a -> s", "Add e,s -> f",
       "Dropout f -> d,mask is_test=0", "LayerNorm d -> n,mean,std", "Transpose n -> t",
       "Sin t -> g", "ReduceSum g -> y axes=[1]", "Gather a,i -> rows", "TopK a -> top,where k=3"},
      {"y"});
}

TEST(LateHelpers, BitmaskTensors) {
  CheckTraining({"GaussianFill -> w shape=[700,600]", "Relu w -> w",
                 "GaussianFill -> one shape=[1,600]", "GaussianFill -> many shape=[9,600]"},
                {"BitmaskCompress w -> v,m,o,s", "BitmaskDecompress v,m,o,s -> dense",
                 "BitmaskFC one,v,m,o,s -> y", "BitmaskFC many,v,m,o,s -> z"},
                {});
}

TEST(LateHelpers, Branches) {
  std::vector<std::string> lines;
  for (int layer = 0; layer < 40; ++layer) {
    for (const char* tower : {"a", "b", "c", "d"}) {
      lines.push_back(fmt::format(
          "FC {},w -> {}{}", layer == 0 ? "x" : tower + std::to_string(layer), tower, layer + 1));
    }
  }
  lines.emplace_back("Sum a40,b40,c40,d40 -> y");
  CheckTraining({"GaussianFill -> x shape=[5,16]", "GaussianFill -> w shape=[16,16] std=0.25"},
                lines, {"y"}, "dag");
}

#if defined(_OPENMP) && !defined(__SANITIZE_THREAD__)  // TSan cannot see into OpenMP.
TEST(LateHelpers, InsideTheHostsOwnParallelRegion) {
  const auto run = [] {
    Workspace workspace;
    workspace.SetThreads(kKernelThreads);
    workspace.SetSeed(1);
    workspace.RunNetOnce(
        Net({"GaussianFill -> x shape=[40,512]", "GaussianFill -> w shape=[512,512]",
             "MatMul x,w -> h", "FC h,w -> y"}));
    return workspace.FetchBlob("y");
  };
  const Tensor outside = run();
#pragma omp parallel num_threads(2)
  EXPECT_TRUE(run() == outside);
}
#endif

TEST(LateHelpers, APredictor) {
  Predictor predictor(
      Net({"GaussianFill -> w1 shape=[32,3,3,3]", "GaussianFill -> w2 shape=[32,32,3,3]",
           "GaussianFill -> w3 shape=[48,32,1,1]", "GaussianFill -> w4 shape=[48,1,3,3]",
           "GaussianFill -> w5 shape=[16,48,1,1]", "GaussianFill -> f shape=[40,9216]"}),
      Net({"Conv x,w1 -> a pad=1 stride=2", "Conv a,w2 -> b pad=1", "Relu b -> b", "Conv b,w3 -> c",
           "Conv c,w4 -> d pad=1 group=48", "Conv d,w5 -> e", "FC e,f -> y"}));
  predictor.SetThreads(kKernelThreads);
  const Tensor x = Random().Values({1, 3, 48, 48}).ToTensor();
  ExpectSameBitsWithAnyHelpers([&] { return predictor.Run({x}); });
}

}  // namespace
}  // namespace doppio::test
