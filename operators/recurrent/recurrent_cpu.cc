// One GEMM multiplies the inputs of all steps by W. Each step then multiplies the hidden state by
// R, and applies the gates while those sums are in the cache.
//
// Directions and sequences do not depend on each other. If there are enough, each thread takes its
// own through all the steps. Otherwise the threads share the units, and meet after every step.
#include "doppio/kernels/gemm/filters.h"
#include "doppio/kernels/gemm/gemm.h"
#include "doppio/kernels/gemm/partition.h"
#include "doppio/operators/recurrent/recurrent.h"
#include "doppio/runtime/tensor/memory.h"

namespace doppio::ops {
namespace {

// The kernel pads the units of each gate, and of each state, to whole panels. Sizes count floats.
struct PaddedRecurrence : Recurrence {
  explicit PaddedRecurrence(const Recurrence& layer)
      : Recurrence(layer), width(PadToPanels(units)), columns(directions * gates() * width) {}

  FilterLayout Weights(int64_t depth) const {
    return {directions * gates(), units, depth, 1, depth, 1};
  }
  // The packed memory holds W, R, the bias of W and that of R.
  int64_t packed_r() const { return columns * features; }
  int64_t packed_bias(int64_t which) const { return columns * (features + units + which); }

  // The scratch holds the products with W, and then this for each direction.
  int64_t input_sums() const { return Shape{steps, batch, columns}.elements(); }
  int64_t direction_scratch() const { return (gates() + 3) * batch * width; }

  int64_t width;
  int64_t columns;
};

void PackRecurrence(const PaddedRecurrence& layer, const Buffers& io) {
  auto* const packed = reinterpret_cast<float*>(io.packed);
  PackFilters(layer.Weights(layer.features), io.in<float>(Recurrence::kW), packed);
  PackFilters(layer.Weights(layer.units), io.in<float>(Recurrence::kR), packed + layer.packed_r());
  std::fill_n(packed + layer.packed_bias(0), 2 * layer.columns, 0.0F);
  if (!layer.has[Recurrence::kB]) return;
  const int64_t gates = layer.gates();
  for (int64_t row = 0; row < layer.directions * 2 * gates; ++row) {
    const int64_t column = (row / (2 * gates) * gates + row % gates) * layer.width;
    std::copy_n(io.in<float>(Recurrence::kB) + row * layer.units, layer.units,
                packed + layer.packed_bias(row / gates % 2) + column);
  }
}

// y = a * b
void MultiplyUnits(const float* a, const float* b, int64_t count, float* y) {
#pragma omp simd
  for (int64_t i = 0; i < count; ++i) y[i] = a[i] * b[i];
}

// What all calls of a kernel share.
struct RecurrentSteps {
  RecurrentSteps(const Recurrence& given, int threads) : layer(given) {
    // A group reads all of R, which few sequences do not repay unless it stays in the cache.
    constexpr int64_t kFewestSequences = 6;
    constexpr int64_t kCachedWeights = 64 << 10;
    const int64_t depth = layer.gates() * layer.units;
    const int64_t fewest = depth * layer.units <= kCachedWeights ? 1 : kFewestSequences;
    groups = internal::CeilDiv(threads, layer.directions);
    if (groups == 1 || layer.batch >= groups * fewest) return;
    groups = 1;
    if (depth * layer.units > kCachedWeights / 2)
      shared_step = GemmPartition::Fine({1, layer.batch, layer.units, depth}, threads);
  }

  PaddedRecurrence layer;
  int64_t groups;  // Of sequences.
  std::optional<GemmPartition> shared_step;
  GemmFunction multiply = Float32GemmConfig().gemm;
  GateKernel activate = ChooseGateKernel();
};

// Runs the steps of some sequences in one direction, in one call.
class DirectionRun {
 public:
  DirectionRun(const RecurrentSteps& steps, const Buffers& io, int64_t direction,
               Interval sequences)
      : steps_(steps),
        layer_(steps.layer),
        io_(io),
        direction_(direction),
        sequences_(sequences),
        width_(layer_.width),
        first_column_(direction * layer_.gates() * width_),
        functions_(layer_.functions[direction]),
        hidden_(reinterpret_cast<float*>(io.scratch) + layer_.input_sums() +
                direction * layer_.direction_scratch()),
        next_(hidden_ + layer_.batch * width_),
        cell_(next_ + layer_.batch * width_),
        sums_(cell_ + layer_.batch * width_) {}

  void Run() {
    LoadState(Recurrence::kInitialH, hidden_);
    LoadState(Recurrence::kInitialC, cell_);
    // The product of such a GRU's last gate needs the reset gate of every unit.
    const bool resets_first = layer_.cell == RecurrentCell::kGru && !layer_.linear_before_reset;
    for (step_ = 0; step_ < layer_.steps; ++step_) {
      internal::ThrowIfInterrupted();
      if (resets_first) {
        ForEachPart([&](const GemmPart& part) {
          MultiplyGates(part, hidden_, {0, 2});
          for (int64_t i = part.rows.begin; i < part.rows.end; ++i) {
            if (step_ < LengthOf(i)) ResetHidden(UnitsOf(i, part.columns));
          }
        });
      }
      ForEachPart([&](const GemmPart& part) {
        MultiplyGates(part, resets_first ? cell_ : hidden_, {resets_first ? 2 : 0, layer_.gates()});
        for (int64_t i = part.rows.begin; i < part.rows.end; ++i) Advance(i, part.columns);
      });
      std::swap(hidden_, next_);
    }
    StoreState(hidden_, Recurrence::kFinalH);
    StoreState(cell_, Recurrence::kFinalC);
  }

 private:
  // Some units of one sequence at the current step. From gate to gate, sums are `width_` apart.
  struct Units {
    Interval range;
    int64_t count;  // With the padding.
    const float* input_sums;
    float* sums;
    const float* hidden;
    float* next;
    float* cell;
  };

  void ForEachPart(const auto& visit) const {
    if (!steps_.shared_step)
      return visit(GemmPart{.rows = sequences_, .columns = {0, layer_.units}});
    steps_.shared_step->ForEachPart([&](const GemmPart& part, int) { visit(part); });
  }

  int64_t LengthOf(int64_t sequence) const {
    return layer_.has[Recurrence::kLengths] ? io_.in<int32_t>(Recurrence::kLengths)[sequence]
                                            : layer_.steps;
  }
  int64_t TimeOf(int64_t sequence) const {
    const int64_t length = LengthOf(sequence);
    return layer_.runs_backward(direction_) && step_ < length ? length - 1 - step_ : step_;
  }

  Units UnitsOf(int64_t sequence, Interval range) const {
    const int64_t state = sequence * width_ + range.begin;
    const int64_t row = layer_.InputRow(TimeOf(sequence), sequence);
    return {
        range,
        PadToPanels(range.size()),
        reinterpret_cast<float*>(io_.scratch) + row * layer_.columns + first_column_ + range.begin,
        sums_ + sequence * layer_.gates() * width_ + range.begin,
        hidden_ + state,
        next_ + state,
        cell_ + state};
  }

  void LoadState(int input, float* state) const {
    std::fill_n(state + sequences_.begin * width_, sequences_.size() * width_, 0.0F);
    for (int64_t i = sequences_.begin; layer_.has[input] && i < sequences_.end; ++i) {
      std::copy_n(io_.in<float>(input) + layer_.StateRow(direction_, i) * layer_.units,
                  layer_.units, state + i * width_);
    }
  }

  void StoreState(const float* state, int output) const {
    for (int64_t i = sequences_.begin; io_.out<float>(output) != nullptr && i < sequences_.end;
         ++i) {
      float* to = io_.out<float>(output) + layer_.StateRow(direction_, i) * layer_.units;
      LengthOf(i) > 0 ? std::copy_n(state + i * width_, layer_.units, to)
                      : std::fill_n(to, layer_.units, 0.0F);
    }
  }

  // sums = state * R + R's bias
  void MultiplyGates(const GemmPart& part, const float* state, Interval gates) const {
    const auto* const packed = reinterpret_cast<const float*>(io_.packed);
    const int64_t stride = layer_.gates() * width_;
    // With all their units, the gates are neighbours.
    const int64_t joined = part.columns.size() == layer_.units ? gates.size() : 1;
    for (int64_t gate = gates.begin; gate < gates.end; gate += joined) {
      const int64_t column = gate * width_ + part.columns.begin;
      steps_.multiply({part.rows.size(),
                       joined * PadToPanels(part.columns.size()),
                       {state + part.rows.begin * width_, layer_.units, width_},
                       packed + layer_.packed_r() + (first_column_ + column) * layer_.units,
                       sums_ + part.rows.begin * stride + column,
                       stride,
                       {.shift = packed + layer_.packed_bias(1) + first_column_ + column}});
    }
  }

  // Turns a gate's sums into its values, and returns them.
  float* Gate(const Units& u, int64_t gate, const GateFunction& function) const {
    float* sums = u.sums + gate * width_;
    steps_.activate(function, sums, u.input_sums + gate * width_, u.count, sums);
    return sums;
  }

  void Advance(int64_t sequence, Interval range) const {
    const Units u = UnitsOf(sequence, range);
    float* y = io_.out<float>(Recurrence::kY) + range.begin +
               layer_.OutputRow(TimeOf(sequence), direction_, sequence) * layer_.units;
    if (step_ >= LengthOf(sequence)) {
      std::copy_n(u.hidden, u.count, u.next);
      std::fill_n(y, range.size(), 0.0F);
      return;
    }
    if (layer_.cell == RecurrentCell::kLstm) {
      AdvanceLstm(u);
    } else if (layer_.cell == RecurrentCell::kGru) {
      AdvanceGru(u);
    } else {
      steps_.activate(functions_[0], u.sums, u.input_sums, u.count, u.next);
    }
    std::copy_n(u.next, range.size(), y);
  }

  void Peep(const Units& u, int64_t gate) const {
    const float* weights = io_.in<float>(Recurrence::kPeepholes) +
                           (direction_ * 3 + gate) * layer_.units + u.range.begin;
    float* sums = u.sums + gate * width_;
#pragma omp simd
    for (int64_t i = 0; i < u.range.size(); ++i) sums[i] += weights[i] * u.cell[i];
  }

  void AdvanceLstm(const Units u) const {
    enum : uint8_t { kInput, kOutput, kForget, kCandidate };
    const bool peeps = layer_.has[Recurrence::kPeepholes];
    if (!peeps && u.count == width_) {
      steps_.activate(functions_[0], u.sums, u.input_sums, 3 * width_, u.sums);
    } else {
      for (const int64_t gate : {kInput, kForget}) {
        if (peeps) Peep(u, gate);
        Gate(u, gate, functions_[0]);
      }
      if (!peeps) Gate(u, kOutput, functions_[0]);
    }
    const float* input = u.sums + kInput * width_;
    float* forget = u.sums + kForget * width_;
    const float* candidate = Gate(u, kCandidate, functions_[1]);
    if (layer_.input_forget)
      std::transform(input, input + u.count, forget, [](float gate) { return 1 - gate; });
#pragma omp simd
    for (int64_t i = 0; i < u.count; ++i)
      u.cell[i] = forget[i] * u.cell[i] + input[i] * candidate[i];
    if (peeps) {
      Peep(u, kOutput);
      Gate(u, kOutput, functions_[0]);
    }
    steps_.activate(functions_[2], u.cell, nullptr, u.count, u.next);
    MultiplyUnits(u.sums + kOutput * width_, u.next, u.count, u.next);
  }

  // A GRU has no cell state, so that memory holds the hidden state after the reset.
  void ResetHidden(const Units& u) const {
    MultiplyUnits(Gate(u, 1, functions_[0]), u.hidden, u.count, u.cell);
  }

  void AdvanceGru(const Units u) const {
    if (layer_.linear_before_reset)
      MultiplyUnits(Gate(u, 1, functions_[0]), u.sums + 2 * width_, u.count, u.sums + 2 * width_);
    const float* update = Gate(u, 0, functions_[0]);
    const float* candidate = Gate(u, 2, functions_[1]);
#pragma omp simd
    for (int64_t i = 0; i < u.count; ++i)
      u.next[i] = (1 - update[i]) * candidate[i] + update[i] * u.hidden[i];
  }

  const RecurrentSteps& steps_;
  const PaddedRecurrence& layer_;
  const Buffers& io_;
  int64_t direction_;
  Interval sequences_;
  int64_t width_;
  int64_t first_column_;
  std::array<GateFunction, 3> functions_;
  int64_t step_ = 0;
  // The states are [batch, width], and the sums [batch, gates, width].
  float* hidden_;
  float* next_;
  float* cell_;
  float* sums_;
};

void CheckSequenceLengths(const Recurrence& layer, const Buffers& io) {
  for (int64_t i = 0; layer.has[Recurrence::kLengths] && i < layer.batch; ++i) {
    const int32_t length = io.in<int32_t>(Recurrence::kLengths)[i];
    Require(length >= 0 && length <= layer.steps,
            "sequence {} has the length {}, but X has {} steps", i, length, layer.steps);
  }
}

}  // namespace

Kernel RecurrentLayer::Cpu(const Recurrence& given, const CpuDevice& cpu) {
  const RecurrentSteps steps(given, cpu.threads);
  const PaddedRecurrence& layer = steps.layer;
  GemmParams inputs = GemmParams::Dense(layer.steps * layer.batch, layer.features, layer.columns);
  inputs.packed_b = inputs.bias = true;
  const Kernel products = PrepareGemm(inputs, cpu);

  const size_t own_bytes = internal::AlignUp(
      (layer.input_sums() + layer.directions * layer.direction_scratch()) * sizeof(float));
  const auto run = [=](const Buffers& io) {
    CheckSequenceLengths(layer, io);
    const auto* const packed = reinterpret_cast<const float*>(io.packed);
    if (layer.steps > 0) {
      products.run({std::array<const void*, 3>{io.inputs[Recurrence::kX], packed,
                                               packed + layer.packed_bias(0)},
                    std::array<void*, 1>{io.scratch}, io.scratch + own_bytes});
    }
    const auto run_tasks = [&](Share share) {
      for (int64_t task = share.begin; task < share.end; ++task) {
        const int64_t group = task % steps.groups;
        const Interval sequences = {layer.batch * group / steps.groups,
                                    layer.batch * (group + 1) / steps.groups};
        DirectionRun(steps, io, task / steps.groups, sequences).Run();
      }
    };
    const int64_t tasks = layer.directions * steps.groups;
    if (steps.shared_step) return run_tasks({0, tasks, 0});
    ParallelFor(tasks, layer.input_sums() / tasks * PanelsOf(layer.units), run_tasks);
  };
  const int weights = layer.has[Recurrence::kB] ? 3 : 2;
  return {"packed", run, own_bytes + products.scratch_bytes,
          Kernel::Packing{Recurrence::kW, layer.packed_bias(2) * sizeof(float),
                          [layer](const Buffers& io) { PackRecurrence(layer, io); },
                          fmt::format("{} matrices of gates", weights), weights}};
}

}  // namespace doppio::ops
