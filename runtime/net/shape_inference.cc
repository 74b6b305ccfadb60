#include "doppio/runtime/net/shape_inference.h"

#include <deque>

#include "doppio/runtime/net/control_flow.h"
#include "doppio/runtime/net/workspace_op.h"

namespace doppio::internal {
namespace {

// What is known of the blobs, from one operator to the next.
class KnownShapes {
 public:
  KnownShapes(const NetDef& net, const std::map<std::string, TensorSpec>& given, BlobTable& blobs) {
    specs_.reserve(net.op_size());
    Names names = FreeInputs(net);
    for (const OperatorDef& op : net.op()) {  // A nested net may leave what it writes as it is.
      for (std::string& name : NestedBlobs(op).outputs) names.push_back(std::move(name));
    }
    for (const std::string& name : names) {
      const Blob* blob = blobs.Find(name);
      if (const auto spec = given.find(name); spec != given.end()) {
        specs_[name] = spec->second;
      } else if (blob != nullptr && blob->tensor().dtype() != DType::kUndefined) {
        specs_[name] = blob->tensor().spec();
        values_[name] = &blob->tensor();
      }
    }
  }

  void Apply(const NetDef& net, const Registry& registry) {
    for (int i = 0; i < net.op_size(); ++i) {
      const ParsedOp op(net.op(i), i, registry);
      const Names written = NestedBlobs(net.op(i)).outputs;
      const auto infer_net = [&](const NetDef& inner) {
        return InferNested(inner, written, registry);
      };
      SpecsByName after = written.empty() || !op.is_workspace_op() ? SpecsByName()
                          : IsWhile(net.op(i))                     ? InferWhile(net.op(i), registry)
                          : IsDo(net.op(i))                        ? InferDo(net.op(i), registry)
                                            : WorkspaceOpOf(op).InferNested(infer_net);
      Apply(net.op(i), op);
      for (const std::string& name : written) specs_[name] = after[name];
    }
  }

  // What the operator's nets write becomes unknown.
  void Apply(const OperatorDef& def, const ParsedOp& op) {
    std::vector<InferredOutput> outputs = TryInfer(op);
    for (const std::string& name : op.outputs()) Forget(name);
    for (const std::string& name : NestedBlobs(def).outputs) Forget(name);
    for (size_t k = 0; k < outputs.size(); ++k) {
      if (outputs[k].late) continue;
      specs_[op.outputs()[k]] = outputs[k].spec;
      if (std::optional<Tensor>& values = outputs[k].values)
        values_[op.outputs()[k]] = &constants_.emplace_back(std::move(*values));
    }
  }

  SpecsByName Finish() { return std::move(specs_); }

 private:
  KnownShapes() = default;

  // A net that would fail makes its results unknown. That is no error, since it may never be run.
  SpecsByName InferNested(const NetDef& net, const Names& written, const Registry& registry) const
      try {
    KnownShapes inner;
    for (const Names& names : {FreeInputs(net), written}) {
      for (const std::string& name : names) Pass(name, inner, name);
    }
    inner.Apply(net, registry);
    return inner.Finish();
  } catch (const OperatorError&) {
    return {};
  }

  SpecsByName InferDo(const OperatorDef& def, const Registry& registry) const try {
    const std::vector<Binding> bindings = BindingsOf(def);
    KnownShapes inner;
    for (const Binding& blob : bindings) Pass(blob.outer, inner, blob.inner);
    inner.Apply(NetArgument(def, "net"), registry);
    SpecsByName after;
    for (const Binding& blob : bindings) after[blob.outer] = inner.specs_[blob.inner];
    return after;
  } catch (const OperatorError&) {
    return {};
  }

  // If one iteration leaves all that is known as it was, so does any number of them.
  SpecsByName InferWhile(const OperatorDef& def, const Registry& registry) const try {
    const auto [read, written] = NestedBlobs(def);
    KnownShapes inner;
    for (const Names* names : {&read, &written}) {
      for (const std::string& name : *names) Pass(name, inner, name);
    }
    inner.Apply(NetArgument(def, "init_net"), registry);
    for (const std::string& name : written) inner.values_[name] = nullptr;
    const SpecsByName before = inner.specs_;
    inner.Apply(NetArgument(def, "cond_net"), registry);
    SpecsByName at_exit = inner.specs_;
    inner.Apply(NetArgument(def, "loop_net"), registry);
    for (const auto& [name, spec] : before) {
      if (spec.dtype != DType::kUndefined && spec != inner.specs_[name]) return {};
    }
    return at_exit;
  } catch (const OperatorError&) {
    return {};
  }

  void Pass(const std::string& name, KnownShapes& inner, const std::string& inner_name) const {
    if (specs_.contains(name)) inner.specs_[inner_name] = specs_.at(name);
    if (values_.contains(name)) inner.values_[inner_name] = values_.at(name);
  }

  // Empty if the outputs depend on something unknown.
  std::vector<InferredOutput> TryInfer(const ParsedOp& op) const try {
    std::vector<InferredInput> inputs;
    for (const std::string& name : op.inputs()) {
      const auto spec = specs_.find(name);
      if (spec == specs_.end() || spec->second.dtype == DType::kUndefined) return {};
      const auto values = values_.find(name);
      inputs.push_back({{spec->second}, values != values_.end() ? values->second : nullptr});
    }
    return op.InferWithValues(inputs).outputs;
  } catch (const ValuesUnknown&) {
    return {};
  }

  void Forget(const std::string& name) {
    specs_[name] = {};
    if (auto found = values_.find(name); found != values_.end()) found.value() = nullptr;
  }

  SpecsByName specs_;
  NameMap<const Tensor*> values_;
  std::deque<Tensor> constants_;
};

}  // namespace

SpecsByName InferShapes(const NetDef& net, const std::map<std::string, TensorSpec>& given,
                        BlobTable& blobs, const Registry& registry) {
  KnownShapes known(net, given, blobs);
  known.Apply(net, registry);
  return known.Finish();
}

SpecsByName InferShapes(const NetDef& net, std::span<const ParsedOp> ops,
                        const std::map<std::string, TensorSpec>& given, BlobTable& blobs) {
  KnownShapes known(net, given, blobs);
  for (int i = 0; i < net.op_size(); ++i) known.Apply(net.op(i), ops[i]);
  return known.Finish();
}

}  // namespace doppio::internal
