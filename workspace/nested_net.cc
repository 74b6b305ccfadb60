#include "doppio/workspace/nested_net.h"

#include <unordered_set>

#include "doppio/runtime/net/placement.h"
#include "doppio/workspace/compiled_net_pool.h"

namespace doppio::internal {

// The compilations of one nested net, for all the threads that run it.
struct NestedPool {
  NestedPool(const WorkspaceOpContext& context, NetDef def, Names outputs)
      : net(std::move(def)),
        results(std::move(outputs)),
        constants{.registry = context.environment.registry,
                  .blobs = std::make_shared<BlobTable>(),
                  .files = context.environment.files,
                  .precision = context.environment.precision},
        pool(net, results, constants, *context.nested) {}

  NetDef net;
  Names results;
  Environment constants;
  // The positions of the operator's inputs that the net needs and that are not constant.
  std::vector<size_t> captured;
  CompiledNetPool pool;
};

namespace {

using NameLookup = std::unordered_set<std::string>;

NameLookup LookupOf(const Names& names) { return {names.begin(), names.end()}; }

// The caller may replace the callback between runs.
std::function<bool()> CancelledWith(const Environment& outer) {
  return [&outer] { return outer.cancelled && outer.cancelled(); };
}

// Runs the net as it is written, on a table in front of the workspace's.
class PlainNestedNet final : public NestedNet {
 public:
  PlainNestedNet(Environment& outer, const NetDef& net, const Names& parameters,
                 const Names& results)
      : outer_(outer), inner_(outer.WithBlobs(std::make_shared<BlobTable>(outer.blobs))) {
    inner_.cancelled = CancelledWith(outer);
    for (const std::string& name : parameters) parameters_.push_back(&inner_.blobs->Own(name));
    CheckNet(net, inner_);
    for (const std::string& name : WrittenBlobs(net)) inner_.blobs->Own(name);
    net_.emplace(net, inner_);
    for (const std::string& name : results) results_.push_back(&inner_.blobs->Get(name));
  }

  void Run(std::span<const Tensor* const> arguments, std::span<Tensor>) override {
    inner_.threads = outer_.threads;
    inner_.files = outer_.files;
    // A copy, since the net may write to a parameter. It also keeps its place from run to run.
    for (size_t i = 0; i < arguments.size(); ++i) parameters_[i]->Assign(*arguments[i]);
    net_->Run();
  }

  const Tensor& Result(size_t index) const override { return results_[index]->tensor(); }
  bool OwnsResult(size_t) const override { return false; }

 private:
  const Environment& outer_;
  Environment inner_;
  std::vector<Blob*> parameters_;
  std::vector<const Blob*> results_;
  std::optional<Net> net_;
};

class CompiledNestedNet final : public NestedNet {
 public:
  CompiledNestedNet(const WorkspaceOpContext& context, std::shared_ptr<NestedPool> shared,
                    const Names& parameters)
      : context_(context),
        shared_(std::move(shared)),
        settings_{.cancelled = CancelledWith(context.environment)} {
    for (const std::string& name : parameters) parameters_.push_back(&inputs_[name]);
  }

  void Run(std::span<const Tensor* const> arguments, std::span<Tensor> spare) override {
    for (size_t i = 0; i < arguments.size(); ++i) *parameters_[i] = TensorView(*arguments[i]);
    for (const size_t input : shared_->captured) {
      const Tensor& value = context_.inputs[input]->tensor();
      if (value.dtype() == DType::kUndefined) {
        inputs_.erase(context_.names.inputs[input]);
      } else {
        inputs_[context_.names.inputs[input]] = TensorView(value);
      }
    }
    settings_.threads = context_.environment.threads;
    shared_->pool.Renew(lease_, inputs_, settings_);
    for (size_t i = 0; i < spare.size(); ++i) lease_->net->Redirect(i, MutableTensorView(spare[i]));
    lease_->net->net().Run();
  }

  const Tensor& Result(size_t index) const override { return lease_->net->Output(index); }

  bool OwnsResult(size_t index) const override {
    const CompiledGraph& graph = lease_->net->graph();
    return graph.values.contains(graph.OwnerOf(graph.outputs[index]));
  }

 private:
  const WorkspaceOpContext& context_;
  std::shared_ptr<NestedPool> shared_;
  RunSettings settings_;
  CompiledNetPool::Inputs inputs_;
  std::vector<TensorView*> parameters_;  // In `inputs_`.
  CompiledNetPool::Lease lease_;
};

// The net still uses the user's names for the operator's inputs.
std::shared_ptr<NestedPool> NewPool(const WorkspaceOpContext& context, const NetDef& net,
                                    const Names& parameters, const Names& results) {
  auto shared = std::make_shared<NestedPool>(context, net, results);
  BlobTable& blobs = *shared->constants.blobs;
  const NameLookup written = LookupOf(WrittenBlobs(net));
  NameLookup needed = LookupOf(AllBlobs(net));
  needed.insert(results.begin(), results.end());
  for (const std::string& name : parameters) {
    needed.erase(name);
    blobs.Own(name);
  }
  for (size_t i = 0; i < context.inputs.size(); ++i) {
    const std::string& name = context.names.inputs[i];
    if (needed.erase(name) == 0) continue;
    Blob& blob = blobs.Own(name);
    const Tensor& value = context.inputs[i]->tensor();
    if (context.nested->IsConstant(i) && !written.contains(name)) {
      blob.Set(Borrowed(value.spec(), value.data(), value.device()));
    } else {
      shared->captured.push_back(i);
    }
  }
  shared->constants.warned = context.environment.warned;
  CheckNet(net, shared->constants);
  for (const std::string& name : results) blobs.Own(name);  // A branch need not write them all.
  return shared;
}

}  // namespace

std::shared_ptr<NestedNet> MakeNestedNet(const WorkspaceOpContext& context,
                                         std::string_view argument, const NetDef& net,
                                         const Names& parameters, const Names& results) {
  const NetDef placed = OnDeviceOf(context, net);
  if (context.nested == nullptr)
    return std::make_shared<PlainNestedNet>(context.environment, placed, parameters, results);
  return std::make_shared<CompiledNestedNet>(
      context, context.nested->Share(argument, NewPool(context, placed, parameters, results)),
      parameters);
}

NetDef OnDeviceOf(const WorkspaceOpContext& context, NetDef net) {
  if (!net.device_option().has_device_type())
    SetDevice(context.device, *net.mutable_device_option());
  return net;
}

}  // namespace doppio::internal
