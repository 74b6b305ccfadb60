#include "doppio/workspace/workspace.h"

#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include "doppio/python/native/arrays.h"
#include "doppio/python/native/file_policy.h"
#include "doppio/python/native/python_op.h"
#include "doppio/python/native/runs.h"
#include "doppio/runtime/tensor/quantized_tensor.h"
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

}  // namespace doppio::python
