// Inference with fixed weights:
//
//   doppio::Predictor predictor(doppio::ReadNet("init_net.pb"), doppio::ReadNet("predict_net.pb"));
//   const std::vector<doppio::Tensor> outputs = predictor.RunByName({{"data", image}});
//
// Unlike a Workspace it promises only the net's outputs. So it compiles the net, at the first
// call, for inputs of any size: see docs/predictor.md. It shares nothing with any workspace.
//
// Threads: any number may call it at once. They share one copy of the weights, and each call in
// progress has activations of its own, which are kept for later calls. A call also uses the
// kernels' threads, so with a caller on every core, call SetThreads(1). The observer and the cancel
// callback are called by one thread at a time. The process may fork or exit during a call.
//
// Precision: it computes in the net's own types, unless PrecisionOptions ask for 16 bits.
//
// Devices: it runs on the `device` that it is given, or else where the net's device_option says.
// Inputs and outputs may be on any device. See docs/gpu-predictor.md.
//
// Errors: bad input throws Error and leaves it usable.
#pragma once

#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "doppio/compiler/onnx/model.h"
#include "doppio/proto/io.h"
#include "doppio/runtime/net/precision.h"
#include "doppio/runtime/net/random_seed.h"
#include "doppio/runtime/profile/observer.h"
#include "doppio/runtime/tensor/view.h"
#include "doppio/workspace/roofline.h"

namespace doppio {

// A cudaStream_t of the Predictor's GPU. A call reads and writes device memory after the work that
// is queued on it. Without one, that work must be complete.
using CudaStreamHandle = std::optional<void*>;

struct CallOptions {
  // Strings, objects and quantised tensors stay on the CPU.
  Device output_device;
  // Outputs on its GPU are freed in its order, so it must outlive them.
  CudaStreamHandle stream;
};

class Predictor {
 public:
  // Runs `init_net`, once. Neither net is needed afterwards.
  Predictor(const NetDef& init_net, const NetDef& predict_net,
            const PrecisionOptions& precision = {}, std::optional<Device> device = {});
  // With the weights of a safetensors file, as LoadWeights reads it.
  static Predictor FromWeights(const std::string& path, const NetDef& predict_net,
                               const PrecisionOptions& precision = {},
                               std::optional<Device> device = {});
  // A call may give only the model's inputs, with the types and the fixed sizes that it declares.
  explicit Predictor(OnnxModel model, const PrecisionOptions& precision = {},
                     std::optional<Device> device = {});
  static Predictor FromOnnx(const std::string& path, const PrecisionOptions& precision = {},
                            std::optional<Device> device = {}) {
    return Predictor(ReadOnnx(path), precision, device);
  }
  Predictor(Predictor&&) noexcept;
  Predictor& operator=(Predictor&&) noexcept;
  ~Predictor();

  // Returns the outputs, which no later call changes. Whatever the net reads and `inputs` does not
  // give is a weight: it has the init net's value, and the net must not write to it.
  std::vector<Tensor> RunByName(const std::map<std::string, Tensor>& inputs,
                                const CallOptions& options = {});

  // The inputs go, in the order of external_input, to the blobs that the init net leaves unset. If
  // it sets them all, as exporters do with placeholders, they go to the first ones listed. Throws
  // where that would replace a weight.
  std::vector<Tensor> Run(std::vector<Tensor> inputs, const CallOptions& options = {});

  // As RunByName, over the application's memory: the net reads `inputs` where they lie, and its
  // last operators write straight to `outputs`, which are in the order of output_names. Throws
  // unless each has its result's type and shape, and overlaps no other output and no input. A
  // net on a GPU copies both.
  void RunInto(const std::map<std::string, TensorView>& inputs,
               const std::vector<MutableTensorView>& outputs, CudaStreamHandle stream = {});

  // The first GPU that the net runs on, or else the CPU.
  Device device() const;

  // With false, a net on a GPU is never captured as a CUDA graph.
  void UseCudaGraphs(bool use);

  // The net's external_output, or else the blobs that nothing reads afterwards.
  const std::vector<std::string>& output_names() const;

  // The inputs in the order in which Run takes them, and the outputs. Only an ONNX model declares
  // their types and shapes.
  const std::vector<ValueInfo>& inputs() const;
  const std::vector<ValueInfo>& outputs() const;

  // Profiles the net in a lower precision, and sets Profile::precision_comparison: each layer's
  // time won and error caused, and which to keep in float32. It compiles the net once for each
  // layer. The Predictor must be in float32, and stays so.
  Profile ComparePrecision(const std::map<std::string, Tensor>& inputs,
                           const PrecisionComparisonOptions& options = {});

  // As for a Workspace.
  Profile Benchmark(const std::map<std::string, Tensor>& inputs,
                    const BenchmarkOptions& options = {});
  void Observe(std::shared_ptr<Observer> observer);
  void SetThreads(int threads);
  void SetCancelCallback(std::function<bool()> cancelled);

 private:
  struct State;
  explicit Predictor(std::unique_ptr<State> state);

  std::unique_ptr<State> state_;
};

}  // namespace doppio
