#include "doppio/runtime/net/shape_inference.h"

#include <deque>

#include "doppio/runtime/net/dataflow.h"

namespace doppio::internal {
namespace {

// What is known of the blobs, from one operator to the next.
class Knowledge {
 public:
  Knowledge(const NetDef& net, const std::map<std::string, TensorSpec>& given, BlobTable& blobs) {
    specs_.reserve(net.op_size());
    for (const std::string& name : FreeInputs(net)) {
      const Blob* blob = blobs.Find(name);
      if (const auto spec = given.find(name); spec != given.end()) {
        specs_[name] = spec->second;
      } else if (blob != nullptr && blob->tensor().dtype() != DType::kUndefined) {
        specs_[name] = blob->tensor().spec();
        values_[name] = &blob->tensor();
      }
    }
  }

  void Pass(const OperatorDef& def, const ParsedOp& op) {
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
  Knowledge known(net, given, blobs);
  for (int i = 0; i < net.op_size(); ++i) known.Pass(net.op(i), ParsedOp(net.op(i), i, registry));
  return known.Finish();
}

SpecsByName InferShapes(const NetDef& net, std::span<const ParsedOp* const> ops, BlobTable& blobs) {
  Knowledge known(net, {}, blobs);
  for (int i = 0; i < net.op_size(); ++i) known.Pass(net.op(i), *ops[i]);
  return known.Finish();
}

}  // namespace doppio::internal
