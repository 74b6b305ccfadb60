// If, Loop and Scan, whose graphs become nets among their arguments.
#include <limits>
#include <unordered_map>

#include "doppio/compiler/onnx/operators/sequence.h"
#include "doppio/compiler/onnx/operators/table.h"
#include "doppio/proto/doppio.pb.h"

namespace doppio::onnx {
namespace {

// Our If has no results as such: both branches write the same blobs.
Values If(Node& node) {
  const Value condition = node.input(0);
  Require(condition.dtype == DType::kBool, "the condition is {}, but must be bool",
          condition.dtype);
  if (const std::optional<double> known = node.ConstantNumber(condition)) {
    node.IgnoreAttribute(*known != 0 ? "else_branch" : "then_branch");
    return node.InlineGraph(*known != 0 ? "then_branch" : "else_branch", {});
  }
  const Subgraph first = node.TranslateGraph("then_branch", {});
  const Subgraph second = node.TranslateGraph("else_branch", {});
  Require(first.outputs.size() == second.outputs.size(), "its branches have {} and {} outputs",
          first.outputs.size(), second.outputs.size());
  Values outputs;
  std::unordered_map<std::string, std::string> shared_names;
  for (size_t i = 0; i < first.outputs.size(); ++i) {
    Require(HaveSameType(first.outputs[i], second.outputs[i]),
            "its branches differ in the type of output {}", i);
    outputs.push_back(TypedLike(first.outputs[i], first.outputs[i]));
    shared_names[second.outputs[i].name] = outputs[i].name;
  }
  for (OperatorDef& op : *second.net->mutable_op()) {
    for (std::string& name : *op.mutable_output()) {
      if (shared_names.contains(name)) name = shared_names.at(name);
    }
  }
  node.EmitMany("If", {condition}, {{"then_net", first.net}, {"else_net", second.net}}, {});
  return outputs;
}

std::vector<DType> TypesOfValues(const Values& values) {
  std::vector<DType> types;
  for (const Value& value : values) types.push_back(value.dtype);
  return types;
}

// The body of a Loop or a Scan, whose inputs are typed like `examples`.
Subgraph EmitBody(Node& node, const Values& examples,
                  const std::function<Values(Values)>& translate) {
  Subgraph body = node.EmitNet(TypesOfValues(examples), [&](Values inputs) {
    for (size_t i = 0; i < inputs.size(); ++i) inputs[i] = TypedLike(inputs[i], examples[i]);
    return translate(std::move(inputs));
  });
  for (const Value& input : body.inputs) body.net->add_external_input(input.name);
  for (const Value& output : body.outputs) body.net->add_external_output(output.name);
  return body;
}

// Emits the Loop or Scan. `results` are the body's: the next `states`, and the values to stack.
Values EmitLoop(Node& node, const Values& inputs, Args args, const Values& states,
                const Values& results) {
  Require(results.size() >= states.size(), "its body gives {} values for {} states", results.size(),
          states.size());
  Integers stacked_types;
  for (size_t i = 0; i < results.size(); ++i) {
    if (i < states.size()) {
      Require(HaveSameType(results[i], states[i]), "its body changes the type of state {}", i);
    } else {
      Require(!results[i].sequence, "a sequence cannot be a scan output");
      stacked_types.push_back(static_cast<int64_t>(Stored(results[i].dtype)));
    }
  }
  if (!stacked_types.empty()) args.push_back({"output_types", stacked_types});
  Values outputs = node.EmitMany(node.type(), inputs, args, TypesOfValues(results));
  for (size_t i = 0; i < states.size(); ++i) outputs[i] = TypedLike(outputs[i], states[i]);
  return outputs;
}

Values Loop(Node& node) {
  const Value yes = node.Scalar(1, DType::kBool);
  Values inputs = node.inputs();
  inputs.resize(std::max<size_t>(inputs.size(), 2));
  if (!inputs[0])
    inputs[0] = node.Constant(Tensor::Of<int64_t>({}, {std::numeric_limits<int64_t>::max()}));
  if (!inputs[1]) inputs[1] = yes;
  Values states;
  for (size_t i = 2; i < inputs.size(); ++i) states.push_back(node.input(i));

  // ONNX has the iteration and the condition first, and our Loop has them last. A body only ever
  // sees a true condition.
  Values examples = states;
  examples.push_back({"iteration", DType::kInt64});
  const Subgraph body = EmitBody(node, examples, [&](Values values) {
    std::rotate(values.begin(), values.end() - 1, values.end());
    values.insert(values.begin() + 1, yes);
    Values results = node.InlineGraph("body", values);
    Require(!results.empty() && results[0].dtype == DType::kBool,
            "the first output of its body must be a condition");
    std::rotate(results.begin(), results.begin() + 1, results.end());
    return results;
  });
  return EmitLoop(node, inputs, {{"body", body.net}}, states,
                  {body.outputs.begin(), body.outputs.end() - 1});
}

Values Scan(Node& node) {
  Require(node.opset() >= 9, "the form of opset 8, with a batch axis, is not supported");
  Values inputs;
  for (size_t i = 0; i < node.inputs().size(); ++i) inputs.push_back(node.input(i));
  const auto scanned = node.Attribute<int64_t>("num_scan_inputs");
  Require(scanned >= 1 && scanned <= std::ssize(inputs), "num_scan_inputs is {}, with {} inputs",
          scanned, inputs.size());
  const Subgraph body = EmitBody(
      node, inputs, [&](const Values& values) { return node.InlineGraph("body", values); });
  Args args = {{"body", body.net}, {"scanned", scanned}};
  for (const char* name : {"input_axes", "input_directions", "output_axes", "output_directions"}) {
    if (const auto list = node.FindAttribute<Integers>(fmt::format("scan_{}", name)))
      args.push_back({name, *list});
  }
  return EmitLoop(node, inputs, args, {inputs.begin(), inputs.end() - scanned}, body.outputs);
}

}  // namespace

Translations ControlTranslations() { return {{"If", If}, {"Loop", Loop}, {"Scan", Scan}}; }

}  // namespace doppio::onnx
