#include "doppio/workspace/nested_net.h"
#include "doppio/workspace/registry.h"

namespace doppio::internal {
namespace {

struct If {
  static constexpr std::string_view kName = "If";
  static constexpr std::string_view kDoc = "Runs one of two nets, on the blobs of the workspace.";
  Subnet then_net;
  Subnet else_net;
  // By the condition. Each is made when it is first taken, since its inputs need not exist before.
  std::array<std::shared_ptr<Net>, 2> nets;
  std::array<std::shared_ptr<NestedNet>, 2> compiled_nets;

  void Describe(Schema& op) {
    op.Input("condition", TypeList<bool>(), "One element.");
    op.AnyInputs("read", kAnyType, "What the nets read. It need not be listed.");
    op.AnyOutputs("written", "What they write. Likewise.");
    op.Arg("then_net", then_net, "Required.");
    op.Arg("else_net", else_net, "For a false condition.");
  }

  void Run(const WorkspaceOpContext& context) {
    Require(then_net != nullptr, "needs the argument then_net");
    const bool taken = ReadFlag(context.inputs[0]->tensor(), context.names.inputs[0]);
    const std::string_view argument = taken ? "then_net" : "else_net";
    const NetDef& branch = taken ? *then_net : else_net ? *else_net : NetDef::default_instance();
    try {
      if (context.nested != nullptr)
        return RunCompiled(context, argument, branch, compiled_nets[taken]);
      if (!nets[taken])
        nets[taken] = std::make_shared<Net>(OnDeviceOf(context, branch), context.environment);
      nets[taken]->Run();
    } catch (const OperatorError& error) {
      Fail("in {}: {}", argument, error.what());
    }
  }

  // The outputs are all that either branch writes, but only those that are read get a value.
  static void RunCompiled(const WorkspaceOpContext& context, std::string_view argument,
                          const NetDef& branch, std::shared_ptr<NestedNet>& net) {
    const std::vector<int>& used = context.nested->used_outputs();
    if (!net) {
      Names results;
      for (const int output : used) results.push_back(context.names.outputs[output]);
      net = MakeNestedNet(context, argument, branch, {}, results);
    }
    net->Run({}, {});
    for (size_t i = 0; i < used.size(); ++i) {
      const Tensor& result = net->Result(i);
      Blob& output = *context.outputs[used[i]];
      if (net->OwnsResult(i) || result.dtype() == DType::kUndefined) {
        output.Set(Borrowed(result.spec(), result.data(), result.device()));
      } else {
        output.Assign(result);  // The arena may soon give an input's memory to another value.
      }
    }
  }

  SpecsByName InferNested(const InferNet& infer) const {
    SpecsByName specs = infer(then_net ? *then_net : NetDef::default_instance());
    SpecsByName agreed;
    for (const auto& [name, spec] : infer(else_net ? *else_net : NetDef::default_instance())) {
      if (specs[name] == spec) agreed[name] = spec;
    }
    return agreed;
  }

  static void Gradient(Backward& g) {
    g.EmitWithBackwardNets(kName, {Backward::In(0)}, {"then_net", "else_net"});
  }
};

struct Free {
  static constexpr std::string_view kName = "Free";
  static constexpr std::string_view kDoc = "Frees the memory of blobs, and leaves them no value.";
  static constexpr bool kOnlyItsBlobs = true;

  static void Describe(Schema& op) {
    op.Inputs("blobs", kAnyType, "Any values.");
    op.Outputs("same", "The same blobs.");
  }

  static void Run(const WorkspaceOpContext& context) {
    Require(context.names.inputs == context.names.outputs, "its outputs must be its inputs");
    for (Blob* blob : context.outputs) {
      blob->Clear();
      context.environment.device_copies.Free(*blob);
    }
  }
};

}  // namespace

std::span<const OpEntry> ControlOps() { return kWorkspaceOps<If, Free>; }

}  // namespace doppio::internal
