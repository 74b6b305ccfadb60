#include "doppio/runtime/graph/optimized_net.h"

#include "doppio/base/lists.h"
#include "doppio/base/text.h"
#include "doppio/runtime/cpu/threads.h"
#include "doppio/runtime/graph/arena.h"
#include "doppio/runtime/net/dataflow.h"
#include "doppio/runtime/net/shape_inference.h"

namespace doppio::internal {
namespace {

std::vector<TensorSpec> SpecsOf(const Names& names, BlobTable& blobs) {
  std::vector<TensorSpec> specs;
  for (const std::string& name : names) specs.push_back(blobs.Find(name)->tensor().spec());
  return specs;
}

bool SameTypeAndRank(const TensorSpec& a, const TensorSpec& b) {
  return a.dtype == b.dtype && a.shape.rank() == b.shape.rank();
}

}  // namespace

void RequireFrozenWeights(const NetDef& net, const Names& inputs) {
  for (const std::string& name : OverwrittenInputs(net)) {
    Require(Contains(inputs, name),
            "the net writes to its weight '{}', so it cannot be optimised; run it in a Workspace, "
            "or without --opt",
            name);
  }
}

OptimizedNet::OptimizedNet(const NetDef& net, Names inputs, Names outputs, Environment& host,
                           Weights& weights, const Optimizer& optimizer)
    : original_(net),
      inputs_(std::move(inputs)),
      outputs_(std::move(outputs)),
      host_(host),
      weights_(weights),
      first_specs_(SpecsOf(inputs_, *host.blobs)),
      environment_{optimizer.registry, std::make_shared<BlobTable>(host.blobs)} {
  RequireFrozenWeights(net, inputs_);
  InferShapes(net, {}, *host.blobs, host.registry);  // Its errors have the user's names.
  environment_.cancelled = [&host] { return host.cancelled && host.cancelled(); };

  const ScopedThreads threads(host.threads);
  Graph graph(net, inputs_, outputs_, host, weights, optimizer.registry);
  for (const Pass pass : optimizer.passes) pass(graph);
  Adopt(graph);
  weights.Keep();
  Require(Adapt(), "the optimised net does not take the inputs that it was made for");
}

void OptimizedNet::Adopt(const Graph& graph) {
  const auto add_blob = [&](const std::string& name) {
    if (graph.IsExternal(name)) return;
    Blob& blob = environment_.blobs->Own(name);
    if (const Constant& value = graph.constant(name)) {
      constants_.push_back(value);
      blob.Replace([&](Tensor& tensor) {
        tensor = Borrowed(value->spec(), value->data(), value->device());
      });
    }
  };
  def_.set_name(original_.name());
  for (const Argument& arg : original_.arg()) {
    if (!arg.has_n()) *def_.add_arg() = arg;
  }
  std::vector<Origin> origins;
  std::vector<StepLabel> labels;
  for (const Node& node : graph.nodes()) {
    *def_.add_op() = node.def();
    origins.push_back(node.first_origin());
    labels.push_back(LabelOf(node));
    on_cpu_ &= node.on_cpu();
    std::for_each(node.def().input().begin(), node.def().input().end(), add_blob);
    std::for_each(node.def().output().begin(), node.def().output().end(), add_blob);
  }
  output_values_ = graph.outputs();
  std::for_each(output_values_.begin(), output_values_.end(), add_blob);
  def_.mutable_external_input()->Add(inputs_.begin(), inputs_.end());
  def_.mutable_external_output()->Add(output_values_.begin(), output_values_.end());
  net_.emplace(def_, origins, environment_);
  net_->Relabel(std::move(labels));
}

StepLabel OptimizedNet::LabelOf(const Node& node) const {
  if (node.origins().empty()) return {node.def().type(), node.output(), std::vector<int>()};
  std::vector<int> holds;
  Names types;
  for (const Origin& origin : node.origins()) {
    holds.push_back(origin.index);
    types.push_back(original_.op(origin.index).type());
  }
  return {Join(types, "+"), ParsedOp(original_.op(holds[0]), 0, host_.registry).label(), holds};
}

bool OptimizedNet::Adapt() {
  environment_.threads = host_.threads;
  environment_.files = host_.files;
  std::vector<TensorSpec> now = SpecsOf(inputs_, *host_.blobs);
  if (now == adapted_specs_) return true;
  InferShapes(original_, weights_.retired(), *host_.blobs, host_.registry);
  if (!std::equal(now.begin(), now.end(), first_specs_.begin(), SameTypeAndRank)) return false;

  std::map<std::string, TensorSpec> specs;
  try {
    specs = InferShapes(def_, {}, *environment_.blobs, environment_.registry);
  } catch (const OperatorError&) {
    return false;
  }
  adapted_specs_.reset();
  if (on_cpu_) PlaceValues(specs);
  adapted_specs_ = std::move(now);
  return true;
}

// A value with no place allocates for itself.
void OptimizedNet::PlaceValues(const std::map<std::string, TensorSpec>& specs) {
  std::vector<const ParsedOp*> ops;
  for (const Step& step : net_->steps()) ops.push_back(&step.op());
  const ArenaPlan plan = PlanArena(ops, specs, output_values_);
  arena_.Reserve(plan.bytes);
  for (const ParsedOp* op : ops) {
    for (const std::string& name : op->outputs()) {
      const auto place = plan.offsets.find(name);
      environment_.blobs->Own(name).Replace([&](Tensor& tensor) {
        tensor = place != plan.offsets.end()
                     ? Borrowed(specs.at(name), arena_.data() + place->second)
                     : Tensor();
      });
    }
  }
}

const Tensor& OptimizedNet::Output(size_t index) const {
  return environment_.blobs->Find(output_values_[index])->tensor();
}

Target OptimizedNet::ToTarget(BenchmarkOptions options) {
  options.before_run = [this, given = options.before_run](BenchmarkOptions::Phase phase,
                                                          int64_t run) {
    if (given) given(phase, run);
    Require(Adapt(), "the inputs differ too much for one optimised net");
  };
  return {*net_, std::move(options)};
}

}  // namespace doppio::internal
