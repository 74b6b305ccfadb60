#include "doppio/kernels/lookup/rows.h"
#include "doppio/operators/optimizer/row_update.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "doppio/operators/optimizer/row_update_cpu.cc"
#include <hwy/foreach_target.h>

#include "doppio/operators/optimizer/formulas-inl.h"

#include "doppio/kernels/formula/compute-inl.h"
#include "doppio/operators/optimizer/row-inl.h"

HWY_BEFORE_NAMESPACE();
namespace doppio::ops::HWY_NAMESPACE {

namespace {

constexpr int kMostResults = 4;

struct RowChoices {
  std::array<RowChoice, Arrays::kMaxBuffers> inputs;
  std::array<RowChoice, kMostResults> outputs;
};

template <class F>
HWY_NOINLINE HWY_FLATTEN void UpdateRow(const F f, const Arrays& all, const RowChoices& choices,
                                        int64_t width, int64_t position, int64_t row) {
  const auto offset = [&](RowChoice choice) {
    return (choice == RowChoice::kByIndex      ? row
            : choice == RowChoice::kByPosition ? position
                                               : 0) *
           width;
  };
  constexpr int kInputs = F::kOperands.size();
  Arrays io = {};
  DOPPIO_UNROLL
  for (int i = 0; i < kInputs; ++i) io.inputs[i] = all.in(i) + offset(choices.inputs[i]);
  DOPPIO_UNROLL
  for (int i = 0; i < kMostResults; ++i)
    io.outputs[i] = all.out(i) != nullptr ? all.out(i) + offset(choices.outputs[i]) : nullptr;
  ForEachVectorOfRow(width, [&]<class L>(L lanes) HWY_ATTR {
    Compute(f, BroadcastLanes<L, false, false>{lanes, 0, 0, 0}, io, 0, typename F::Indices());
  });
}

template <class F>
Kernel KernelFor(const F& f, const RowChoices& choices, const Lookup& lookup) {
  return {"rows", [=](const Buffers& buffers) {
            const Arrays io = Arrays::Of(buffers);
            const auto prefetch = [&](int64_t row) {
              for (int i = 0; i < kMostResults; ++i) {
                if (choices.outputs[i] == RowChoice::kByIndex)
                  Prefetch(io.out(i) + row * lookup.inner, lookup.inner * sizeof(float));
              }
            };
            UpdateRows(lookup, buffers.inputs.back(), prefetch, [&](int64_t position, int64_t row) {
              UpdateRow(f, io, choices, lookup.inner, position, row);
            });
          }};
}

}  // namespace

Kernel RowUpdateKernel(const RowUpdate& update, const Lookup& lookup) {
  RowChoices choices = {};
  choices.outputs.fill(RowChoice::kScalar);
  std::ranges::copy(update.operands, choices.inputs.begin());
  for (size_t i = 0; i < update.results.size(); ++i)
    choices.outputs[i] = choices.inputs[update.results[i]];
  return std::visit([&](const auto& f) { return KernelFor(f, choices, lookup); }, update.formula);
}

}  // namespace doppio::ops::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace doppio::ops {

HWY_EXPORT(RowUpdateKernel);

Kernel PrepareRowUpdate(const RowUpdate& update, const Lookup& lookup) {
  return HWY_DYNAMIC_DISPATCH(RowUpdateKernel)(update, lookup);
}

}  // namespace doppio::ops
#endif
