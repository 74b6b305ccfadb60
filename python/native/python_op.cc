#include "doppio/python/native/python_op.h"

#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include <numeric>

#include "doppio/python/native/arrays.h"
#include "doppio/python/native/signals.h"
#include "doppio/runtime/net/workspace_op.h"
#include "doppio/workspace/registry.h"

namespace doppio::python {
namespace {

using internal::Blob;
using internal::WorkspaceOpContext;

// Carries a function's exception to the caller, from any thread. As a Cancelled it is not reworded.
struct RaisedInPython : Cancelled {
  explicit RaisedInPython(nb::python_error&& raised)
      : Cancelled("a Python operator has raised an exception"),
        error(std::make_shared<nb::python_error>(std::move(raised))) {}

  std::shared_ptr<nb::python_error> error;
};

// The workspace as a function sees it, for the length of one call.
class OperatorBlobs {
 public:
  explicit OperatorBlobs(const WorkspaceOpContext& context) : context_(&context) {}
  void End() { context_ = nullptr; }

  nb::object Fetch(const std::string& name) const {
    Require(HasValue(name), "blob '{}' has no value yet", name);
    return ToNumpy(ToRead(name).tensor().To({}));
  }

  // It goes to the device of the next operator that reads it, so `gpu` changes nothing.
  void Feed(const std::string& name, nb::handle value, std::optional<int> /*gpu*/) const {
    const BorrowedArray array(value);
    const Tensor borrowed = array.AsTensor();
    Blob* output = Among(name, context().names.outputs, context().outputs);
    const internal::LibraryCall call;
    (output != nullptr ? *output : table().FindOrAdd(name)).Assign(borrowed);
  }

  bool HasValue(const std::string& name) const {
    return ToRead(name).tensor().dtype() != DType::kUndefined;
  }
  bool HasBlob(std::string_view name) const { return table().Find(name) != nullptr; }
  void CreateBlob(std::string_view name) const { table().FindOrAdd(name); }
  std::vector<std::string> Blobs() const { return table().Names(); }

  void RunNetOnce(const nb::bytes& bytes) const {
    const NetDef net = NetFrom(bytes);
    internal::Environment& workspace = environment();
    const ReleasedGil released;
    const internal::LibraryCall call;
    internal::Net(net, workspace).Run();
  }

 private:
  const WorkspaceOpContext& context() const {
    Require(context_ != nullptr && thread_ == internal::ThisThreadId(),
            "a Python operator's tensors and workspace can be used only during its call");
    return *context_;
  }

  internal::Environment& environment() const {
    Require(!context().renamed, "in a Predictor, a Python operator has only its own blobs");
    return context().environment;
  }
  internal::BlobTable& table() const { return *environment().blobs; }

  static Blob* Among(const std::string& name, const internal::Names& names,
                     std::span<Blob* const> blobs) {
    const auto found = std::ranges::find(names, name);
    return found != names.end() ? blobs[found - names.begin()] : nullptr;
  }

  const Blob& ToRead(const std::string& name) const {
    const Blob* blob = Among(name, context().names.inputs, context().inputs);
    if (blob == nullptr) blob = Among(name, context().names.outputs, context().outputs);
    return blob != nullptr ? *blob : table().Get(name);
  }

  const WorkspaceOpContext* context_;
  uint64_t thread_ = internal::ThisThreadId();
};

// Lets the function use the workspace that this thread is running, as a signal handler may.
class FunctionCall {
 public:
  FunctionCall() { on_a_plans_thread |= PyGILState_GetThisThreadState() == nullptr; }
  FunctionCall(const FunctionCall&) = delete;
  ~FunctionCall() { on_a_plans_thread = outer_; }

 private:
  bool outer_ = on_a_plans_thread;
  Interruption interruption_;
  ScopedInterruption scope_{&interruption_};
  internal::SafeRegion application_;
};

struct CallsPython {
  std::string token;
  Integers grad_output_indices;
  Integers grad_input_indices;
  std::string pickled_builder;

  void Describe(Schema& op) {
    op.AnyInputs("inputs", kAnyType, "Any tensors.");
    op.AnyOutputs("outputs", "What the function writes.");
    op.Arg("token", token, "The name that net.Python has given the function.");
    op.Arg("grad_output_indices", grad_output_indices,
           "The outputs whose gradients the gradient takes; all if empty.");
    op.Arg("grad_input_indices", grad_input_indices, "The inputs that get one; all if empty.");
    op.Arg("pickled_builder", pickled_builder, "Refused: a net must not bring code along.");
  }

  void Call(const WorkspaceOpContext& context, bool gradient) const {
    Require(pickled_builder.empty(),
            "pickled_builder is refused, since it could run any code; use net.Python");
    const FunctionCall call;
    std::optional<nb::gil_scoped_acquire> gil;
    EnterPython([&] { gil.emplace(); });
    const nb::object blobs = nb::cast(OperatorBlobs(context));
    const std::unique_ptr<OperatorBlobs, decltype([](OperatorBlobs* b) { b->End(); })> ends(
        nb::cast<OperatorBlobs*>(blobs));
    try {
      const nb::object run = nb::module_::import_("doppio._python_op").attr("run");
      const nb::object name = StrOf(token);
      const nb::object inputs = nb::cast(context.names.inputs);
      const nb::object outputs = nb::cast(context.names.outputs);
      EnterPython([&] { run(name, gradient, blobs, inputs, outputs); });
    } catch (nb::python_error& error) {
      throw RaisedInPython(std::move(error));
    }
  }
};

struct PythonGradient : CallsPython {
  static constexpr std::string_view kName = "PythonGradient";
  static constexpr std::string_view kDoc = "Calls the gradient of a Python operator's function.";

  void Run(const WorkspaceOpContext& context) const { Call(context, /*gradient=*/true); }
};

struct Python : CallsPython {
  static constexpr std::string_view kName = "Python";
  static constexpr std::string_view kDoc = "Calls a Python function. net.Python adds it to a net.";

  void Run(const WorkspaceOpContext& context) const { Call(context, /*gradient=*/false); }

  static Integers Chosen(std::string_view argument, Integers indices, int count) {
    for (const int64_t index : indices)
      Require(index >= 0 && index < count, "{} has {}, but there are {}", argument, index, count);
    if (!indices.empty()) return indices;
    indices.resize(count);
    std::iota(indices.begin(), indices.end(), 0);
    return indices;
  }

  void Gradient(Backward& g) const {
    std::vector<GradientBlob> inputs;
    std::vector<GradientBlob> outputs;
    inputs.reserve(g.input_count() + 2 * g.output_count());
    for (int i = 0; i < g.input_count(); ++i) inputs.push_back(Backward::In(i));
    for (int i = 0; i < g.output_count(); ++i) inputs.push_back(Backward::Out(i));
    for (const int64_t i : Chosen("grad_output_indices", grad_output_indices, g.output_count()))
      inputs.push_back(Backward::GradOut(static_cast<int>(i)));
    for (const int64_t i : Chosen("grad_input_indices", grad_input_indices, g.input_count()))
      outputs.push_back(Backward::GradIn(static_cast<int>(i)));
    g.Emit(PythonGradient::kName, std::move(inputs), std::move(outputs));
  }
};

}  // namespace

void BindPythonOperator(nb::module_& module) {
  internal::GlobalRegistry().Add(internal::kWorkspaceOps<Python, PythonGradient>);
  nb::register_exception_translator([](const std::exception_ptr& thrown, void*) {
    try {
      std::rethrow_exception(thrown);
    } catch (const RaisedInPython& raised) {
      raised.error->restore();
    }
  });
  nb::class_<OperatorBlobs>(module, "OperatorBlobs")
      .def("fetch", &OperatorBlobs::Fetch)
      .def("feed", &OperatorBlobs::Feed, nb::arg(), nb::arg().none(), nb::arg().none())
      .def("has_value", &OperatorBlobs::HasValue)
      .def("has_blob", &OperatorBlobs::HasBlob)
      .def("create_blob", &OperatorBlobs::CreateBlob)
      .def("blobs", &OperatorBlobs::Blobs)
      .def("run_net_once", &OperatorBlobs::RunNetOnce);
}

}  // namespace doppio::python
