// Internal: what Loop and Scan have in common. The *body* is a net that is called once for each
// iteration. Its first inputs and outputs are the *states*, which pass from one iteration to the
// next and may change their shapes. Its next outputs are *stacked*: each iteration adds one
// position along a new axis.
#pragma once

#include "doppio/workspace/nested_net.h"

namespace doppio::internal {

struct LoopArgs {
  Subnet body;
  Integers output_axes;
  Integers output_directions;
  Integers output_types;

  void Describe(Schema& op, std::string_view body_doc);
};

// An entry of a list that may be empty, as a list of zeros may.
inline int64_t EntryOrZero(const Integers& list, size_t index) {
  return list.empty() ? 0 : list[index];
}
void RequireEntries(std::string_view argument, const Integers& list, size_t count);

class LoopBody {
 public:
  // The body has `extra_inputs` after the states, and `extra_outputs` after the stacked ones.
  // `context` and `args` must outlive this.
  LoopBody(const WorkspaceOpContext& context, const LoopArgs& args, size_t extra_inputs,
           size_t extra_outputs);

  size_t state_count() const { return states_.size(); }

  // Takes the states from the operator's inputs, from `first` on.
  void Begin(size_t first);
  void Iterate(std::span<const Tensor> extra_inputs);
  // Of the last iteration.
  const Tensor& ExtraOutput(size_t index) const;
  // Writes the operator's outputs. Only the specs of `extra_inputs` matter.
  void Finish(std::span<const Tensor> extra_inputs);

 private:
  // The values of one output so far, one after another.
  struct Stack {
    TensorSpec spec;  // Of each.
    Tensor elements;  // With room for more.
  };

  void Push(size_t index, const Tensor& value);
  void InferStacks(std::span<const Tensor> extra_inputs);
  void WriteStack(size_t index, Blob& output) const;

  const WorkspaceOpContext& context_;
  const LoopArgs& args_;
  std::shared_ptr<NestedNet> net_;
  int64_t iterations_ = 0;
  // An iteration reads the first and writes the second, and then they change places.
  std::vector<Tensor> states_;
  std::vector<Tensor> next_states_;
  std::vector<Stack> stacks_;
  std::vector<const Tensor*> arguments_;
};

// The value of the operator's input. Throws if it has none.
const Tensor& InputOf(const WorkspaceOpContext& context, size_t index);

}  // namespace doppio::internal
