// RecurrentNetwork and its gradient. step_program.h explains the words.
#include "doppio/base/lists.h"
#include "doppio/compiler/nested_graphs.h"
#include "doppio/runtime/cpu/threads.h"
#include "doppio/runtime/net/fallbacks.h"
#include "doppio/workspace/recurrent/bound_program.h"
#include "doppio/workspace/recurrent/step_operators.h"
#include "doppio/workspace/registry.h"

namespace doppio::internal {
namespace {

// The last output. Like any activation, it holds the latest run's values; a file gets none.
struct StepWorkspaces {
  static constexpr std::string_view kName = "StepWorkspaces";
  std::shared_ptr<const RecurrentRecord> record;

  static std::string Save() { return ""; }
  void Load(std::string_view) { record.reset(); }
};

InputSpec RecurrentInput(const WorkspaceOpContext& context, size_t index) {
  const InputSpec input = {context.inputs[index]->tensor().spec(), context.names.inputs[index]};
  Require(input.dtype != DType::kUndefined, "input '{}' has no value yet", input.blob);
  return input;
}

std::span<float> RowsFrom(Tensor& state, int64_t row) {
  return state.values<float>().subspan(row * state.shape()[1] * state.shape()[2]);
}

void FillWithZeros(Tensor& tensor) {
  const std::span<float> values = tensor.values<float>();
  ParallelFor(std::ssize(values), 1, [&](Share share) {
    std::fill(values.begin() + share.begin, values.begin() + share.end, 0.0F);
  });
}

template <class Body>
void InStepNet(const Body& body) try {
  body();
} catch (const OperatorError& error) {
  Fail("in step_net: {}", error.what());
}

struct RecurrentNetwork {
  static constexpr std::string_view kName = "RecurrentNetwork";
  static constexpr std::string_view kDoc =
      "Runs a net once for each timestep, and carries states from one step to the next. It runs on "
      "the CPU.";
  RecurrentArgs args;
  std::shared_ptr<RecurrentRecord> record;
  std::shared_ptr<BoundProgram> bound;

  void Describe(Schema& op) {
    op.Inputs("inputs", kAnyType,
              "The sequence, [steps, batch, ...]. Then the initial states and what the step net "
              "reads, in any order.");
    op.Outputs("outputs", "Those of alias_dst, and then an object for the gradient.");
    args.Describe(op);
  }

  void Infer(Specs& io) const {
    args.Check(io.input_count());
    const std::vector<StateAlias> aliases = args.Aliases();
    if (io.output_count() != std::ssize(aliases) + 1) throw ValuesUnknown();
    for (int i = 0; i < std::ssize(aliases); ++i) {
      const auto initial = static_cast<int>(args.initial_recurrent_state_ids[aliases[i].state]);
      io.SetOutput(i, DType::kFloat32,
                   aliases[i].ShapeFrom(StateShape(io.input(0), io.input(initial))));
    }
    io.SetOutput(io.output_count() - 1, Tensor::OfObject(StepWorkspaces()));
  }

  void Run(const WorkspaceOpContext& context) {
    if (!bound) InStepNet([&] { Prepare(context); });
    record->complete = false;
    const InputSpec sequence = RecurrentInput(context, 0);
    Require(sequence.shape.rank() >= 2, "the first input {} must be [steps, batch, ...]", sequence);
    record->steps = sequence.shape[0];
    for (size_t i = 0; i < record->states.size(); ++i) BeginState(context, sequence, i);
    bound->Lend(context, *record);
    InStepNet([&] { bound->runner.Run(record->steps, bound->buffers, nullptr); });
    record->complete = true;

    for (size_t i = 0; i < record->outputs.size(); ++i) {
      if (!IsUsed(context, i)) continue;
      const StateAlias& alias = record->outputs[i];
      Tensor& state = record->states[alias.state];
      const TensorSpec spec = {DType::kFloat32, alias.ShapeFrom(state.shape())};
      auto* const output = static_cast<float*>(context.outputs[i]->Resized(spec, {}));
      const std::span<const float> rows = RowsFrom(state, alias.FirstRow(state.shape()));
      ParallelFor(std::ssize(rows), 1, [&](Share share) {
        std::copy(rows.begin() + share.begin, rows.begin() + share.end, output + share.begin);
      });
    }
    void* object = context.outputs.back()->Resized(TensorSpec(&kObjectType<StepWorkspaces>), {});
    static_cast<StepWorkspaces*>(object)->record = record;
    for (Blob* output : context.outputs) output->CountWrite();
  }

  void Gradient(Backward& g) const {
    args.Check(g.input_count());
    std::vector<GradientBlob> inputs;
    bool reached = false;
    for (const int64_t output : args.outputs_with_grads) {
      Require(output < g.output_count() - 1,
              "outputs_with_grads has {}, which is no state's output", output);
      inputs.push_back(Backward::GradOut(static_cast<int>(output)));
      reached |= g.HasGradOut(static_cast<int>(output));
    }
    Require(reached, "no output that has a gradient is in outputs_with_grads{}",
            inputs.empty() ? ", so the net is forward-only" : "");
    InStepNet([&] {  // Says now if an operator has no gradient.
      StepProgram forward = args.Program(GlobalRegistry());
      BackwardProgram(forward, {}, GlobalRegistry());
    });
    for (int i = 0; i < g.input_count(); ++i) inputs.push_back(Backward::In(i));
    inputs.push_back(Backward::Out(g.output_count() - 1));
    std::vector<GradientBlob> outputs = {Backward::GradIn(0)};
    for (const Integers* positions : {&args.param, &args.initial_recurrent_state_ids}) {
      for (const int64_t input : *positions)
        outputs.push_back(Backward::GradIn(static_cast<int>(input)));
    }
    g.Emit("RecurrentNetworkGradient", inputs, outputs);
  }

  static bool IsUsed(const WorkspaceOpContext& context, size_t output) {
    return context.nested == nullptr ||
           Contains(context.nested->used_outputs(), static_cast<int>(output));
  }

  void Prepare(const WorkspaceOpContext& context) {
    if (context.device.is_cuda()) NoteFallback({.name = kName}, {});
    args.Check(std::ssize(context.inputs));
    const Registry& registry = context.environment.registry;
    const size_t aliases = context.outputs.size() - 1;
    StepProgram program = args.Program(registry);
    if (!args.outputs_with_grads.empty() && IsUsed(context, aliases)) try {
        BackwardProgram(program, args.DifferentiatedInputs(context.names.inputs), registry);
      } catch (const Cancelled&) {
        throw;
      } catch (const Error&) {  // NOLINT(bugprone-empty-catch): only a gradient operator minds.
      }
    record = std::make_shared<RecurrentRecord>();
    record->kept = program.kept;
    record->states.resize(program.states);
    record->outputs = args.AliasesOf(std::span(context.names.outputs).first(aliases));
    bound = std::make_shared<BoundProgram>(std::move(program), context, record->values);
  }

  void BeginState(const WorkspaceOpContext& context, const InputSpec& sequence,
                  size_t index) const {
    const int64_t input = args.initial_recurrent_state_ids[index];
    Tensor& state = record->states[index];
    state.Resize({DType::kFloat32, StateShape(sequence, RecurrentInput(context, input))});
    const int64_t initial_rows = state.shape()[0] - record->steps;
    // A window may cover the new row, which the step need not have written yet.
    if (std::ranges::any_of(bound->runner.program().links, [&](const StepLink& link) {
          return link.buffer == index && link.use == StepLink::kRead &&
                 link.offset + link.window > initial_rows;
        })) {
      FillWithZeros(state);
    }
    const std::span initial = OnTheHost(context, *context.inputs[input]).values<float>();
    const float* const end = RowsFrom(state, initial_rows).data();
    for (float* to = state.values<float>().data(); to != end; to += initial.size())
      std::ranges::copy(initial, to);
  }
};

struct RecurrentNetworkGradient {
  static constexpr std::string_view kName = "RecurrentNetworkGradient";
  static constexpr std::string_view kDoc =
      "The gradients of RecurrentNetwork. It differentiates step_net itself.";
  RecurrentArgs args;
  std::shared_ptr<StepValuesByName> values;
  std::shared_ptr<BoundProgram> bound;
  Integers differentiated;  // For each output, the position of its input in this operator.
  std::vector<Tensor> state_gradients;

  void Describe(Schema& op) {
    op.Inputs("inputs", kAnyType,
              "The gradients of outputs_with_grads, the forward operator's inputs, and then at "
              "least its last output.");
    op.Outputs("gradients", "Those of the first input, of `param` and of the initial states.");
    args.Describe(op);
  }

  Integers PositionsOfInputs(int64_t inputs, int64_t outputs) const {
    const int64_t first = std::ssize(args.outputs_with_grads);
    args.Check(inputs - first);
    Integers positions = {first};
    for (const Integers* listed : {&args.param, &args.initial_recurrent_state_ids}) {
      for (const int64_t input : *listed) positions.push_back(first + input);
    }
    Require(outputs == std::ssize(positions), "takes {} outputs, but has {}", positions.size(),
            outputs);
    return positions;
  }

  void Infer(Specs& io) const {
    for (int i = 0; const int64_t input : PositionsOfInputs(io.input_count(), io.output_count()))
      io.SetOutput(i++, DType::kFloat32, io.input(static_cast<int>(input)).shape);
  }

  void Run(const WorkspaceOpContext& context) {
    if (!bound) InStepNet([&] { Prepare(context); });
    const RecurrentRecord& record = RecordOf(context);
    const StepProgram& program = bound->runner.program();
    bound->Lend(context, record);
    BeginStateGradients(context, record);
    const size_t first_state = context.outputs.size() - program.states;
    for (size_t i = 0; i < first_state; ++i) {
      Tensor& gradient = bound->buffers[program.InputGradient(i)] = Output(context, i);
      if (!program.Writes(program.InputGradient(i))) FillWithZeros(gradient);
    }
    InStepNet([&] { bound->runner.Run(record.steps, bound->buffers, &record.values); });

    for (size_t i = 0; i < program.states; ++i) {
      Tensor gradient = Output(context, first_state + i);
      FillWithZeros(gradient);
      const std::span total = gradient.values<float>();
      Tensor& rows = state_gradients[i];
      const float* const end = RowsFrom(rows, rows.shape()[0] - record.steps).data();
      for (const float* from = rows.values<float>().data(); from != end; from += total.size())
        AddFloats(from, std::ssize(total), total.data());
    }
  }

  void Prepare(const WorkspaceOpContext& context) {
    differentiated = PositionsOfInputs(std::ssize(context.inputs), std::ssize(context.outputs));
    for (const Blob* output : context.outputs)
      Require(!Contains(context.inputs, output), "cannot write a gradient over an input");
    const Registry& registry = context.environment.registry;
    const Names inputs = args.DifferentiatedInputs(
        std::span(context.names.inputs).subspan(args.outputs_with_grads.size()));
    StepProgram forward = args.Program(registry);
    values = std::make_shared<StepValuesByName>();
    bound = std::make_shared<BoundProgram>(BackwardProgram(forward, inputs, registry), context,
                                           *values);
    bound->buffers.resize(forward.InputGradient(inputs.size()));
    state_gradients.resize(forward.states);
  }

  // Checks that it comes from a run on inputs of these shapes.
  const RecurrentRecord& RecordOf(const WorkspaceOpContext& context) const {
    const RecurrentRecord* record = nullptr;
    for (const Blob* input : context.inputs) {
      if (input->tensor().spec().object_type == &kObjectType<StepWorkspaces>)
        record = input->tensor().object<StepWorkspaces>().record.get();
    }
    Require(record != nullptr && record->complete &&
                record->states.size() == state_gradients.size() &&
                record->kept == bound->runner.program().given,
            "needs the last output of its RecurrentNetwork, which must have run");
    const InputSpec sequence = RecurrentInput(context, differentiated[0]);
    Require(sequence.shape.rank() >= 2 && sequence.shape[0] == record->steps,
            "the first input is {}, but the forward operator ran {} steps", sequence,
            record->steps);
    const size_t first_state = differentiated.size() - state_gradients.size();
    for (size_t i = 0; i < state_gradients.size(); ++i) {
      const InputSpec initial = RecurrentInput(context, differentiated[first_state + i]);
      Require(StateShape(sequence, initial) == record->states[i].shape(),
              "the initial state {} has changed its shape since the forward operator ran", initial);
    }
    return *record;
  }

  void BeginStateGradients(const WorkspaceOpContext& context, const RecurrentRecord& record) {
    for (size_t i = 0; i < state_gradients.size(); ++i) {
      Tensor& gradient = state_gradients[i];
      gradient.Resize(record.states[i].spec());
      FillWithZeros(gradient);
      bound->buffers[bound->runner.program().StateGradient(i)] =
          Borrowed(gradient.spec(), gradient.data());
    }
    for (size_t i = 0; const int64_t output : args.outputs_with_grads) {
      Require(output < std::ssize(record.outputs),
              "outputs_with_grads has {}, which is no state's output", output);
      const StateAlias& alias = record.outputs[output];
      Tensor& gradient = state_gradients[alias.state];
      RequireSpec(RecurrentInput(context, i), {DType::kFloat32, alias.ShapeFrom(gradient.shape())});
      const std::span term = OnTheHost(context, *context.inputs[i++]).values<float>();
      AddFloats(term.data(), std::ssize(term),
                RowsFrom(gradient, alias.FirstRow(gradient.shape())).data());
    }
  }

  // Resizes an output, and borrows it.
  Tensor Output(const WorkspaceOpContext& context, size_t index) const {
    const TensorSpec spec = {DType::kFloat32, RecurrentInput(context, differentiated[index]).shape};
    context.outputs[index]->CountWrite();
    return Borrowed(spec, context.outputs[index]->Resized(spec, {}));
  }
};

}  // namespace

std::span<const OpEntry> RecurrentOps() {
  return kWorkspaceOps<RecurrentNetwork, RecurrentNetworkGradient>;
}

}  // namespace doppio::internal
