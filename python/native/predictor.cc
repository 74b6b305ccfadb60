#include "doppio/workspace/predictor.h"

#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include <forward_list>

#include "doppio/compiler/passes/precision.h"
#include "doppio/python/native/gpu_array.h"
#include "doppio/python/native/onnx.h"
#include "doppio/python/native/runs.h"
#include "doppio/python/native/torch.h"

namespace doppio::python {
namespace {

// Python's threads all use a Predictor at once.
class SharedPredictor {
 public:
  explicit SharedPredictor(Predictor predictor) : predictor_(std::move(predictor)) {}

  template <class Action>
  auto Use(const Action& action) {
    const ReleasedGil released;
    predictor_.SetThreads(run_threads);
    return action(predictor_);
  }

  Device device() const { return predictor_.device(); }

 private:
  Predictor predictor_;
};

// -1 is the CPU.
std::optional<Device> DeviceNumbered(std::optional<int> gpu) {
  if (!gpu) return std::nullopt;
  return *gpu == -1 ? Device() : Device{DeviceType::kCuda, *gpu};
}

// The arrays of one call. The first that is on the Predictor's GPU gives the call its stream, and
// the results their type.
class CallArrays {
 public:
  CallArrays(Device device, std::optional<bool> keep_on_gpu) : device_(device), keep_(keep_on_gpu) {
    Require(keep_ != true || device.is_cuda(), "keep_on_gpu needs a Predictor on a GPU");
  }

  Tensor Borrow(nb::handle object) {
    const BorrowedArray& array = borrowed_.emplace_front(object);
    const TensorView& view = array.view();
    if (!device_.is_cuda() || view.device != device_) return array.AsTensor();
    if (!stream_) std::tie(stream_, torch_) = std::pair(array.stream(), Torch::Of(object));
    if (array.stream().handle != stream_->handle) array.stream().Wait(device_);
    return internal::Borrowed(view.spec, view.data, view.device);
  }

  // Once all have been borrowed.
  CallOptions Options() {
    constexpr intptr_t kDefaultStream = 1;
    const bool keep = keep_.value_or(stream_.has_value());
    if (keep && !stream_) stream_ = CallersStream{kDefaultStream, nb::none()};
    return {keep ? device_ : Device(),
            stream_ ? CudaStreamHandle(stream_->pointer()) : std::nullopt};
  }

  nb::list HandOver(std::vector<Tensor> results) const {
    nb::list arrays;
    for (Tensor& result : results) {
      if (!stream_ || !result.device().is_cuda()) {
        arrays.append(ToNumpy(std::move(result)));
      } else {
        arrays.append(torch_ != nullptr ? torch_->ToTensor(std::move(result), *stream_)
                                        : ToArray(std::move(result), *stream_));
      }
    }
    return arrays;
  }

 private:
  Device device_;
  std::optional<bool> keep_;
  std::forward_list<BorrowedArray> borrowed_;
  std::optional<CallersStream> stream_;
  const Torch* torch_ = nullptr;
};

nb::list RunByPosition(SharedPredictor& self, const nb::list& arrays,
                       std::optional<bool> keep_on_gpu) {
  CallArrays call(self.device(), keep_on_gpu);
  std::vector<Tensor> inputs;
  for (const nb::handle array : arrays) inputs.push_back(call.Borrow(array));
  const CallOptions options = call.Options();
  return call.HandOver(
      self.Use([&](Predictor& predictor) { return predictor.Run(std::move(inputs), options); }));
}

nb::list RunByName(SharedPredictor& self, const nb::dict& arrays, std::optional<bool> keep_on_gpu) {
  CallArrays call(self.device(), keep_on_gpu);
  std::map<std::string, Tensor> inputs;
  for (const auto [name, array] : arrays) inputs[nb::cast<std::string>(name)] = call.Borrow(array);
  const CallOptions options = call.Options();
  return call.HandOver(
      self.Use([&](Predictor& predictor) { return predictor.RunByName(inputs, options); }));
}

// Tensors over the arrays, which `borrowed` keeps in place.
std::map<std::string, Tensor> BorrowAll(const nb::dict& arrays,
                                        std::forward_list<BorrowedArray>& borrowed) {
  std::map<std::string, Tensor> tensors;
  for (const auto [name, array] : arrays)
    tensors[nb::cast<std::string>(name)] = borrowed.emplace_front(array).AsTensor();
  return tensors;
}

Profile ComparePrecisionOf(SharedPredictor& self, const nb::dict& arrays,
                           const PrecisionOptions& lower, std::optional<double> max_error,
                           std::optional<int64_t> warmup, std::optional<int64_t> runs,
                           nb::handle progress) {
  std::forward_list<BorrowedArray> borrowed;
  const std::map<std::string, Tensor> inputs = BorrowAll(arrays, borrowed);
  PrecisionComparisonOptions options = {lower, max_error, {warmup, runs}};
  if (!progress.is_none()) {
    options.progress = [progress](size_t done, size_t layers) {
      EnterPython([&] {
        const nb::gil_scoped_acquire gil;
        progress(done, layers);
      });
    };
  }
  return self.Use(
      [&](Predictor& predictor) { return predictor.ComparePrecision(inputs, options); });
}

}  // namespace

// A Predictor writes to no input, and reads none after the call, so arrays are only borrowed.
void BindPredictor(nb::module_& module) {
  nb::class_<PrecisionOptions>(module, "PrecisionOptions")
      .def("__init__", [](PrecisionOptions* self, std::string_view precision,
                          std::vector<std::string> keep_float32) {
        new (self) PrecisionOptions{internal::ParsePrecision(precision), std::move(keep_float32)};
      });
  nb::class_<SharedPredictor>(module, "Predictor")
      .def(
          "__init__",
          [](SharedPredictor* self, const nb::bytes& init, const nb::bytes& predict,
             const PrecisionOptions& precision, std::optional<int> gpu) {
            const NetDef init_net = NetFrom(init);
            const NetDef predict_net = NetFrom(predict);
            const ReleasedGil released;
            new (self)
                SharedPredictor(Predictor(init_net, predict_net, precision, DeviceNumbered(gpu)));
          },
          nb::arg(), nb::arg(), nb::arg(), nb::arg().none())
      .def_static(
          "from_weights",
          [](const nb::bytes& path, const nb::bytes& predict, const PrecisionOptions& precision,
             std::optional<int> gpu) {
            const std::string file = TextOf(path);
            const NetDef predict_net = NetFrom(predict);
            const ReleasedGil released;
            return new SharedPredictor(
                Predictor::FromWeights(file, predict_net, precision, DeviceNumbered(gpu)));
          },
          nb::arg(), nb::arg(), nb::arg(), nb::arg().none())
      .def_static(
          "from_onnx",
          [](const nb::bytes& source, bool is_path, const PrecisionOptions& precision,
             std::optional<int> gpu) {
            OnnxModel model = OnnxFrom(source, is_path);
            const ReleasedGil released;
            return new SharedPredictor(Predictor(std::move(model), precision, DeviceNumbered(gpu)));
          },
          nb::arg(), nb::arg(), nb::arg(), nb::arg().none())
      .def("inputs",
           [](SharedPredictor& self) {
             return ToPython(self.Use([](Predictor& predictor) { return predictor.inputs(); }));
           })
      .def("outputs",
           [](SharedPredictor& self) {
             return ToPython(self.Use([](Predictor& predictor) { return predictor.outputs(); }));
           })
      .def("run", RunByPosition, nb::arg(), nb::arg().none())
      .def("run_by_name", RunByName, nb::arg(), nb::arg().none())
      .def("use_cuda_graphs",
           [](SharedPredictor& self, bool use) {
             self.Use([&](Predictor& predictor) { predictor.UseCudaGraphs(use); });
           })
      .def(
          "profile",
          [](SharedPredictor& self, const nb::dict& arrays, std::optional<int64_t> warmup,
             std::optional<int64_t> runs, std::optional<bool> calibrate) {
            std::forward_list<BorrowedArray> borrowed;
            std::map<std::string, Tensor> inputs = BorrowAll(arrays, borrowed);
            return self.Use([&](Predictor& predictor) {
              return predictor.Benchmark(
                  inputs, {.warmup = warmup, .iterations = runs, .calibrate = calibrate});
            });
          },
          nb::arg(), nb::arg().none(), nb::arg().none(), nb::arg().none())
      .def("compare_precision", &ComparePrecisionOf, nb::arg(), nb::arg(), nb::arg().none(),
           nb::arg().none(), nb::arg().none(), nb::arg().none())
      .def(
          "observe",
          [](SharedPredictor& self, const SharedSampler* sampler) {
            self.Use([&](Predictor& predictor) { predictor.Observe(ObserverOf(sampler)); });
          },
          nb::arg().none());
}

}  // namespace doppio::python
