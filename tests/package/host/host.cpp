#include <gflags/gflags.h>
#include <glog/logging.h>

#include <clocale>
#include <iostream>

#include "caffe2.pb.h"
#include "doppio/workspace/operators.h"
#include "doppio/workspace/predictor.h"
#include "doppio/workspace/workspace.h"

// benchmark_net has flags of these names too.
DEFINE_string(net, "", "The host's own");
DEFINE_int32(iter, 0, "The host's own");

int main(int argc, char** argv) {
  gflags::ParseCommandLineFlags(&argc, &argv, true);
  google::InitGoogleLogging(argv[0]);
  std::locale::global(std::locale(""));

  caffe2::NetDef own;
  own.set_name(FLAGS_net);
  const doppio::NetDef net = doppio::ParseNet(R"(
      op { type: "GivenTensorFill" output: "x"
           arg { name: "shape" ints: 2 } arg { name: "values" floats: [-1.5, 1234.5] } }
      op { type: "Relu" input: "x" output: "y" })");
  doppio::Workspace workspace;
  workspace.RunNetOnce(doppio::ParseNet(doppio::ToText(net)));
  CHECK(workspace.FetchBlob("y") == doppio::Tensor::Of<float>({2}, {0, 1234.5}));

  doppio::NetDef named = net;
  named.set_name("net");
  workspace.CreateNet(named);
  const doppio::Profile profile =
      workspace.BenchmarkNet("net", {.iterations = 1, .roofline = false});
  CHECK_EQ(doppio::ProfileFromJson(doppio::ToJson(profile)).latency.median, profile.latency.median);

  LOG(INFO) << "the host's " << own.GetTypeName() << " " << own.name();
  std::cout << doppio::ListOperators().size() << " operators, decimal mark "
            << std::localeconv()->decimal_point << '\n';
  try {
    workspace.FeedBlob("x", workspace.FetchBlob("y"), {doppio::DeviceType::kCuda, 0});
  } catch (const doppio::Error& error) {
    std::cout << error.what() << '\n';
  }
}
