// Runs a net in a workspace.
#include <iostream>

#include "doppio/workspace/workspace.h"

// ReadNet takes the same from a file, in text or binary.
constexpr const char* kNet = R"(
  op { type: "GivenTensorFill" output: "w"
       arg { name: "shape" ints: [2, 2] } arg { name: "values" floats: [1, 2, -1, 0] } }
  op { type: "FC" input: ["x", "w"] output: "h" }
  op { type: "Relu" input: "h" output: "y" })";

int main() try {
  doppio::Workspace workspace;
  workspace.FeedBlob("x", doppio::Tensor::Of<float>({1, 2}, {3, 4}));
  workspace.RunNetOnce(doppio::ParseNet(kNet));
  const doppio::Tensor y = workspace.FetchBlob("y");
  for (const float value : y.values<float>()) std::cout << value << '\n';
} catch (const doppio::Error& error) {
  std::cerr << "error: " << error.what() << '\n';
  return 1;
}
