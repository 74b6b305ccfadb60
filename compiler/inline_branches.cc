#include "doppio/compiler/inline_branches.h"

#include <unordered_set>

#include "doppio/base/lists.h"
#include "doppio/compiler/graph/graph.h"

namespace doppio::internal {
namespace {

const NetDef* BranchOf(const OperatorDef& op, bool condition) {
  for (const Argument& arg : op.arg()) {
    if (arg.name() == (condition ? "then_net" : "else_net")) return &arg.n();
  }
  return nullptr;
}

// An If or a branch stays if it has a seed, or a device that its operators inherit.
bool IsInlinableIf(const OperatorDef& op) {
  if (op.type() != "If" || BranchOf(op, true) == nullptr) return false;
  const auto is_placed = [](const OperatorDef& inner) {
    return inner.device_option().has_device_type();
  };
  const auto inherits = [&](const Argument& arg) {
    return arg.n().has_device_option() ||
           (op.has_device_option() && !std::ranges::all_of(arg.n().op(), is_placed));
  };
  return !op.device_option().has_random_seed() && std::ranges::none_of(op.arg(), inherits);
}

// Computes the values of a graph that are the same in every call.
class FixedValues {
 public:
  explicit FixedValues(const Graph& graph) : graph_(graph) {
    const auto fixed = [&](const std::string& value) { return IsFixed(value); };
    for (const Node& node : graph.nodes()) {
      if (node.op().pure() && (std::ranges::all_of(node.def().input(), fixed) || AsksForRank(node)))
        fixed_.insert(node.def().output().begin(), node.def().output().end());
    }
  }

  bool IsFixed(const std::string& value) const {
    return graph_.constant(value) != nullptr || fixed_.contains(value);
  }

  // Leaves the `wanted` ones in `environment`, whose table lies in front of the graph's host's.
  void Compute(std::unordered_set<std::string> wanted, Environment& environment) const {
    const auto is_wanted = [&](const std::string& value) { return wanted.contains(value); };
    NetDef net;
    for (auto node = graph_.nodes().rbegin(); node != graph_.nodes().rend(); ++node) {
      if (std::ranges::none_of(node->def().output(), is_wanted)) continue;
      (*net.add_op() = node->def()).clear_device_option();
      for (const std::string& value : node->def().output()) environment.blobs->Own(value);
      if (node->def().type() == "Shape" && !IsFixed(node->input(0)) && !IsFixed(node->output())) {
        // Only the length of its result matters, so any tensor of that rank will do.
        const Shape ones(Integers(*graph_.type(node->input(0)).rank, 1));
        environment.blobs->Own(node->input(0)).Set(Tensor(DType::kBool, ones));
      } else {
        wanted.insert(node->def().input().begin(), node->def().input().end());
      }
    }
    std::reverse(net.mutable_op()->pointer_begin(), net.mutable_op()->pointer_end());
    Net(net, environment).Run();
  }

 private:
  // Exporters write a rank as the size or the shape of a shape.
  bool AsksForRank(const Node& node) const {
    if (node.def().type() != "Size" && node.def().type() != "Shape") return false;
    const Node* shape = graph_.writer(node.input(0));
    return shape != nullptr && shape->def().type() == "Shape" && graph_.type(shape->input(0)).rank;
  }

  const Graph& graph_;
  std::unordered_set<std::string> fixed_;
};

// By the position of each If whose condition is the same in every call.
std::map<int, bool> FixedConditions(const NetDef& net, const Names& inputs, Environment& host) try {
  Environment own = {host.registry, std::make_shared<BlobTable>(host.blobs), host.threads,
                     host.cancelled};
  own.warned = host.warned;
  FrozenWeights weights(*own.blobs);
  const Graph graph(net, inputs, {}, own, weights, host.registry);
  const FixedValues values(graph);
  std::map<int, std::string> names;
  std::unordered_set<std::string> wanted;
  for (const Node& node : graph.nodes()) {
    const int position = node.first_source().index;
    if (IsInlinableIf(net.op(position)) && values.IsFixed(node.input(0)))
      wanted.insert(names[position] = node.input(0));
  }
  values.Compute(std::move(wanted), own);
  std::map<int, bool> conditions;
  for (const auto& [position, name] : names) {
    if (const std::optional<bool> value = FlagValue(TensorView(own.blobs->Get(name).tensor())))
      conditions[position] = *value;
  }
  return conditions;
} catch (const OperatorError&) {
  return {};  // Compiling will report it, with the user's names.
}

NetDef WithBranches(NetDef net, const std::map<int, bool>& conditions) {
  google::protobuf::RepeatedPtrField<OperatorDef> ops;
  ops.Swap(net.mutable_op());
  for (int i = 0; i < ops.size(); ++i) {
    if (!conditions.contains(i)) {
      *net.add_op() = std::move(ops[i]);
    } else if (const NetDef* branch = BranchOf(ops[i], conditions.at(i))) {
      net.mutable_op()->MergeFrom(branch->op());
    }
  }
  return net;
}

}  // namespace

std::optional<bool> FlagValue(const TensorView& view) {
  if (view.spec.dtype != DType::kBool || view.spec.shape.elements() != 1 || view.device.is_cuda())
    return std::nullopt;
  return *static_cast<const uint8_t*>(view.data) != 0;
}

std::optional<BranchFlag> FindBranchFlag(const NetDef& net, const Names& inputs, BlobTable& blobs) {
  for (const OperatorDef& op : net.op()) {
    if (!IsInlinableIf(op) || !Contains(inputs, op.input(0))) continue;
    if (const std::optional<bool> value = FlagValue(TensorView(blobs.Get(op.input(0)).tensor())))
      return BranchFlag{op.input(0), *value};
  }
  return std::nullopt;
}

std::optional<NetDef> InlineBranches(const NetDef& net, Names inputs,
                                     const std::optional<BranchFlag>& flag, Environment& host) {
  // A branch may hold further Ifs, or settle a rank. Each round goes through the whole net, so
  // their number is limited. An If that stays is only slower.
  constexpr int kMaxRounds = 8;
  if (flag) std::erase(inputs, flag->name);  // It now counts as a weight.
  std::optional<NetDef> inlined;
  for (int round = 0; round < kMaxRounds; ++round) {
    const NetDef& current = inlined ? *inlined : net;
    if (std::ranges::none_of(current.op(), IsInlinableIf)) break;
    const std::map<int, bool> conditions = FixedConditions(current, inputs, host);
    if (conditions.empty()) break;
    inlined = WithBranches(current, conditions);
    CheckNet(*inlined, host);
  }
  return inlined;
}

}  // namespace doppio::internal
