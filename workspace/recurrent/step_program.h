// Internal: what a RecurrentNetwork, or its gradient, does at each timestep.
//
// A *step program* is a step net in which every *value* has one writer. A value is *varying* if it
// may differ from step to step, and else *invariant*. A *buffer* is a tensor with a row for each
// step: a state, an input, or the gradient of one. A *link* makes a value a view of a buffer.
#pragma once

#include "doppio/base/name_map.h"
#include "doppio/runtime/net/dataflow.h"
#include "doppio/runtime/op/registry.h"

namespace doppio::internal {

// At step t, the value is `window` rows of the buffer, from t + `offset` on.
struct StepLink {
  enum Use : uint8_t { kRead, kWritten, kAddedTo };
  // As a window: the whole buffer at every step, as for the gradient of a weight.
  static constexpr int64_t kWhole = 0;

  std::string value;
  size_t buffer;
  int64_t offset = 0;
  int64_t window = 1;
  Use use = kRead;
  // For the gradient of a new state, that state. The step net may give it any shape that fits a
  // row.
  std::string shaped_like = {};
};

struct StepOp {
  OperatorDef def;
  int position;  // In the step net, or past its end in its gradient.
  std::string label;
  bool pure = true;
  // It may do more than compute or draw its outputs, so the order of all operators must be kept.
  bool has_effects = false;
};

struct StepProgram {
  std::vector<StepOp> ops;
  std::vector<StepLink> links;
  std::string timestep;
  DeviceOption device_option;
  // The buffers of a forward program: the states, and then outer blobs.
  Names buffers;
  size_t states = 0;
  // The varying values that a forward program keeps for the backward one, which is given them.
  NameSet<> kept;
  NameSet<> given;
  bool backward = false;

  NameSet<> VaryingValues() const;
  // The outer blobs that it reads as they are.
  Names OuterInputs() const;
  bool Writes(size_t buffer) const;
  // Drops the operators on which no buffer and no kept value depends.
  void DropUnused();

  // A backward program has these buffers too.
  size_t StateGradient(size_t state) const { return buffers.size() + state; }
  size_t InputGradient(size_t index) const { return buffers.size() + states + index; }
};

// `program` has all but its operators, and takes every link to be read. Throws OperatorError for an
// operator of the net.
StepProgram ForwardProgram(StepProgram program, NetDef step_net, const Registry& registry);

// Runs from the last step to the first. It reads the gradients of the states, and adds to those and
// to the gradients of the outer blobs `inputs`, of which the first has a row for each step. Makes
// `forward` keep what it needs.
StepProgram BackwardProgram(StepProgram& forward, const Names& inputs, const Registry& registry);

}  // namespace doppio::internal
