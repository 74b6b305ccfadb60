#include "doppio/workspace/loop_body.h"

#include <set>

#include "doppio/kernels/copy/axis_range.h"

namespace doppio::internal {
namespace {

Names ParametersOf(const NetDef& body) {
  return {body.external_input().begin(), body.external_input().end()};
}

void RequireFunction(const NetDef& body) {
  std::set<std::string_view> parameters;
  for (const std::string& name : body.external_input())
    Require(parameters.insert(name).second, "the body has the input '{}' twice", name);
  for (const std::string& name : OverwrittenInputs(body)) {
    Require(parameters.contains(name), "the body overwrites the outer blob '{}'; make it a state",
            name);
  }
}

}  // namespace

void LoopArgs::Describe(Schema& op, std::string_view body_doc) {
  op.Arg("body", body, body_doc);
  op.Arg("output_axes", output_axes, "The new axis of each stacked output; 0 if absent.");
  op.Arg("output_directions", output_directions,
         "For each stacked output, 1 if the last iteration comes first.")
      .Between(0, 1);
  op.Arg("output_types", output_types,
         "The type of each stacked output. It is needed only if there is no iteration and shape "
         "inference cannot see through the body; the shape is then [0].");
}

void RequireEntries(std::string_view argument, const Integers& list, size_t count) {
  Require(list.empty() || list.size() == count, "{} has {} entries, but needs {}", argument,
          list.size(), count);
}

const Tensor& InputOf(const WorkspaceOpContext& context, size_t index) {
  Require(index < context.inputs.size(), "it has {} inputs, but its body needs more",
          context.inputs.size());
  const Tensor& value = context.inputs[index]->tensor();
  Require(value.dtype() != DType::kUndefined, "input '{}' has no value yet",
          context.names.inputs[index]);
  return value;
}

LoopBody::LoopBody(const WorkspaceOpContext& context, const LoopArgs& args, size_t extra_inputs,
                   size_t extra_outputs)
    : context_(context), args_(args) {
  Require(args.body != nullptr, "needs the argument body");
  const Names parameters = ParametersOf(*args.body);
  const Names results(args.body->external_output().begin(), args.body->external_output().end());
  Require(parameters.size() >= extra_inputs, "the body has {} inputs, but needs at least {}",
          parameters.size(), extra_inputs);
  const size_t states = parameters.size() - extra_inputs;
  Require(context.outputs.size() >= states, "it has {} outputs, but {} states",
          context.outputs.size(), states);
  Require(results.size() == context.outputs.size() + extra_outputs,
          "the body has {} outputs, but needs {}", results.size(),
          context.outputs.size() + extra_outputs);
  states_.resize(states);
  next_states_.resize(states);
  stacks_.resize(context.outputs.size() - states);
  RequireEntries("output_axes", args.output_axes, stacks_.size());
  RequireEntries("output_directions", args.output_directions, stacks_.size());
  RequireEntries("output_types", args.output_types, stacks_.size());
  RequireFunction(*args.body);
  try {
    net_ = MakeNestedNet(context, "body", *args.body, parameters, results);
  } catch (const OperatorError& error) {
    Fail("in body: {}", error.what());
  }
}

void LoopBody::Begin(size_t first) {
  iterations_ = 0;
  for (size_t i = 0; i < states_.size(); ++i) states_[i] = InputOf(context_, first + i);
}

void LoopBody::Iterate(std::span<const Tensor> extra_inputs) try {
  context_.environment.ThrowIfCancelled();  // A body may have no step that would ask.
  arguments_.clear();
  for (const Tensor& state : states_) arguments_.push_back(&state);
  for (const Tensor& input : extra_inputs) arguments_.push_back(&input);
  net_->Run(arguments_, next_states_);
  for (size_t i = 0; i < context_.outputs.size(); ++i) {
    const Tensor& result = net_->Result(i);
    Require(result.dtype() != DType::kUndefined, "the body's output '{}' has no value",
            args_.body->external_output(static_cast<int>(i)));
    if (i < states_.size()) {
      next_states_[i] = result;  // It moves no bytes if the body has written there.
    } else {
      Push(i - states_.size(), result);
    }
  }
  states_.swap(next_states_);
  ++iterations_;
} catch (const OperatorError& error) {
  Fail("in iteration {} of body: {}", iterations_, error.what());
}

const Tensor& LoopBody::ExtraOutput(size_t index) const {
  return net_->Result(context_.outputs.size() + index);
}

void LoopBody::Push(size_t index, const Tensor& value) {
  Stack& stack = stacks_[index];
  if (iterations_ == 0) stack.spec = value.spec();
  Require(value.dtype() != DType::kObject, "{} cannot be stacked", value.spec());
  Require(value.spec() == stack.spec,
          "'{}' cannot be stacked: it was {}, but is {} in iteration {}",
          context_.names.outputs[states_.size() + index], stack.spec, value.spec(), iterations_);
  const int64_t each = value.shape().elements();
  const int64_t used = iterations_ * each;
  if (stack.elements.dtype() != value.dtype() || stack.elements.shape().elements() < used + each) {
    Tensor larger;
    larger.Resize({value.dtype(), {2 * used + each}});
    CopyElements(value.dtype(), stack.elements.data(), used, larger.data());
    stack.elements = std::move(larger);
  }
  auto* end = static_cast<std::byte*>(stack.elements.data()) + iterations_ * stack.spec.bytes();
  CopyInto(value, {stack.spec, end});
}

void LoopBody::Finish(std::span<const Tensor> extra_inputs) {
  if (iterations_ == 0 && !stacks_.empty()) InferStacks(extra_inputs);
  for (size_t i = 0; i < states_.size(); ++i) context_.outputs[i]->Assign(states_[i]);
  for (size_t i = 0; i < stacks_.size(); ++i) WriteStack(i, *context_.outputs[states_.size() + i]);
}

// With no iteration, only shape inference can tell what the body would have given.
void LoopBody::InferStacks(std::span<const Tensor> extra_inputs) {
  const NetDef& body = *args_.body;
  BlobTable blobs(context_.environment.blobs);
  for (size_t i = 0; i < context_.inputs.size(); ++i) {
    const Tensor& value = context_.inputs[i]->tensor();
    blobs.Own(context_.names.inputs[i]).Set(Borrowed(value.spec(), value.data(), value.device()));
  }
  std::map<std::string, TensorSpec> given;
  for (size_t i = 0; const std::string& name : body.external_input()) {
    given[name] = (i < states_.size() ? states_[i] : extra_inputs[i - states_.size()]).spec();
    ++i;
  }
  SpecsByName specs;
  try {
    specs = InferShapes(body, given, blobs, context_.environment.registry);
  } catch (
      const OperatorError&) {  // NOLINT(bugprone-empty-catch): a body that never runs may fail.
  }
  specs.insert(given.begin(), given.end());
  for (size_t i = 0; i < stacks_.size(); ++i)
    stacks_[i].spec = specs[body.external_output(static_cast<int>(states_.size() + i))];
}

void LoopBody::WriteStack(size_t index, Blob& output) const {
  const Stack& stack = stacks_[index];
  if (stack.spec.dtype == DType::kUndefined || stack.spec.dtype == DType::kObject) {
    Require(!args_.output_types.empty(), "there was no iteration, so it needs output_types");
    return output.Set(Tensor(DTypeFromNumber(args_.output_types[index]), {0}));
  }
  const int axis = stack.spec.shape.Append({1}).Axis(EntryOrZero(args_.output_axes, index));
  const TensorSpec spec = {stack.spec.dtype, ops::WithNewAxis(stack.spec.shape, axis, iterations_),
                           stack.spec.quantization};
  void* whole = output.Resized(spec, {});
  output.CountWrite();
  const bool reversed = EntryOrZero(args_.output_directions, index) != 0;
  const auto* values = static_cast<const std::byte*>(stack.elements.data());
  for (int64_t i = 0; i < iterations_; ++i) {
    const ops::AxisRange position = {spec, axis, reversed ? iterations_ - 1 - i : i};
    position.Write(values + i * stack.spec.bytes(), whole);
  }
}

}  // namespace doppio::internal
