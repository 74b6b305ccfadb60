// Inference with fixed weights:
//
//   doppio::Predictor predictor(doppio::ReadNet("init_net.pb"), doppio::ReadNet("predict_net.pb"));
//   const std::vector<doppio::Tensor> outputs = predictor.RunByName({{"data", image}});
//
// Unlike a Workspace it promises only the net's outputs. So it optimises the net, at the first
// call: see docs/predictor.md. It shares nothing with any workspace.
// Any thread may call it; calls take turns. Bad input throws Error and leaves it usable.
#pragma once

#include <functional>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "doppio/proto/io.h"
#include "doppio/runtime/profile/observer.h"
#include "doppio/runtime/tensor/tensor.h"

namespace doppio {

class Predictor {
 public:
  // Runs `init_net`, once.
  Predictor(const NetDef& init_net, const NetDef& predict_net);
  // With the weights of a safetensors file, as LoadWeights reads it.
  static Predictor FromWeights(const std::string& path, const NetDef& predict_net);
  Predictor(Predictor&&) noexcept;
  Predictor& operator=(Predictor&&) noexcept;
  ~Predictor();

  // Returns the outputs, which no later call changes. Whatever the net reads and `inputs` does not
  // give is a weight: it has the init net's value, and the net must not write to it.
  std::vector<Tensor> RunByName(std::map<std::string, Tensor> inputs);

  // The inputs go, in the order of external_input, to the blobs that the init net leaves unset. If
  // it sets them all, as exporters do with placeholders, they go to the first ones listed. Throws
  // where that would replace a weight.
  std::vector<Tensor> Run(std::vector<Tensor> inputs);

  // The net's external_output, or else the blobs that nothing reads afterwards.
  const std::vector<std::string>& output_names() const;

  // As for a Workspace.
  Profile Benchmark(std::map<std::string, Tensor> inputs, const BenchmarkOptions& options = {});
  void Observe(std::shared_ptr<Observer> observer);
  void SetThreads(int threads);
  void SetCancelCallback(std::function<bool()> cancelled);

 private:
  struct State;
  explicit Predictor(std::unique_ptr<State> state);

  std::unique_ptr<State> state_;
};

}  // namespace doppio
