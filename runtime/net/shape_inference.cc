#include "doppio/runtime/net/shape_inference.h"

#include <deque>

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
      SpecsByName after = written.empty() || !op.is_workspace_op()
                              ? SpecsByName()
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
      for (const std::string& name : names) {
        if (specs_.contains(name)) inner.specs_[name] = specs_.at(name);
        if (values_.contains(name)) inner.values_[name] = values_.at(name);
      }
    }
    inner.Apply(net, registry);
    return inner.Finish();
  } catch (const OperatorError&) {
    return {};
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
