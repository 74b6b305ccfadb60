// Internal: a net as the passes see it. Every value has a name of its own and one writer, so no
// pass has to think about blobs that are overwritten.
#pragma once

#include <list>

#include "doppio/proto/io.h"
#include "doppio/runtime/graph/weights.h"
#include "doppio/runtime/net/net.h"

namespace doppio::internal {

using Constant = std::shared_ptr<const Tensor>;

class Node {
 public:
  Node(OperatorDef def, std::vector<Origin> origins, const Registry& registry);

  const OperatorDef& def() const { return def_; }
  const ParsedOp& op() const { return op_; }
  const std::string& input(int index) const { return def_.input(index); }
  const std::string& output(int index = 0) const { return def_.output(index); }
  // The user's operators that it stands for, in order.
  const std::vector<Origin>& origins() const { return origins_; }
  Origin first_origin() const { return origins_.empty() ? Origin() : origins_[0]; }

  // What Infer gave. Empty if that needs what only a run would tell.
  const std::any& plan() const { return plan_; }

  // Its arguments, if it is an Op on the CPU whose plan is known. Otherwise null.
  template <class Op>
  const Op* As() const {
    return plan_.has_value() && on_cpu() ? op_.As<Op>() : nullptr;
  }
  template <class... Op>
  bool Is() const {
    return (As<Op>() || ...);
  }
  bool on_cpu() const { return def_.device_option().device_type() != PROTO_CUDA; }

 private:
  friend class Graph;

  OperatorDef def_;
  std::vector<Origin> origins_;
  ParsedOp op_;
  std::any plan_;
};

class Graph {
 public:
  // Whatever `net` reads from `host` is a weight, but for `inputs`. Shapes are those that the
  // inputs have now. A pass may count on their types and ranks; other shapes must fail in Infer, if
  // anywhere.
  Graph(const NetDef& net, const Names& inputs, const Names& outputs, Environment& host,
        Weights& weights, const Registry& registry);

  const std::list<Node>& nodes() const { return nodes_; }
  // The values of the outputs that were asked for.
  const Names& outputs() const { return outputs_; }
  const Environment& host() const { return host_; }
  const Registry& registry() const { return registry_; }

  // Its dtype is kUndefined if it is not known.
  const TensorSpec& spec(const std::string& value) const { return values_.at(value).spec; }
  // Null unless the value follows from the weights.
  const Constant& constant(const std::string& value) const { return values_.at(value).constant; }
  // Whether it is a blob of the host.
  bool IsExternal(const std::string& value) const { return values_.at(value).external; }
  // Being an output counts as one.
  int uses(const std::string& value) const { return values_.at(value).uses; }
  // The node that writes it, if it has one use and is that node's only output. Otherwise null.
  const Node* SoleWriter(const std::string& value) const;

  // Shows each node to `rewrite`, in order. If that returns true, the node gives way to those that
  // it has emitted. The nodes before it have their new form by then.
  void Rewrite(const std::function<bool(const Node&)>& rewrite);

  // For the calls of a rewrite.
  // Whether `def`, which writes some of the present node's outputs, is known to be valid.
  bool Accepts(const OperatorDef& def);
  void Emit(OperatorDef def, std::vector<Origin> origins = {});
  // Emits `def` for all of `nodes`, and drops those that come before the present one.
  void EmitFused(std::initializer_list<const Node*> nodes, OperatorDef def);
  // Whatever reads `value` from here on reads `other`.
  void Substitute(const std::string& value, const std::string& other);
  void SetConstant(const std::string& value, Tensor tensor);
  std::string NewValue(const std::string& stem);
  std::string NewConstant(const std::string& stem, Tensor tensor);
  // For a constant whose one use the present node has given up.
  void Retire(const std::string& value, std::function<Tensor()> unpack);

  // Drops each node for which `unused` says so, from the last back, so that its inputs lose a use.
  void DropBackwards(const std::function<bool(const Node&)>& unused);

 private:
  struct Value {
    TensorSpec spec;
    Constant constant;
    // Values that follow from shapes, and so are no constant.
    std::optional<Tensor> inferred;
    std::optional<std::list<Node>::iterator> writer;
    int uses = 0;
    bool external = false;
  };

  void Infer(Node& node);
  void CountUses(const Node& node, int change);
  void Erase(std::list<Node>::iterator node);

  Environment& host_;
  Weights& weights_;
  const Registry& registry_;
  std::list<Node> nodes_;
  std::list<Node>::iterator present_ = nodes_.end();
  NameMap<Value> values_;
  NameMap<int> versions_;
  NameMap<std::string> substitutes_;
  Names outputs_;
};

using Pass = void (*)(Graph&);

// OperatorOf("Relu", {x}, {y})
OperatorDef OperatorOf(std::string_view type, const Names& inputs, const Names& outputs);

}  // namespace doppio::internal
