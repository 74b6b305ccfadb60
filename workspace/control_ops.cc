#include "doppio/base/lists.h"
#include "doppio/runtime/net/placement.h"
#include "doppio/runtime/net/workspace_op.h"
#include "doppio/workspace/registry.h"

namespace doppio::internal {
namespace {

// In a compiled net the blobs have other names, so the branches get a table of their own. These
// two move the values there and back.
void PassInputs(const WorkspaceOpContext& context, Environment& inner) {
  inner.threads = context.environment.threads;
  for (const std::string& name : context.names.outputs) inner.blobs->Own(name).Clear();
  for (size_t i = 0; i < context.inputs.size(); ++i) {
    const std::string& name = context.names.inputs[i];
    const Tensor& value = context.inputs[i]->tensor();
    const bool written =
        Contains(context.names.outputs, name) && value.dtype() != DType::kUndefined;
    inner.blobs->Own(name).Set(written ? value.To(value.device())
                                       : Borrowed(value.spec(), value.data(), value.device()));
  }
}

void TakeOutputs(const WorkspaceOpContext& context, Environment& inner) {
  for (size_t i = 0; i < context.outputs.size(); ++i)
    context.outputs[i]->Set(inner.blobs->Own(context.names.outputs[i]).Take());
}

struct If {
  static constexpr std::string_view kName = "If";
  static constexpr std::string_view kDoc = "Runs one of two nets, on the blobs of the workspace.";
  Subnet then_net;
  Subnet else_net;
  std::shared_ptr<Environment> inner;  // Only in a compiled net.
  // By the condition. Each is made when it is first taken, since its inputs need not exist before.
  std::array<std::shared_ptr<Net>, 2> nets;

  void Describe(Schema& op) {
    op.Input("condition", TypeList<bool>(), "One element.");
    op.AnyInputs("read", kAnyType, "What the nets read. It need not be listed.");
    op.AnyOutputs("written", "What they write. Likewise.");
    op.Arg("then_net", then_net, "Required.");
    op.Arg("else_net", else_net, "For a false condition.");
  }

  void Run(const WorkspaceOpContext& context) {
    Require(then_net != nullptr, "needs the argument then_net");
    if (context.renamed && !inner) {
      inner = std::make_shared<Environment>(
          context.environment.WithBlobs(std::make_shared<BlobTable>()));
    }
    const bool taken = ReadFlag(context.inputs[0]->tensor(), context.names.inputs[0]);
    if (inner) PassInputs(context, *inner);
    if (taken || else_net) RunBranch(taken, context);
    if (inner) TakeOutputs(context, *inner);
  }

  void RunBranch(bool taken, const WorkspaceOpContext& context) try {
    if (!nets[taken]) {
      NetDef def = taken ? *then_net : *else_net;
      if (!def.device_option().has_device_type())
        SetDevice(context.device, *def.mutable_device_option());
      nets[taken] = std::make_shared<Net>(def, inner ? *inner : context.environment);
    }
    nets[taken]->Run();
  } catch (const OperatorError& error) {
    Fail("in {}: {}", taken ? "then_net" : "else_net", error.what());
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

}  // namespace

std::span<const OpEntry> ControlOps() { return kWorkspaceOps<If>; }

}  // namespace doppio::internal
