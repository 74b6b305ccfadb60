// The two kernels of each RowFunction: for short rows and for long ones.
#pragma once

#include "doppio/operators/cuda/short_rows.cuh"
#include "doppio/operators/entmax/apply-inl.h"
#include "doppio/operators/entmax/long_rows.cuh"

namespace doppio::ops::cuda {

// The row's label, or -1 if it is ignored or out of range.
HWY_INLINE int64_t LabelOf(const RowJob& job, int64_t row, const FaultSink& faults) {
  const Labels& labels = job.labels;
  const int64_t label = labels.wide ? static_cast<const int64_t*>(labels.data)[row]
                                    : static_cast<const int32_t*>(labels.data)[row];
  if (label == labels.ignore_index) return -1;
  if (label >= 0 && label < job.layout.length) return label;
  Report(faults, row, label);
  return -1;
}

// What belongs to a row as a whole. A row past the end goes along with the arguments.
template <RowFunction kFunction, class R, class T = typename R::Element>
HWY_INLINE void SetUpRow(const RowJob& job, int64_t row, const FaultSink& faults, R& rows) {
  rows.max_steps = job.max_steps;
  rows.parameter = static_cast<T>(job.parameter);
  if (row >= job.layout.rows()) return;
  if (job.parameters.data != nullptr)
    rows.parameter = Read<T>(job.parameters, job.parameter_indexer.At(row).b);
  if (kFunction == RowFunction::kBudget && rows.parameter < 0) {
    Report(faults, row, std::bit_cast<int64_t>(static_cast<double>(rows.parameter)));
  }
  if (kFunction == RowFunction::kLossAlphaGradient) rows.extra = Read<T>(job.dloss, row);
}

// Goes on to the loss, if that is wanted, and writes the row's own result. `load_logits()` puts the
// logits beside the probabilities.
template <RowFunction kFunction, class Holder, class T, class LoadLogits>
HWY_INLINE void FinishRow(const RowJob& job, int64_t row, const FaultSink& faults, Holder& holder,
                          T value, const LoadLogits& load_logits) {
  if (job.row_results.data == nullptr) return;
  const bool labelled = job.labels.data != nullptr;
  const int64_t label = labelled && holder.leads() ? LabelOf(job, row, faults) : -1;
  if constexpr (kFunction <= RowFunction::kEntmax) {
    load_logits();
    holder.rows.extra = label >= 0 ? Read<T>(job.values, row * job.layout.length + label) : 0;
    value = ApplyToRows<RowFunction::kLoss>(holder.rows);
  }
  if (holder.leads()) Write(labelled && label < 0 ? 0 : value, job.row_results, row);
}

template <RowFunction kFunction, class T>
__global__ void __launch_bounds__(kWidestTeam, 1)
    ShortRowKernel(const __grid_constant__ RowJob job, int width, FaultSink faults) {
  typename ShortRows<T>::Arrays arrays = {};
  ShortRows<T> holder(job.layout, width, arrays);
  holder.ForEachRow([&](int64_t row) {
    SetUpRow<kFunction>(job, row, faults, holder.rows);
    holder.Load(job.values, TakesLogits(kFunction) ? -kInfinity<T> : 0,
                TakesLogits(kFunction) ? StoredInput() : job.other);
    const T value = ApplyToRows<kFunction>(holder.rows);
    if (job.results.data != nullptr) holder.Store(job.results);
    FinishRow<kFunction>(job, row, faults, holder, value, [&] { holder.Load({}, 0, job.values); });
  });
}

template <RowFunction kFunction, class T>
__global__ void __launch_bounds__(kBlockSize, kFewBlocks)
    LongRowKernel(const __grid_constant__ RowJob job, FaultSink faults) {
  LongRows<T> holder(job);
  holder.ForEachRow([&](int64_t row) {
    SetUpRow<kFunction>(job, row, faults, holder.rows);
    if constexpr (TakesLogits(kFunction)) {
      const T floor = holder.Floor(job.values, [&] { ApplyToRows<kFunction>(holder.rows); });
      holder.Select(job.values, floor, -kInfinity<T>);
    } else {
      holder.Select(job.values, 0, 0);
      if (job.other.data != nullptr) holder.LoadOther(job.other);
    }
    const T value = ApplyToRows<kFunction>(holder.rows);
    // Bad logits make every entry NaN, even the padding.
    const T first = holder.rows.values[OwnSlots::At(0)];
    if (job.results.data != nullptr)
      holder.Store(job.results, TakesLogits(kFunction) && first != first ? first : 0);
    FinishRow<kFunction>(job, row, faults, holder, value, [&] { holder.LoadOther(job.values); });
  });
}

template <RowFunction kFirst, RowFunction kLast, class T>
void LaunchRowKernel(const Queue& queue, RowFunction function, const RowJob& job) {
  VisitRowFunction<kFirst, kLast>(function, [&](auto known) {
    constexpr RowFunction kFunction = decltype(known)::value;
    if (IsShortRow(job.layout.length, sizeof(T))) {
      Launch(queue, ShortRows<T>::GridFor(job.layout), ShortRowKernel<kFunction, T>, job,
             ShortRows<T>::TeamWidth(job.layout), queue.faults);
    } else {
      Launch(queue, LongRows<T>::GridFor(job), LongRowKernel<kFunction, T>, job, queue.faults);
    }
  });
}

}  // namespace doppio::ops::cuda
