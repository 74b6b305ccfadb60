// Recurrent layers over whole sequences, with ONNX's inputs and arguments.
#pragma once

#include "doppio/operators/named.h"
#include "doppio/operators/recurrent/gates.h"
#include "doppio/runtime/op/operator.h"

namespace doppio::ops {

enum class RecurrentCell : uint8_t { kPlain, kGru, kLstm };

struct Recurrence {
  enum Input : uint8_t { kX, kW, kR, kB, kLengths, kInitialH, kInitialC, kPeepholes, kInputs };
  enum Output : uint8_t { kY, kFinalH, kFinalC };

  int64_t gates() const {
    return cell == RecurrentCell::kLstm ? 4 : cell == RecurrentCell::kGru ? 3 : 1;
  }
  bool runs_backward(int64_t direction) const { return reverse || direction == 1; }

  // The positions of rows in X, in Y, and in the initial and final states.
  int64_t InputRow(int64_t time, int64_t sequence) const {
    return batch_first ? sequence * steps + time : time * batch + sequence;
  }
  int64_t OutputRow(int64_t time, int64_t direction, int64_t sequence) const {
    return batch_first ? (sequence * steps + time) * directions + direction
                       : (time * directions + direction) * batch + sequence;
  }
  int64_t StateRow(int64_t direction, int64_t sequence) const {
    return batch_first ? sequence * directions + direction : direction * batch + sequence;
  }

  RecurrentCell cell;
  int64_t steps;
  int64_t batch;
  int64_t features;
  int64_t units;
  int64_t directions;
  bool reverse;
  bool batch_first;
  bool input_forget;
  bool linear_before_reset;
  // Whether each input is present and not empty.
  std::array<bool, kInputs> has;
  // For each direction, those that ONNX calls f, g and h.
  std::array<std::array<GateFunction, 3>, 2> functions;
};

struct RecurrentLayer {
  explicit RecurrentLayer(RecurrentCell cell) : cell(cell) {}

  RecurrentCell cell;
  std::string direction = "forward";
  std::optional<int64_t> hidden_size;
  bool layout = false;
  std::optional<float> clip;
  Literal activations;
  Literal activation_alpha;
  Literal activation_beta;
  bool input_forget = false;
  bool linear_before_reset = false;

  void Describe(Schema& op);
  Recurrence Infer(Specs& io) const;
  static double Flops(const Recurrence& layer);
  static Kernel Cpu(const Recurrence& layer, const CpuDevice& cpu);
};

using LSTM = Named<"LSTM", With<RecurrentLayer, RecurrentCell::kLstm>,
                   "A layer of long short-term memory. Its 4 gates are in the order input, output, "
                   "forget, cell. An optional input that is empty counts as absent.">;
using GRU = Named<"GRU", With<RecurrentLayer, RecurrentCell::kGru>,
                  "A layer of gated recurrent units. Its 3 gates are in the order update, reset, "
                  "hidden. An optional input that is empty counts as absent.">;
using RNN = Named<"RNN", With<RecurrentLayer, RecurrentCell::kPlain>,
                  "A recurrent layer with 1 gate: H = f(X W^T + H R^T + biases). An optional input "
                  "that is empty counts as absent.">;

}  // namespace doppio::ops
