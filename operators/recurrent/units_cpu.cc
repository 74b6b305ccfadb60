// The gradients compute the gates again, which costs less than storing and loading them.
#include "doppio/operators/recurrent/units.h"
#include "doppio/runtime/cpu/threads.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "doppio/operators/recurrent/units_cpu.cc"
#include <hwy/foreach_target.h>

#include "doppio/operators/recurrent/gates-inl.h"

HWY_BEFORE_NAMESPACE();
namespace doppio::ops::HWY_NAMESPACE {

// The rows of one sequence.
struct UnitRow {
  const float* State(int input) const { return io.in<float>(input) + row * step.units; }
  // The new states, and then their gradients.
  const float* Later(int index) const { return State(step.timestep_input() + 1 + index); }
  const float* Gates() const {
    return io.in<float>(step.gates_input()) + row * step.gates() * step.units;
  }
  float* Out(int output) const { return io.out<float>(output) + row * step.units; }
  float* GateGradients() const {
    return io.out<float>(step.gates_input()) + row * step.gates() * step.units;
  }
  bool HasEnded() const {
    return step.sequence_lengths &&
           *io.in<int32_t>(step.timestep_input()) >= io.in<int32_t>(step.lengths_input())[row];
  }

  const UnitStep& step;
  const Buffers& io;
  int64_t row;
};

struct LstmGates {
  HWY_INLINE static LstmGates Of(const float* sums, int64_t units, float forget_bias, auto lanes) {
    return {SigmoidGate(lanes.Load(sums)), SigmoidGate(lanes.Load(sums + units) + F32(forget_bias)),
            SigmoidGate(lanes.Load(sums + 2 * units)), TanhGate(lanes.Load(sums + 3 * units))};
  }

  V input;
  V forget;
  V output;
  V candidate;
};

HWY_FLATTEN void LstmUnitRow(const UnitRow& row) {
  const int64_t units = row.step.units;
  const float forget_bias = row.step.forget_bias;
  const float* sums = row.Gates();
  const float* previous = row.State(1);
  float* hidden = row.Out(0);
  float* cell = row.Out(1);
  ForEachVector<float>(0, units, [&](auto lanes) HWY_ATTR {
    const LstmGates gate = LstmGates::Of(sums, units, forget_bias, lanes);
    lanes.Store(MulAdd(gate.forget, lanes.Load(previous), gate.input * gate.candidate), cell);
    lanes.Store(gate.output, hidden);
  });
  // In one loop with the above, each vector would wait too long for its own results.
  ForEachVector<float>(0, units, [&](auto lanes) HWY_ATTR {
    lanes.Store(lanes.Load(hidden) * TanhGate(lanes.Load(cell)), hidden);
  });
}

HWY_FLATTEN void LstmUnitGradientRow(const UnitRow& row) {
  const int64_t units = row.step.units;
  const float forget_bias = row.step.forget_bias;
  const float* sums = row.Gates();
  const float* previous = row.State(1);
  const float* cell = row.Later(1);
  const float* d_hidden = row.Later(2);
  const float* d_cell = row.Later(3);
  float* d_previous = row.Out(1);
  float* d_sums = row.GateGradients();
  std::fill_n(row.Out(0), units, 0.0F);
  ForEachVector<float>(0, units, [&](auto lanes) HWY_ATTR {
    const LstmGates gate = LstmGates::Of(sums, units, forget_bias, lanes);
    const V one = F32(1);
    const V squashed = TanhGate(lanes.Load(cell));
    const V d_squashed = lanes.Load(d_hidden) * gate.output;
    const V total = MulAdd(d_squashed, NegMulAdd(squashed, squashed, one), lanes.Load(d_cell));
    const V kept = total * gate.forget;
    const V admitted = total * gate.input;
    lanes.Store(kept, d_previous);
    lanes.Store(admitted * gate.candidate * (one - gate.input), d_sums);
    lanes.Store(kept * lanes.Load(previous) * (one - gate.forget), d_sums + units);
    lanes.Store(d_squashed * squashed * (one - gate.output), d_sums + 2 * units);
    lanes.Store(admitted * NegMulAdd(gate.candidate, gate.candidate, one), d_sums + 3 * units);
  });
}

HWY_FLATTEN void GruUnitRow(const UnitRow& row) {
  const int64_t units = row.step.units;
  const float* sums = row.Gates();
  const float* previous = row.State(0);
  float* hidden = row.Out(0);
  ForEachVector<float>(0, units, [&](auto lanes) HWY_ATTR {
    const V update = SigmoidGate(lanes.Load(sums + units));
    const V candidate = TanhGate(lanes.Load(sums + 2 * units));
    lanes.Store(MulAdd(update, lanes.Load(previous), (F32(1) - update) * candidate), hidden);
  });
}

HWY_FLATTEN void GruUnitGradientRow(const UnitRow& row) {
  const int64_t units = row.step.units;
  const float* sums = row.Gates();
  const float* previous = row.State(0);
  const float* d_hidden = row.Later(1);
  float* d_previous = row.Out(0);
  float* d_sums = row.GateGradients();
  std::fill_n(d_sums, units, 0.0F);
  ForEachVector<float>(0, units, [&](auto lanes) HWY_ATTR {
    const V update = SigmoidGate(lanes.Load(sums + units));
    const V candidate = TanhGate(lanes.Load(sums + 2 * units));
    const V d_candidate = lanes.Load(d_hidden) * (F32(1) - update);
    lanes.Store(lanes.Load(d_hidden) * update, d_previous);
    lanes.Store(d_candidate * update * (lanes.Load(previous) - candidate), d_sums + units);
    lanes.Store(d_candidate * NegMulAdd(candidate, candidate, F32(1)), d_sums + 2 * units);
  });
}

// After the end of a sequence its states pass through or are dropped, and so are their gradients.
void EndedUnitRow(const UnitRow& row) {
  const UnitStep& step = row.step;
  for (int i = 0; i < step.states(); ++i) {
    const float* passed = step.gradient ? row.Later(step.states() + i) : row.State(i);
    step.drop_states ? std::fill_n(row.Out(i), step.units, 0.0F)
                     : std::copy_n(passed, step.units, row.Out(i));
  }
  if (step.gradient) std::fill_n(row.GateGradients(), step.gates() * step.units, 0.0F);
}

Kernel PrepareUnit(const UnitStep& step) {
  const auto of_lstm = step.gradient ? &LstmUnitGradientRow : &LstmUnitRow;
  const auto of_gru = step.gradient ? &GruUnitGradientRow : &GruUnitRow;
  return {"rows", [step, compute = step.lstm ? of_lstm : of_gru](const Buffers& io) {
            constexpr int64_t kElementsPerGate = 3;  // By the time that it takes.
            ParallelFor(step.batch, kElementsPerGate * step.gates() * step.units, [&](Share share) {
              for (UnitRow row = {step, io, share.begin}; row.row < share.end; ++row.row)
                row.HasEnded() ? EndedUnitRow(row) : compute(row);
            });
          }};
}

}  // namespace doppio::ops::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace doppio::ops {

HWY_EXPORT(PrepareUnit);

Kernel RecurrentUnit::Cpu(const UnitStep& step, const CpuDevice&) {
  return HWY_DYNAMIC_DISPATCH(PrepareUnit)(step);
}

}  // namespace doppio::ops
#endif
