// Reduction over any axes, vectorised and threaded. The terms come from a function, so a kernel
// can compute them, and store other results, in the same pass over memory.
#if defined(DOPPIO_REDUCE_REDUCE_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef DOPPIO_REDUCE_REDUCE_INL_H_
#undef DOPPIO_REDUCE_REDUCE_INL_H_
#else
#define DOPPIO_REDUCE_REDUCE_INL_H_
#endif

#include "doppio/kernels/reduce/reduction_walk.h"
#include "doppio/kernels/simd/fold-inl.h"
#include "doppio/runtime/cpu/threads.h"

HWY_BEFORE_NAMESPACE();
namespace doppio::ops::HWY_NAMESPACE {

// For a reduced last axis: each column's run is folded across the lanes.
template <class Fold, class Term>
HWY_NOINLINE HWY_FLATTEN void FoldRuns(const ReductionWalk& walk, const ReductionWalk::Task task,
                                       const Term term, typename Fold::Total* HWY_RESTRICT totals) {
  const int64_t run = walk.run;
  Odometer row(walk.row_axes, task.rows.begin);
  for (int64_t r = task.rows.begin; r < task.rows.end; ++r, row.Advance()) {
    int64_t start = task.input + row.a();
    for (int64_t column = 0; column < task.width; ++column, start += run) {
      const auto at_lanes = [&]<class L>(L lanes) HWY_ATTR {
        return term(BroadcastLanes<L, false, true>{lanes, start, start, task.output + column});
      };
      totals[column] =
          Fold::Merge(totals[column], FoldRange<Fold>(task.run.begin, task.run.end, at_lanes));
    }
  }
}

// For a kept last axis: each lane is a column. Rows are read front to back, four at a time.
template <class Fold, class Term>
HWY_NOINLINE HWY_FLATTEN void FoldColumns(const ReductionWalk& walk, const ReductionWalk::Task task,
                                          const Term term,
                                          typename Fold::Total* HWY_RESTRICT totals) {
  using T = typename Fold::Element;
  HWY_ALIGN std::array<T, ReductionWalk::kMaxTile> recent;
  const auto for_each_vector = [&](const auto& combined) HWY_ATTR {
    ForEachVector<T>(0, task.width, [&]<class L>(L lanes) HWY_ATTR {
      const auto of_row = [&](int64_t start) HWY_ATTR {
        return term(BroadcastLanes<L, false, false>{lanes, start, start, task.output});
      };
      const FullLanes<T> all = {lanes.index};
      all.Store(Fold::Combine(all.Load(recent.data()), combined(of_row)), recent.data());
    });
  };
  Odometer row(walk.row_axes, task.rows.begin);
  const auto next_row = [&] {
    const int64_t start = task.input + row.a();
    row.Advance();
    return start;
  };

  for (int64_t r = task.rows.begin; r < task.rows.end;) {
    for (int64_t i = 0; i < task.width; i += kLanes<T>) {
      FullLanes<T>{i}.Store(Splat(Fold::kIdentity), recent.data());
    }
    const int64_t stop = std::min(task.rows.end, r + 4 * kStepsPerTotal);
    for (; r + 4 <= stop; r += 4) {
      const std::array starts = {next_row(), next_row(), next_row(), next_row()};
      for_each_vector([&](const auto& of_row) HWY_ATTR {
        const Vec<T> first = of_row(starts[0]);
        const Vec<T> pair = Fold::Combine(first, of_row(starts[1]));
        const Vec<T> third = of_row(starts[2]);
        return Fold::Combine(pair, Fold::Combine(third, of_row(starts[3])));
      });
    }
    for (; r < stop; ++r) {
      for_each_vector([start = next_row()](const auto& of_row) HWY_ATTR { return of_row(start); });
    }
#pragma omp simd
    for (int64_t i = 0; i < task.width; ++i) totals[i] = Fold::Merge(totals[i], recent[i]);
  }
}

// output = scale * fold of `term(at)`, where at.Full is the element of the input's shape and
// its B that of the output's. `term` captures by value, as in Map. For integers `scale` is 1 or -1.
template <class Fold, class Term>
void Reduce(const ReductionWalk& walk, double scale, typename Fold::Element* output,
            std::byte* scratch, const Term& term) {
  using T = typename Fold::Element;
  using Total = typename Fold::Total;
  const auto factor =
      std::is_integral_v<T> ? static_cast<Total>(std::llround(scale)) : static_cast<Total>(scale);
  const auto write = [factor](const Total* totals, int64_t count, T* out) HWY_ATTR {
#pragma omp simd
    for (int64_t i = 0; i < count; ++i) out[i] = static_cast<T>(totals[i] * factor);
  };
  auto* partials = reinterpret_cast<Total*>(scratch);

  const int64_t tasks = walk.task_count();
  ParallelForDynamic(tasks, walk.elements / tasks, [&](Share share) HWY_ATTR {
    HWY_ALIGN std::array<Total, ReductionWalk::kMaxTile> totals;
    for (int64_t index = share.begin; index < share.end; ++index) {
      const ReductionWalk::Task task = walk.task(index);
      std::fill_n(totals.data(), task.width, Fold::kIdentity);
      if (walk.run > 1) {
        FoldRuns<Fold>(walk, task, term, totals.data());
      } else {
        FoldColumns<Fold>(walk, task, term, totals.data());
      }
      if (walk.parts() == 1) {
        write(totals.data(), task.width, output + task.output);
      } else {
        std::copy_n(totals.data(), task.width, partials + task.part * walk.outputs + task.output);
      }
    }
  });
  if (walk.parts() == 1) return;

  const int64_t outputs = walk.outputs;
  for (int64_t part = 1; part < walk.parts(); ++part) {
    const Total* HWY_RESTRICT more = partials + part * outputs;
#pragma omp simd
    for (int64_t i = 0; i < outputs; ++i) partials[i] = Fold::Merge(partials[i], more[i]);
  }
  write(partials, outputs, output);
}

}  // namespace doppio::ops::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
