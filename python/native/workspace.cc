#include "doppio/workspace/workspace.h"

#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include <forward_list>

#include "doppio/compiler/passes/precision.h"
#include "doppio/python/native/arrays.h"
#include "doppio/python/native/file_policy.h"
#include "doppio/python/native/onnx.h"
#include "doppio/python/native/python_op.h"
#include "doppio/python/native/runs.h"
#include "doppio/runtime/net/placement.h"
#include "doppio/runtime/tensor/quantized_tensor.h"
#include "doppio/workspace/predictor.h"
#include "doppio/workspace/weights.h"

namespace doppio::python {
namespace {

// A TensorProto.DataType number and the dimensions.
using PlainSpec = std::pair<int64_t, std::vector<int64_t>>;
using PlainSpecs = std::map<std::string, PlainSpec>;

// A Workspace that Python's threads take turns with.
class SharedWorkspace {
 public:
  explicit SharedWorkspace(Workspace workspace) : workspace_(std::move(workspace)) {}

  template <class Action>
  auto Use(const Action& action) {
    Require(!on_a_plans_thread,
            "in a concurrent step of a plan, a Python operator needs pass_workspace to use blobs");
    return access_.Run([&] {
      workspace_.SetThreads(run_threads);
      return action(workspace_);
    });
  }

  // For what would free a net or an observer that the interrupted call is using.
  void RequireNotInterrupted(const char* what) const {
    Require(!access_.held_by_this_thread(),
            "a signal handler cannot {} during a run, nor can a Python operator", what);
  }

 private:
  Workspace workspace_;
  ExclusiveAccess access_;
};

// They all use a Predictor at once.
class SharedPredictor {
 public:
  explicit SharedPredictor(Predictor predictor) : predictor_(std::move(predictor)) {}

  template <class Action>
  auto Use(const Action& action) {
    const ReleasedGil released;
    predictor_.SetThreads(run_threads);
    return action(predictor_);
  }

 private:
  Predictor predictor_;
};

// `gpu` is -1 for the CPU. Without it, the blob goes where the array is.
void Feed(SharedWorkspace& self, std::string_view name, nb::handle value, std::optional<int> gpu) {
  const BorrowedArray array(value);
  const Tensor borrowed = array.AsTensor();
  const Device device = !gpu         ? borrowed.device()
                        : *gpu == -1 ? Device()
                                     : Device{DeviceType::kCuda, *gpu};
  self.Use([&](Workspace& workspace) { workspace.FeedBlob(name, borrowed, device); });
}

void RunNet(SharedWorkspace& self, std::string_view name, int64_t runs) {
  self.Use([&](Workspace& workspace) {
    for (int64_t run = 0; run < runs; ++run) workspace.RunNet(name);
  });
}

void RunPlan(SharedWorkspace& self, const nb::bytes& bytes) {
  PlanDef plan;
  if (bytes.size() > 0) internal::ParseMessage({bytes.c_str(), bytes.size()}, "plan", plan);
  self.Use([&](Workspace& workspace) { workspace.RunPlan(plan); });
}

// The report, and the mean milliseconds of the net and of each operator.
std::pair<nb::bytes, std::vector<double>> Benchmark(SharedWorkspace& self, std::string_view name,
                                                    int64_t warmup, int64_t runs,
                                                    bool per_operator) {
  const Profile profile = self.Use([&](Workspace& workspace) {
    return workspace.BenchmarkNet(name, {warmup, runs, per_operator});
  });
  std::vector<double> times = {profile.latency.mean};
  for (const OperatorProfile& op : profile.operators) times.push_back(op.time.mean);
  return {BytesOf(ToText(profile)), times};
}

Profile ProfileNet(SharedWorkspace& self, std::string_view name, std::optional<int64_t> warmup,
                   std::optional<int64_t> runs, const std::optional<std::string>& against,
                   const std::optional<nb::bytes>& verified, std::optional<bool> calibrate) {
  const std::optional<NetDef> net = verified ? std::optional(NetFrom(*verified)) : std::nullopt;
  return self.Use([&](Workspace& workspace) {
    Profile profile =
        against ? workspace.BenchmarkAgainst(name, workspace, *against, {warmup, runs})
                : workspace.BenchmarkNet(
                      name, {.warmup = warmup, .iterations = runs, .calibrate = calibrate});
    if (net) profile.accuracy = workspace.VerifyNet(*net);
    return profile;
  });
}

std::shared_ptr<Observer> ObserverOf(const SharedSampler* shared) {
  return shared != nullptr ? shared->sampler : nullptr;
}

// Tensors over the arrays, which `borrowed` keeps in place.
std::map<std::string, Tensor> BorrowAll(const nb::dict& arrays,
                                        std::forward_list<BorrowedArray>& borrowed) {
  std::map<std::string, Tensor> tensors;
  for (const auto [name, array] : arrays)
    tensors[nb::cast<std::string>(name)] = borrowed.emplace_front(array).AsTensor();
  return tensors;
}

PlainSpecs InferShapes(SharedWorkspace& self, const nb::bytes& bytes, const PlainSpecs& plain) {
  std::map<std::string, TensorSpec> given;
  for (const auto& [name, spec] : plain) {
    given[name] = {internal::DTypeFromNumber(spec.first), Shape(spec.second)};
  }
  const NetDef net = NetFrom(bytes);
  PlainSpecs inferred;
  for (const auto& [name, spec] :
       self.Use([&](Workspace& w) { return w.InferShapes(net, given); })) {
    if (spec.dtype == DType::kObject) continue;  // It has no DataType.
    inferred[name] = {static_cast<int64_t>(internal::IntegerType(spec.dtype)),
                      {spec.shape.begin(), spec.shape.end()}};
  }
  return inferred;
}

std::vector<std::string> Load(SharedWorkspace& self, const nb::bytes& path, const nb::bytes& net,
                              bool allow_incomplete) {
  return self.Use([&, path = TextOf(path), net = NetFrom(net)](Workspace& workspace) {
    return LoadWeights(path, net, workspace, {.allow_incomplete = allow_incomplete});
  });
}

// The new net, the weights that were compressed, their bytes before and after, and the report.
auto Compress(SharedWorkspace& self, const nb::bytes& bytes, const std::vector<std::string>& keep) {
  NetDef net = NetFrom(bytes);
  const Compression done =
      self.Use([&](Workspace& workspace) { return CompressPrunedLayers(net, workspace, keep); });
  return std::tuple(BytesOf(net.SerializeAsString()), done.weights, done.bytes_before,
                    done.bytes_after, ToString(done));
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

void BindWorkspace(nb::module_& module) {
  BindFilePolicy(module);
  nb::class_<SharedWorkspace>(module, "Workspace")
      .def("__init__",
           [](SharedWorkspace* self, const nb::bytes& root) {
             Workspace workspace;
             workspace.SetRootFolder(TextOf(root));
             ApplyFilePolicy(workspace);
             new (self) SharedWorkspace(std::move(workspace));
           })
      .def("feed", Feed, nb::arg(), nb::arg().none(), nb::arg().none())
      .def("fetch",
           [](SharedWorkspace& self, std::string_view name) {
             return ToNumpy(
                 self.Use([&](Workspace& workspace) { return workspace.FetchBlob(name); }));
           })
      .def("has_blob",
           [](SharedWorkspace& self, std::string_view name) {
             return self.Use([&](Workspace& workspace) { return workspace.HasBlob(name); });
           })
      .def("create_blob",
           [](SharedWorkspace& self, std::string_view name) {
             self.Use([&](Workspace& workspace) { workspace.CreateBlob(name); });
           })
      .def("blobs",
           [](SharedWorkspace& self) {
             return self.Use([](Workspace& workspace) { return workspace.Blobs(); });
           })
      .def("create_net",
           [](SharedWorkspace& self, const nb::bytes& bytes, bool overwrite) {
             if (overwrite) self.RequireNotInterrupted("overwrite a net");
             self.Use([&, net = NetFrom(bytes)](Workspace& workspace) {
               workspace.CreateNet(net, overwrite);
             });
           })
      .def("run_net_once",
           [](SharedWorkspace& self, const nb::bytes& bytes) {
             self.Use([net = NetFrom(bytes)](Workspace& workspace) { workspace.RunNetOnce(net); });
           })
      .def("run_net", RunNet)
      .def("run_plan", RunPlan)
      .def("benchmark_net", Benchmark)
      .def("profile_net", ProfileNet, nb::arg(), nb::arg().none(), nb::arg().none(),
           nb::arg().none(), nb::arg().none(), nb::arg().none())
      .def(
          "observe",
          [](SharedWorkspace& self, std::string_view name, const SharedSampler* sampler) {
            self.RequireNotInterrupted("change an observer");
            self.Use([&](Workspace& workspace) { workspace.Observe(name, ObserverOf(sampler)); });
          },
          nb::arg(), nb::arg().none())
      .def("load_weights", Load)
      .def("compress_pruned_layers", Compress)
      .def("infer_shapes", InferShapes);
}

// A Predictor writes to no input, and reads none after the call, so arrays are only borrowed.
void BindPredictor(nb::module_& module) {
  nb::class_<PrecisionOptions>(module, "PrecisionOptions")
      .def("__init__", [](PrecisionOptions* self, std::string_view precision,
                          std::vector<std::string> keep_float32) {
        new (self) PrecisionOptions{internal::ParsePrecision(precision), std::move(keep_float32)};
      });
  nb::class_<SharedPredictor>(module, "Predictor")
      .def("__init__",
           [](SharedPredictor* self, const nb::bytes& init, const nb::bytes& predict,
              const PrecisionOptions& precision) {
             const NetDef init_net = NetFrom(init);
             const NetDef predict_net = NetFrom(predict);
             const ReleasedGil released;
             new (self) SharedPredictor(Predictor(init_net, predict_net, precision));
           })
      .def_static(
          "from_weights",
          [](const nb::bytes& path, const nb::bytes& predict, const PrecisionOptions& precision) {
            const std::string file = TextOf(path);
            const NetDef predict_net = NetFrom(predict);
            const ReleasedGil released;
            return new SharedPredictor(Predictor::FromWeights(file, predict_net, precision));
          })
      .def_static(
          "from_onnx",
          [](const nb::bytes& source, bool is_path, int gpu, const PrecisionOptions& precision) {
            OnnxModel model = OnnxFrom(source, is_path);
            const ReleasedGil released;
            if (gpu >= 0) internal::PlaceOn({DeviceType::kCuda, gpu}, model.net);
            return new SharedPredictor(Predictor(std::move(model), precision));
          })
      .def("inputs",
           [](SharedPredictor& self) {
             return ToPython(self.Use([](Predictor& predictor) { return predictor.inputs(); }));
           })
      .def("outputs",
           [](SharedPredictor& self) {
             return ToPython(self.Use([](Predictor& predictor) { return predictor.outputs(); }));
           })
      .def("run",
           [](SharedPredictor& self, const nb::list& arrays) {
             std::forward_list<BorrowedArray> borrowed;
             std::vector<Tensor> inputs;
             for (const nb::handle array : arrays)
               inputs.push_back(borrowed.emplace_front(array).AsTensor());
             return ToNumpy(
                 self.Use([&](Predictor& predictor) { return predictor.Run(std::move(inputs)); }));
           })
      .def("run_by_name",
           [](SharedPredictor& self, const nb::dict& arrays) {
             std::forward_list<BorrowedArray> borrowed;
             std::map<std::string, Tensor> inputs = BorrowAll(arrays, borrowed);
             return ToNumpy(
                 self.Use([&](Predictor& predictor) { return predictor.RunByName(inputs); }));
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
