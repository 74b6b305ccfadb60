// Serves several threads with one Predictor, each over its own memory.
#include <array>
#include <future>
#include <iostream>

#include "doppio/workspace/predictor.h"

constexpr const char* kInitNet = R"(
  op { type: "GivenTensorFill" output: "w"
       arg { name: "shape" ints: [1, 2] } arg { name: "values" floats: [10, 1] } })";
constexpr const char* kPredictNet = R"(op { type: "FC" input: ["x", "w"] output: "y" })";

float Serve(doppio::Predictor& predictor, float request) {
  const std::array<float, 2> x = {request, 5};
  float y = 0;
  predictor.RunInto({{"x", {{1, 2}, x.data()}}}, {{{1, 1}, &y}});
  return y;
}

int main() try {
  doppio::Predictor predictor(doppio::ParseNet(kInitNet), doppio::ParseNet(kPredictNet));
  predictor.SetThreads(1);  // The callers fill the cores.

  std::array<std::future<float>, 4> answers;
  for (size_t i = 0; i < answers.size(); ++i)
    answers[i] = std::async(std::launch::async, Serve, std::ref(predictor), i + 1);
  for (std::future<float>& answer : answers) std::cout << answer.get() << '\n';
} catch (const doppio::Error& error) {
  std::cerr << "error: " << error.what() << '\n';
  return 1;
}
