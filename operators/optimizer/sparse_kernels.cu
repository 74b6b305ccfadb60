#include "doppio/operators/optimizer/sparse_kernels.h"

#include "doppio/kernels/lookup/runs.cuh"
#include "doppio/operators/optimizer/row_rules-inl.h"

namespace doppio::ops::cuda {
namespace {

// A RowUpdate as masks with a bit for each operand. An index into the registers that hold the
// operands would move them to memory.
struct OperandRoles {
  static constexpr int kMostResults = 4;

  explicit OperandRoles(const RowUpdate& update) {
    for (size_t i = 0; i < update.operands.size(); ++i) {
      if (update.operands[i] == RowChoice::kByIndex) state |= 1U << i;
      if (update.operands[i] == RowChoice::kByPosition) gradient = 1U << i;
    }
    for (size_t i = 0; i < update.results.size(); ++i) replaced[i] = 1U << update.results[i];
  }

  unsigned state = 0;
  unsigned gradient = 0;
  unsigned replaced[kMostResults] = {};  // By each result.
};

// The state of a row stays in registers from its first update to its last.
template <class F>
struct UpdatePack {
  static constexpr int kOperands = F::kOperands.size();
  using Operands = std::array<Pack<float>, kOperands>;

  __device__ __forceinline__ static void Assign(Operands& operands, unsigned mask,
                                                const Pack<float>& value) {
#pragma unroll
    for (int i = 0; i < kOperands; ++i) {
      if ((mask >> i & 1) != 0) operands[i] = value;
    }
  }

  template <size_t... kIndex>
  __device__ __forceinline__ void Step(Operands& operands, PackRange<float> position,
                                       std::index_sequence<kIndex...>) const {
    decltype(Evaluate(f, operands[kIndex][0]...)) results[kPackSize<float>];
#pragma unroll
    for (int e = 0; e < kPackSize<float>; ++e) results[e] = Evaluate(f, operands[kIndex][e]...);
#pragma unroll
    for (int r = 0; r < static_cast<int>(results[0].size()); ++r) {
      const auto result = Pack<float>::Of([&](int e) { return results[e][r]; });
      Assign(operands, roles.replaced[r], result);
      if (roles.replaced[r] == roles.gradient) position.Store(result, io.out(r));
    }
  }

  __device__ __forceinline__ void operator()(const RunOfPack<float>& run) const {
    Operands operands = {};
#pragma unroll
    for (int i = 0; i < kOperands; ++i) {
      if ((roles.state >> i & 1) != 0) {
        operands[i] = run.row.Load(io.in(i));
      } else if ((roles.gradient >> i & 1) == 0) {
        operands[i] = Pack<float>::Filled(*io.in(i));
      }
    }
    run.ForEach(gradients, [&](const RunOfPack<float>::Update& update) {
      Assign(operands, roles.gradient, update.values);
      Step(operands, update.at, typename F::Indices());
    });
#pragma unroll
    for (int i = 0; i < kOperands; ++i) {
      // The kernel reads its state where it writes it.
      if ((roles.state >> i & 1) != 0) run.row.Store(operands[i], const_cast<float*>(io.in(i)));
    }
  }

  F f;
  OperandRoles roles;
  Arrays io;
  const float* gradients;
};

// Without indices a rule treats all elements alike, so they are cut into rows of this many.
constexpr int64_t kPiece = 256;

// A warp for each index, or for each piece.
template <class Rule>
struct ApplyToRun {
  __device__ __forceinline__ void operator()(int64_t thread) const {
    const int64_t i = thread / kWarpSize;
    const bool whole = sorted == nullptr;
    const Interval run = whole ? Interval{i, i + 1} : RunAt(sorted, lookup.count, i);
    if (run.size() == 0) return;
    const int64_t width = whole ? kPiece : lookup.inner;
    const int64_t left = lookup.length - i * kPiece;
    const int64_t columns = whole && left < width ? left : width;
    Rule f = constants;
    if constexpr (std::is_same_v<Rule, rule::RowWiseAdam>) f = ForThisRun(f, io);
    for (int64_t k = run.begin; k < run.end; ++k) {
      const KeyedPosition index = whole ? KeyedPosition{k, k} : sorted[k];
      Apply(f, RuleRow{io, width, index.position, index.key, columns});
    }
  }

  Rule constants;
  Lookup lookup;
  const KeyedPosition* sorted;
  Arrays io;
};

}  // namespace

void UpdateRows(const Queue& queue, const RowUpdate& update, const Lookup& lookup,
                const KeyedPosition* sorted, const Arrays& io) {
  const OperandRoles roles(update);
  const float* gradients = io.in(std::countr_zero(roles.gradient));
  std::visit(
      [&]<class F>(const F& f) {
        ForEachRunOfPack<float>(queue, lookup, sorted, UpdatePack<F>{f, roles, io, gradients});
      },
      update.formula);
}

void ApplyRule(const Queue& queue, const RuleRows& rows, const KeyedPosition* sorted,
               const Arrays& io) {
  const Lookup& lookup = rows.lookup;
  if (lookup.inner == 0) return;
  const int64_t warps = rows.indices ? lookup.count : CeilDiv(lookup.length, kPiece);
  std::visit(
      [&]<class Rule>(const Rule& f) {
        ForEachIfValid(queue, warps * kWarpSize, ApplyToRun<Rule>{f, lookup, sorted, io});
      },
      rows.rule);
}

void UpdateWngradRate(const Queue& queue, formula::WngradRate rate, const Arrays& io) {
  ForEachIfValid(queue, 1, [=] __device__(int64_t i) { rate(io, i); });
}

}  // namespace doppio::ops::cuda
