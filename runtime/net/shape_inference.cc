#include "doppio/runtime/net/shape_inference.h"

#include <deque>
#include <unordered_map>

#include "doppio/runtime/net/dataflow.h"
#include "doppio/runtime/op/parsed_op.h"

namespace doppio::internal {
namespace {

// A blob that is absent from it is unknown.
using Knowledge = std::unordered_map<std::string, InferredInput>;

// Empty if the outputs depend on something unknown.
std::vector<InferredOutput> TryInfer(const ParsedOp& op, const Knowledge& known) {
  std::vector<InferredInput> inputs;
  for (const std::string& name : op.inputs()) {
    const auto found = known.find(name);
    if (found == known.end()) return {};
    inputs.push_back(found->second);
  }
  try {
    return op.InferWithValues(inputs).outputs;
  } catch (const ValuesUnknown&) {
    return {};
  }
}

}  // namespace

std::map<std::string, TensorSpec> InferShapes(const NetDef& net,
                                              const std::map<std::string, TensorSpec>& given,
                                              BlobTable& blobs, const Registry& registry) {
  Knowledge known;
  for (const std::string& name : FreeInputs(net)) {
    const Blob* blob = blobs.Find(name);
    if (const auto spec = given.find(name); spec != given.end()) {
      known[name] = {{spec->second}};
    } else if (blob != nullptr && blob->tensor().dtype() != DType::kUndefined) {
      known[name] = {{blob->tensor().spec()}, &blob->tensor()};
    }
  }

  std::deque<Tensor> constants;
  for (int i = 0; i < net.op_size(); ++i) {
    const ParsedOp op(net.op(i), i, registry);
    std::vector<InferredOutput> outputs = TryInfer(op, known);
    for (const std::string& name : op.outputs()) known.erase(name);
    for (const std::string& name : NestedBlobs(net.op(i)).outputs) known.erase(name);
    for (size_t k = 0; k < outputs.size(); ++k) {
      if (outputs[k].late) continue;
      std::optional<Tensor>& values = outputs[k].values;
      known[op.outputs()[k]] = {{outputs[k].spec},
                                values ? &constants.emplace_back(std::move(*values)) : nullptr};
    }
  }

  std::map<std::string, TensorSpec> specs;
  for (const auto& [name, input] : known) specs[name] = {input.spec.dtype, input.spec.shape};
  return specs;
}

}  // namespace doppio::internal
