#include "doppio/workspace/recurrent/step_runner.h"

#include <numeric>

#include "doppio/workspace/recurrent/step_operators.h"

namespace doppio::internal {

const Blob& OuterBlob(const WorkspaceOpContext& context, const std::string& name) {
  const auto listed = std::ranges::find(context.names.inputs, name);
  if (listed != context.names.inputs.end())
    return *context.inputs[listed - context.names.inputs.begin()];
  Require(!context.renamed, "blob '{}' does not exist", name);
  return context.environment.blobs->Get(name);
}

StepRunner::StepRunner(StepProgram program, const WorkspaceOpContext& context,
                       StepValuesByName& values)
    : program_(std::move(program)),
      outer_(context.environment),
      registry_(StepOperators(), &outer_.registry),
      inner_{.registry = registry_,
             .blobs = std::make_shared<BlobTable>(),
             .cancelled = [&outer = outer_] { return outer.cancelled && outer.cancelled(); },
             .next_seed = outer_.WithBlobs(nullptr).next_seed},
      values_(values),
      timestep_(&values[program_.timestep]) {
  for (const std::string& name : program_.OuterInputs())
    outer_inputs_.push_back({&OuterBlob(context, name), &inner_.blobs->Own(name)});
  const std::vector<StepStage> stages = ScheduleSteps(program_);
  FindStoredValues(stages);
  for (const StepStage& stage : stages) AddStage(stage);
}

void StepRunner::FindStoredValues(const std::vector<StepStage>& stages) {
  for (const StepLink& link : program_.links) linked_.push_back(&values_[link.value]);
  for (const std::string& value : program_.given) values_[value];
  const auto store = [&](const std::string& value) {
    if (!values_.contains(value)) allocated_.push_back(&values_[value]);
  };
  for (const std::string& value : program_.kept) store(value);
  NameMap<const StepStage*> writers;
  for (const StepStage& stage : stages) {
    if (stage.kind == StepStage::kOnce) continue;
    for (const StepOp& op : stage.ops) {
      for (const std::string& value : op.def.input()) {
        if (writers.contains(value) && writers.at(value) != &stage) store(value);
      }
      for (const std::string& value : op.def.output()) writers[value] = &stage;
    }
  }
}

void StepRunner::AddStage(const StepStage& stage) {
  NetDef def;
  *def.mutable_device_option() = program_.device_option;
  std::vector<Ports> ports;
  NameSet<> in_place;  // The views that have moved to this step already.
  const auto view_of = [&](const std::string& value) {
    return View{&inner_.blobs->Own(value), &values_.at(value)};
  };
  for (const StepOp& op : stage.ops) {
    *def.add_op() = op.def;
    Ports& own = ports.emplace_back();
    for (const std::string& value : op.def.input()) {
      if (values_.contains(value) && in_place.insert(value).second)
        own.inputs.push_back(view_of(value));
    }
    for (const std::string& value : op.def.output()) {
      if (values_.contains(value) && in_place.insert(value).second)
        own.outputs.push_back(view_of(value));
    }
  }
  std::vector<SourceOp> sources = SourceOpsOf(def, inner_);
  for (size_t i = 0; i < sources.size(); ++i) sources[i].index = stage.ops[i].position;
  auto net = std::make_unique<Net>(def, sources, inner_);
  std::vector<StepLabel> labels;
  labels.reserve(sources.size());
  for (size_t i = 0; i < sources.size(); ++i)
    labels.push_back({stage.ops[i].label, net->LabelOf(i).name});
  net->Relabel(std::move(labels));
  stages_.push_back({stage.kind, std::move(net), std::move(ports)});
}

// Setting a blob counts as a write, after which a product packs it again. Training changes the
// weights between runs, so a benchmark of it must pay for that too.
void StepRunner::LendOuterInputs() {
  const bool trains = program_.backward || !program_.kept.empty();
  for (OuterInput& input : outer_inputs_) {
    const Tensor& value = input.outer->tensor();
    if (!trains && input.outer->UnchangedSince(input.writes) &&
        value.data() == input.inner->tensor().data())
      continue;
    input.inner->Set(Borrowed(value.spec(), value.data(), value.device()));
    input.writes = input.outer->writes();
  }
}

void StepRunner::BeginValues(int64_t steps, std::span<const Tensor> buffers,
                             const StepValuesByName* forward) {
  const auto of_forward = [&](const std::string& value) -> const StepValues& {
    const auto found = forward->find(value);
    Require(found != forward->end(), "the forward operator has not kept '{}'", value);
    return found->second;
  };
  timesteps_.Resize({DType::kInt32, {steps}});
  std::iota(timesteps_.values<int32_t>().begin(), timesteps_.values<int32_t>().end(), 0);
  timestep_->Link({}, timesteps_);
  for (size_t i = 0; i < linked_.size(); ++i) {
    const StepLink& link = program_.links[i];
    linked_[i]->Link(link, buffers[link.buffer]);
    if (!link.shaped_like.empty()) linked_[i]->ShapeLike(of_forward(link.shaped_like));
  }
  for (const std::string& value : program_.given) values_.at(value).Refer(of_forward(value));
  for (StepValues* values : allocated_) values->Allocate(steps);
}

void StepRunner::RunStage(const Stage& stage, int64_t steps) const {
  if (stage.kind == StepStage::kOnce) return stage.net->Run();
  const auto inputs_join = [](const Ports& ports) {
    return std::ranges::all_of(ports.inputs, [](View view) { return view.values->joinable(); });
  };
  const bool at_once =
      stage.kind == StepStage::kBatched && std::ranges::all_of(stage.ports, inputs_join);
  Timesteps now = {0, at_once ? steps : 1};
  const std::function<void(size_t, bool)> move_views = [&stage, &now](size_t op, bool after) {
    const Ports& ports = stage.ports[op];
    if (after) {
      stage.net->steps()[op].op().WithErrorContext([&] {
        for (const auto& [blob, values] : ports.outputs) values->Store(now, blob->tensor());
      });
      return;
    }
    for (const auto& [blob, values] : ports.inputs) blob->Set(values->View(now));
    for (const auto& [blob, values] : ports.outputs) blob->Set(values->View(now));
  };
  for (int64_t done = 0; done < steps; done += now.count) {
    now.first = program_.backward ? steps - now.count - done : done;
    stage.net->RunInspected(move_views);
  }
}

void StepRunner::Run(int64_t steps, std::span<const Tensor> buffers,
                     const StepValuesByName* forward) {
  if (steps == 0) return;
  inner_.threads = outer_.threads;
  if (std::ranges::any_of(program_.ops, &StepOp::has_effects)) inner_.files = outer_.files;
  LendOuterInputs();
  BeginValues(steps, buffers, forward);
  for (const Stage& stage : stages_) RunStage(stage, steps);
}

}  // namespace doppio::internal
