// Internal: a net as the passes see it. A node is an operator. A value is one version of a blob: it
// has a name of its own and one writer, so no pass has to think about blobs that are overwritten.
//
// Passes see the type and the rank of a value, and a constant's elements. They never see a size, so
// what they make is valid for inputs of any size.
//
// A pass sees one device at a time. The nodes of the others are hidden from it, so nothing fuses
// across devices. Constants are always in the host's memory, whichever device reads them.
#pragma once

#include <list>

#include "doppio/compiler/graph/frozen_weights.h"
#include "doppio/proto/io.h"
#include "doppio/runtime/net/net.h"

namespace doppio::internal {

using Constant = std::shared_ptr<const Tensor>;

// Either may be unknown.
struct ValueType {
  DType dtype = DType::kUndefined;
  std::optional<int> rank;
};

class Graph;
using Pass = void (*)(Graph&);

class Node {
 public:
  Node(OperatorDef def, std::vector<SourceOp> sources, const Registry& registry);

  const OperatorDef& def() const { return def_; }
  const ParsedOp& op() const { return op_; }
  int input_count() const { return def_.input_size(); }
  const std::string& input(int index) const { return def_.input(index); }
  const std::string& output(int index = 0) const { return def_.output(index); }
  bool on_cpu() const { return def_.device_option().device_type() != PROTO_CUDA; }
  Device device() const {
    return on_cpu() ? Device() : Device{DeviceType::kCuda, def_.device_option().device_id()};
  }
  // Whether it is on another device than the one that the current pass sees.
  bool hidden() const { return hidden_; }
  // The user's operators that it stands for, in order.
  const std::vector<SourceOp>& sources() const { return sources_; }
  SourceOp first_source() const { return sources_.empty() ? SourceOp() : sources_[0]; }

  // Its arguments, if it is an Op and is not hidden. Otherwise null.
  template <class Op>
  const Op* As() const {
    return hidden_ ? nullptr : op_.As<Op>();
  }
  template <class... Op>
  bool Is() const {
    return (As<Op>() || ...);
  }
  // The same by name, which spares a pass the operator's header.
  bool Is(std::string_view type) const { return !hidden_ && def_.type() == type; }
  template <class T>
  const T& Arg(std::string_view name) const {
    return op_.Arg<T>(name);
  }

 private:
  friend class Graph;

  OperatorDef def_;
  std::vector<SourceOp> sources_;
  ParsedOp op_;
  bool hidden_ = false;
  // Of an If: how much was known of its inputs when its branches were last looked into.
  mutable int known_inputs_ = -1;
};

class Graph {
 public:
  // Whatever `net` reads from `host` is a weight, except for `inputs`, which have been fed. A
  // weight that is on a GPU moves to the host's memory.
  Graph(const NetDef& net, const Names& inputs, const Names& outputs, Environment& host,
        FrozenWeights& weights, const Registry& registry);

  // Runs the pass once for each device that has nodes.
  void Apply(Pass pass);
  // The device that the current pass sees.
  Device device() const { return device_; }
  // Whether that device has a kernel for this type of operator.
  bool HasKernel(std::string_view type) const {
    return !device_.is_cuda() || registry_.Find(type).has_cuda;
  }

  const std::list<Node>& nodes() const { return nodes_; }
  // The values of the outputs that were asked for.
  const Names& outputs() const { return outputs_; }
  // The user's net, whose positions a SourceOp gives.
  const NetDef& original() const { return original_; }
  const Environment& host() const { return host_; }
  const Registry& registry() const { return registry_; }
  FrozenWeights& weights() const { return weights_; }

  const ValueType& type(const std::string& value) const { return values_.at(value).type; }
  // Null unless the value follows from the weights.
  const Constant& constant(const std::string& value) const { return values_.at(value).constant; }
  // Whether it is a blob of the host.
  bool IsExternal(const std::string& value) const { return values_.at(value).external; }
  // Whether it is computed from shapes and constants alone, as Shape's output is.
  bool IsFromShapes(const std::string& value) const { return values_.at(value).from_shapes; }
  // Such a value has the same shape in every call, and this is it.
  const TensorSpec& FixedSpec(const std::string& value) const {
    return values_.at(value).sample.spec;
  }
  // Being an output of the net counts as a use.
  int uses(const std::string& value) const { return values_.at(value).uses; }
  // Null for an input or a constant.
  const Node* writer(const std::string& value) const;

  // Calls `rewrite` on each node, in order. If it returns true, the nodes that it has emitted
  // replace that node.
  void Rewrite(const std::function<bool(const Node&)>& rewrite);

  // Removes each node for which `unused` is true. It goes backwards, so that it finds the nodes
  // whose readers it has just removed.
  void RemoveIf(const std::function<bool(const Node&)>& unused);

  // The rest is for use inside a rewrite.

  // Whether `def`, which writes some of the current node's outputs, is known to be valid.
  bool IsValid(const OperatorDef& def);
  // The new node is on the device of the current one.
  void Emit(OperatorDef def, std::vector<SourceOp> sources = {});
  // Emits `def` in place of all of `nodes`. Those before the current one are removed at once.
  void EmitFused(const std::vector<const Node*>& nodes, OperatorDef def);
  // Later nodes that read `value` will read `other`.
  void Substitute(const std::string& value, const std::string& other);
  void SetConstant(const std::string& value, Tensor tensor);
  std::string NewValue(const std::string& stem);
  std::string NewConstant(const std::string& stem, Tensor tensor);
  // Frees a constant that only the current node reads, once that node has packed it.
  void Release(const std::string& value, std::function<Tensor()> unpack);

 private:
  struct Value {
    ValueType type;
    Constant constant;
    std::optional<std::list<Node>::iterator> writer;
    int uses = 0;
    bool external = false;
    bool from_shapes = false;
    // What Infer gives for the inputs that were fed. It only serves to find types and ranks.
    InferredOutput sample;
  };

  // These two are in types.cc.
  void InferTypes(const Node& node);
  bool InferFromSamples(const Node& node);
  // These two are in branch_types.cc.
  void InferThroughBranches(const Node& node);
  std::vector<Value> InferBranch(const Node& node, const Subnet& branch) const;

  void CountUses(const Node& node, int change);
  void Erase(std::list<Node>::iterator node);

  const NetDef& original_;
  Environment& host_;
  FrozenWeights& weights_;
  const Registry& registry_;
  Device device_;
  std::list<Node> nodes_;
  std::list<Node>::iterator current_ = nodes_.end();
  NameMap<Value> values_;
  NameMap<int> versions_;
  NameMap<std::string> substitutes_;
  Names outputs_;
};

// Whether the first output has the first input's elements in their order, and so can share them.
bool IsView(const ParsedOp& op);

// Whether it applies a function to each element of one tensor, as Relu does.
bool IsUnaryFunction(const Node& node);
// The same for the fused operators that quantise, dequantise or look up each element.
bool MapsQuantizedElements(const Node& node);

}  // namespace doppio::internal
