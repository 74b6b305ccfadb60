#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include "doppio/base/log.h"
#include "doppio/python/native/arrays.h"
#include "doppio/python/native/python_op.h"
#include "doppio/python/native/runs.h"
#include "doppio/runtime/cpu/threads.h"
#include "doppio/runtime/net/random_seed.h"
#include "doppio/runtime/op/parsed_op.h"
#include "doppio/workspace/data_parallel.h"
#include "doppio/workspace/operators.h"
#include "doppio/workspace/registry.h"
#include "doppio/workspace/workspace.h"

namespace doppio::python {
namespace {

void TranslateErrors(nb::module_& module) {
  const nb::object type = nb::steal(PyErr_NewExceptionWithDoc(
      "doppio.Error", "Bad input. The workspace stays usable.", PyExc_RuntimeError, nullptr));
  module.attr("Error") = type;
  nb::register_exception_translator(
      [](const std::exception_ptr& thrown, void* error_type) {
        try {
          std::rethrow_exception(thrown);
        } catch (const Cancelled&) {
          // The safepoint has left the signal handler's exception set.
        } catch (const Error& error) {
          PyErr_SetObject(static_cast<PyObject*>(error_type), StrOf(error.what()).ptr());
        }
      },
      type.ptr());
}

void SendWarningsToLogging() {
  SetWarningSink([](std::string_view message) {
    if (Py_IsInitialized() == 0) return;
    std::optional<nb::gil_scoped_acquire> acquired;
    EnterPython([&] {
      acquired.emplace();
      const nb::object logger = nb::module_::import_("logging").attr("getLogger")("doppio");
      logger.attr("warning")("%s", StrOf(message));
    });
  });
}

using NamedSeeds = std::vector<std::pair<std::string, std::optional<std::string>>>;

std::vector<GradientSeed> SeedsFrom(const NamedSeeds& given) {
  std::vector<GradientSeed> seeds;
  for (const auto& [blob, gradient] : given) seeds.emplace_back(blob).gradient = gradient;
  return seeds;
}

// Returns the net with its backward pass, the dense gradients and the sparse ones.
auto WithGradientOperators(const nb::bytes& bytes, const NamedSeeds& seeds) {
  NetDef net = NetFrom(bytes);
  const Gradients gradients = AddSparseGradientOperators(net, SeedsFrom(seeds));
  std::map<std::string, std::pair<std::string, std::string>> slices;
  for (const auto& [blob, slice] : gradients.sparse) slices[blob] = {slice.indices, slice.values};
  return std::tuple(BytesOf(net.SerializeAsString()), gradients.dense, slices);
}

// Returns a net of just the new operators, and the gradients. So the forward net has to name all
// the outputs that they need.
auto GradientOperators(const nb::bytes& bytes, const NamedSeeds& seeds) {
  NetDef net = NetFrom(bytes);
  const int forward = net.op_size();
  const GradientMap gradients = AddGradientOperators(net, SeedsFrom(seeds));
  NetDef backward;
  backward.mutable_op()->Swap(net.mutable_op());
  backward.mutable_op()->DeleteSubrange(0, forward);
  return std::tuple(BytesOf(backward.SerializeAsString()), gradients);
}

std::pair<nb::bytes, nb::bytes> DataParallelNets(const nb::bytes& init, const nb::bytes& train) {
  NetDef init_net = NetFrom(init);
  NetDef train_net = NetFrom(train);
  MakeDataParallel(init_net, train_net);
  return {BytesOf(init_net.SerializeAsString()), BytesOf(train_net.SerializeAsString())};
}

int64_t RequiredOutputs(std::string_view type) {
  internal::Signature signature;
  Schema schema(signature, std::nullopt);
  internal::GlobalRegistry().Find(type).create()->Describe(schema);
  return std::count_if(signature.outputs.begin(), signature.outputs.end(),
                       [](const auto& port) { return port.required(); });
}

// The blobs of which the net reads more than the shape.
std::vector<std::string> ValuesRead(const nb::bytes& bytes) {
  std::vector<std::string> names;
  const NetDef net = NetFrom(bytes);
  for (int index = 0; index < net.op_size(); ++index) {
    const internal::ParsedOp op(net.op(index), index, internal::GlobalRegistry());
    for (int i = 0; i < std::ssize(op.inputs()); ++i) {
      if (!op.signature().input(i).shape_only) names.push_back(op.inputs()[i]);
    }
  }
  return names;
}

void SetThreads(int threads) {
  Workspace().SetThreads(threads);  // Checks the range.
  run_threads = threads;
}

}  // namespace

NB_MODULE(_native, module) {
  nb::set_leak_warnings(false);  // Workspaces are often still alive when the interpreter ends.
  ImportNumpy();
  TranslateErrors(module);
  SendWarningsToLogging();
  WatchSignals();
  module.attr("version") = DOPPIO_VERSION;
  module.def("load_operators", [](const nb::bytes& path) { LoadOperators(TextOf(path)); });
  module.def("set_memory_limit", SetMemoryLimit);
  module.def("set_seed", SetSeed, nb::arg().none());
  module.def("is_operator", IsOperator);
  module.def("list_operators", ListOperators);
  module.def("describe_operator", DescribeOperator);
  module.def("required_outputs", RequiredOutputs);
  module.def("with_gradient_operators", WithGradientOperators);
  module.def("gradient_operators", GradientOperators);
  module.def("values_read", ValuesRead);
  module.def("data_parallel_nets", DataParallelNets);
  module.def("rank", Rank, nb::call_guard<ReleasedGil>());
  module.def("rank_count", RankCount, nb::call_guard<ReleasedGil>());
  module.def("cuda_device_count", CudaDeviceCount);
  module.def("set_threads", SetThreads);
  module.def("threads", [] { return internal::ScopedThreads(run_threads).count(); });
  BindProfile(module);
  BindWorkspace(module);
  BindPredictor(module);
  BindOnnx(module);
  BindFunction(module);
  BindPythonOperator(module);
  BindEager(module);
  BindGpuArray(module);
  BindCheckpoint(module);
  BindDatabases(module);
}

}  // namespace doppio::python
