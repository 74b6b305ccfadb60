// Names the pictures in pictures.bin, of 28 x 28 bytes each, with what fashion_mnist.py exported.
#include <algorithm>
#include <array>
#include <fstream>
#include <iostream>

#include "doppio/workspace/predictor.h"

constexpr std::array kClasses = {"T-shirt", "trousers", "pullover", "dress", "coat",
                                 "sandal",  "shirt",    "sneaker",  "bag",   "ankle boot"};

int main(int argc, char** argv) try {
  const std::string folder = argc > 1 ? argv[1] : "fashion_mnist";
  doppio::Predictor predictor(doppio::ReadNet(folder + "/init_net.pb"),
                              doppio::ReadNet(folder + "/predict_net.pb"));

  std::ifstream pictures(folder + "/pictures.bin", std::ios::binary);
  doppio::Require(pictures.is_open(), "cannot read {}/pictures.bin", folder);
  std::array<char, 28 * 28> bytes;
  while (pictures.read(bytes.data(), bytes.size())) {
    doppio::Tensor data(doppio::DType::kFloat32, {1, 1, 28, 28});
    std::ranges::transform(bytes, data.values<float>().begin(),
                           [](unsigned char grey) { return grey / 255.0F; });
    const doppio::Tensor logits = predictor.Run({data})[0];
    const std::span<const float> scores = logits.values<float>();
    std::cout << kClasses.at(std::ranges::max_element(scores) - scores.begin()) << '\n';
  }
} catch (const doppio::Error& error) {
  std::cerr << "error: " << error.what() << '\n';
  return 1;
}
