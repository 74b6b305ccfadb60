// The element-wise part of one step of an LSTM or a GRU, for the step net of a RecurrentNetwork.
#pragma once

#include "doppio/operators/recurrent/recurrent.h"

namespace doppio::ops {

// An LSTM has two states, hidden and cell, and a GRU the first. The inputs are the previous states,
// the gates, perhaps the lengths, and the timestep. A gradient also takes the new states, and then
// their gradients.
struct UnitStep {
  int states() const { return lstm ? 2 : 1; }
  int64_t gates() const { return lstm ? 4 : 3; }
  int gates_input() const { return states(); }
  int lengths_input() const { return states() + 1; }
  int timestep_input() const { return states() + (lists_lengths ? 2 : 1); }

  bool lstm;
  bool gradient;
  bool lists_lengths = true;
  bool sequence_lengths = true;
  bool drop_states = false;
  float forget_bias = 0;
  int64_t batch = 0;
  int64_t units = 0;
};

struct RecurrentUnit {
  explicit RecurrentUnit(UnitStep kind) : step(kind) {}

  UnitStep step;

  void Describe(Schema& op);
  UnitStep Infer(Specs& io) const;
  static double Flops(const UnitStep& step);
  static Kernel Cpu(const UnitStep& step, const CpuDevice& cpu);
};

template <RecurrentCell kCell>
struct UnitForward : RecurrentUnit {
  static constexpr bool kLstm = kCell == RecurrentCell::kLstm;
  UnitForward() : RecurrentUnit({.lstm = kLstm, .gradient = false}) {}

  void Gradient(Backward& g) const {
    std::vector<GradientBlob> inputs;
    std::vector<GradientBlob> outputs;
    inputs.reserve(g.input_count() + 2 * step.states());
    for (int i = 0; i < g.input_count(); ++i) inputs.push_back(Backward::In(i));
    for (int i = 0; i < step.states(); ++i) inputs.push_back(Backward::Out(i));
    for (int i = 0; i < step.states(); ++i) inputs.push_back(Backward::GradOut(i));
    for (int i = 0; i <= step.gates_input(); ++i) outputs.push_back(Backward::GradIn(i));
    g.Emit(kLstm ? "LSTMUnitGradient" : "GRUUnitGradient", inputs, outputs);
  }
};

template <RecurrentCell kCell>
struct UnitBackward : RecurrentUnit {
  UnitBackward() : RecurrentUnit({.lstm = kCell == RecurrentCell::kLstm, .gradient = true}) {}
};

using LSTMUnit =
    Named<"LSTMUnit", UnitForward<RecurrentCell::kLstm>,
          "One step of an LSTM, from the sums of its gates i, f, o and g: cell = sigmoid(f + "
          "forget_bias) * previous_cell + sigmoid(i) * tanh(g), and hidden = sigmoid(o) * "
          "tanh(cell).">;
using GRUUnit =
    Named<"GRUUnit", UnitForward<RecurrentCell::kGru>,
          "One step of a GRU, from the sums of its gates r, u and g: hidden = sigmoid(u) * "
          "previous_hidden + (1 - sigmoid(u)) * tanh(g). The net has applied r already.">;
using LSTMUnitGradient =
    Named<"LSTMUnitGradient", UnitBackward<RecurrentCell::kLstm>, "The gradients of LSTMUnit.">;
using GRUUnitGradient =
    Named<"GRUUnitGradient", UnitBackward<RecurrentCell::kGru>, "The gradients of GRUUnit.">;

}  // namespace doppio::ops
