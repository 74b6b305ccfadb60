// Registers the operator of amplify.h, and runs it forward and backward.
#include <iostream>

#include "amplify.h"
#include "doppio/workspace/workspace.h"

int main() try {
  doppio::RegisterOperator<Amplify>();
  doppio::NetDef net = doppio::ParseNet(
      R"(op { type: "Amplify" input: "x" output: "y" arg { name: "gain" f: 3 } })");
  const doppio::GradientMap gradients = doppio::AddGradientOperators(net, {"y"});

  doppio::Workspace workspace;
  workspace.FeedBlob("x", doppio::Tensor::Of<float>({1}, {2}));
  workspace.RunNetOnce(net);
  std::cout << "y = " << workspace.PeekBlob("y").values<float>()[0] << '\n'
            << "dy/dx = " << workspace.PeekBlob(gradients.at("x")).values<float>()[0] << '\n';
} catch (const doppio::Error& error) {
  std::cerr << "error: " << error.what() << '\n';
  return 1;
}
