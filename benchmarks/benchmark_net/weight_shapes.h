// Finds the shapes of the weights that a net lacks.
//
// A rule (weight_rules.h) gives a weight's shape, but for the layer's width. Each such *open size*
// starts as a guess, and shapes then flow through the operators' own inference. Where an operator
// refuses them, a size that reaches it is changed until it fits. A size *follows* from the net if
// the net refuses its double; every other one was assumed.
#pragma once

#include <deque>
#include <map>
#include <set>

#include "doppio/benchmarks/benchmark_net/weight_rules.h"
#include "doppio/runtime/op/parsed_op.h"
#include "doppio/workspace/workspace.h"

namespace doppio::benchmark_net {

struct MissingWeight {
  std::string name;
  Operand operand;
  // Its first reader.
  int op;
  // Its type is undefined if its shape depends on one that only a run would give.
  TensorSpec spec;
  // That reader's data and width.
  TensorSpec x;
  int64_t width;
};

class WeightShapes {
 public:
  // The keys of `given` are names of open sizes, with * for any characters. Throws for one that
  // matches none. `net` and `workspace` must outlive this.
  WeightShapes(const NetDef& net, const Workspace& workspace,
               const std::map<std::string, int64_t>& given);

  // Throws an operator's error if no sizes fit it.
  void Solve();

  // Those that a rule covers, in the net's order.
  std::vector<MissingWeight> Weights() const;

  // After Solve. Of sizes that must be equal, only the first.
  std::vector<Profile::Dimension> AssumedSizes();

 private:
  struct OpenSize {
    std::string name;
    // The operators whose shapes it may change.
    int first_op;
    int last_op;
    std::optional<int64_t> given = {};
    // Where a convolution's groups suggest a size.
    std::optional<int64_t> likely = {};
    int64_t value = 0;
    // The earliest size that it must equal, which holds the value for both. At first itself.
    int equal_to = 0;
  };

  // A blob between two writes.
  struct Value {
    TensorSpec spec = {};
    const Tensor* given = nullptr;
    std::optional<Tensor> computed = {};
    // The open sizes that its shape may depend on.
    std::set<int> sizes = {};
  };

  struct Node {
    internal::ParsedOp op;
    std::optional<WeightRule> rule;
    // Indices of values and of open sizes.
    std::vector<int> inputs = {};
    std::vector<int> outputs = {};
    std::optional<int> width = {};
    std::optional<int> rows = {};
    // The positions of the missing weights that it is the first to read.
    std::vector<int> missing = {};
  };

  void AddNode(int index, const Workspace& workspace, std::map<std::string, int>& current);
  void AddSizes(int index);
  void Give(const std::map<std::string, int64_t>& given);
  int64_t ValueOf(std::optional<int> size) const;
  // The sizes that reach an operator and may be changed, latest first.
  std::vector<int> ChangeableAt(int index) const;

  void ShapeWeights(int index);
  void Infer(int index);
  // Sets a size, and infers shapes up to the operator `last`. Returns the first that refuses them.
  std::optional<int> Try(int size, int64_t value, int last);
  void SolveFrom(int64_t guess);
  bool Repair(int index);
  std::vector<int64_t> CandidatesFor(int size, int index);
  std::vector<int64_t> InputExtents(int index) const;
  void JoinEqualSizes(int index);

  const NetDef& net_;
  std::deque<Node> nodes_;
  std::deque<Value> values_;
  std::vector<OpenSize> sizes_;
};

}  // namespace doppio::benchmark_net
