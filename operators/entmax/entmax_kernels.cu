// The two kernels of each RowFunction: for short rows and for long ones.
#include "doppio/kernels/cuda/map.cuh"
#include "doppio/kernels/entmax/apply-inl.h"
#include "doppio/kernels/softmax/short_rows.cuh"
#include "doppio/operators/entmax/long_rows.cuh"

namespace doppio::ops::cuda {

// The row's label, or -1 if it is ignored or out of range.
HWY_INLINE int64_t LabelOf(const RowJob& job, int64_t row, const FaultSink& faults) {
  const Labels& labels = job.labels;
  const int64_t label = labels.wide ? static_cast<const int64_t*>(labels.data)[row]
                                    : static_cast<const int32_t*>(labels.data)[row];
  if (label == labels.ignore_index) return -1;
  if (label >= 0 && label < labels.classes) return label;
  ReportFault(faults, row, label);
  return -1;
}

// Sets the row's scalar inputs. A row past the end gets the operator's argument.
template <RowFunction kFunction, class R, class T = typename R::Element>
HWY_INLINE void SetUpRow(const RowJob& job, int64_t row, const FaultSink& faults, R& rows) {
  rows.max_steps = job.max_steps;
  rows.parameter = static_cast<T>(job.parameter);
  rows.extra = 0;
  if (row >= job.layout.rows()) return;
  if (job.parameters.data != nullptr)
    rows.parameter = Read<T>(job.parameters, job.parameter_indexer.At(row).b);
  if (kFunction == RowFunction::kBudget && rows.parameter < 0) {
    ReportFault(faults, row, std::bit_cast<int64_t>(static_cast<double>(rows.parameter)));
  }
  if (kFunction == RowFunction::kLossAlphaGradient) rows.extra = Read<T>(job.dloss, row);
}

// Writes the row's scalar result, if one is wanted. For a forward function that is the loss, for
// which `load_logits()` puts the logits into `other`.
template <RowFunction kFunction, class Buffer, class T, class LoadLogits>
HWY_INLINE void FinishRow(const RowJob& job, int64_t row, const FaultSink& faults, Buffer& buffer,
                          T value, const LoadLogits& load_logits) {
  if (job.row_results.data == nullptr) return;
  const bool labelled = job.labels.data != nullptr;
  const int64_t label = labelled && buffer.is_leader() ? LabelOf(job, row, faults) : -1;
  if constexpr (kFunction <= RowFunction::kEntmax) {
    load_logits();
    buffer.rows.extra =
        label >= 0 ? Read<T>(job.labels.logits, row * job.labels.classes + label) : 0;
    value = ApplyToRows<RowFunction::kLoss>(buffer.rows);
  }
  if (buffer.is_leader()) Write(labelled && label < 0 ? 0 : value, job.row_results, row);
}

template <RowFunction kFunction, class T>
__global__ void __launch_bounds__(kMaxThreadsPerRow, 1)
    ShortRowKernel(const __grid_constant__ RowJob job, int width, FaultSink faults) {
  typename ShortRows<T>::Arrays arrays = {};
  ShortRows<T> buffer(job.layout, width, arrays);
  buffer.ForEachRow([&](int64_t row) {
    SetUpRow<kFunction>(job, row, faults, buffer.rows);
    buffer.Load(job.values, TakesLogits(kFunction) ? -kInfinity<T> : 0,
                TakesLogits(kFunction) ? AnyFloatInput() : job.other);
    const T value = ApplyToRows<kFunction>(buffer.rows);
    if (job.results.data != nullptr) buffer.Store(job.results);
    FinishRow<kFunction>(job, row, faults, buffer, value, [&] { buffer.Load({}, 0, job.values); });
  });
}

template <RowFunction kFunction, class T>
__global__ void __launch_bounds__(kBlockSize, kMinBlocksPerSm)
    LongRowKernel(const __grid_constant__ RowJob job, FaultSink faults) {
  LongRows<T> buffer(job);
  buffer.ForEachRow([&](int64_t row) {
    SetUpRow<kFunction>(job, row, faults, buffer.rows);
    if constexpr (TakesLogits(kFunction)) {
      const T cutoff = buffer.FindCutoff(job.values, [&] { ApplyToRows<kFunction>(buffer.rows); });
      buffer.Select(job.values, cutoff, -kInfinity<T>);
    } else {
      buffer.Select(job.values, 0, 0);
      if (job.other.data != nullptr) buffer.LoadOther(job.other);
    }
    const T value = ApplyToRows<kFunction>(buffer.rows);
    // Invalid logits make every entry NaN, even the padding.
    const T first = buffer.rows.values[ThreadSlots::At(0)];
    if (job.results.data != nullptr)
      buffer.Store(job.results, TakesLogits(kFunction) && first != first ? first : 0);
    FinishRow<kFunction>(job, row, faults, buffer, value, [&] { buffer.LoadOther(job.values); });
  });
}

template <class T>
size_t RowKernels<T>::SpillBytes(int64_t length) {
  return LongRows<T>::SpillBytes(length);
}

template <class T>
void RowKernels<T>::Run(const Queue& queue, RowFunction function, const RowJob& job,
                        int64_t long_row_blocks) {
  VisitRowFunction<RowFunction::kLossAlphaGradient>(function, [&](auto known) {
    constexpr RowFunction kFunction = decltype(known)::value;
    if (IsShortRow(job.layout.length, sizeof(T))) {
      Launch(queue, ShortRows<T>::GridFor(job.layout), ShortRowKernel<kFunction, T>, job,
             ShortRows<T>::ThreadsPerRow(job.layout), queue.faults);
    } else {
      Launch(queue, LongRows<T>::GridFor(long_row_blocks), LongRowKernel<kFunction, T>, job,
             queue.faults);
    }
  });
}

template <class T>
void RowKernels<T>::LossGradient(const Queue& queue, const RowJob& job) {
  const Divider classes(job.layout.length);
  const FaultSink faults = queue.faults;
  Map<T>(queue, job.layout.rows() * job.layout.length, [=] __device__(PackRange<T> at) {
    const Pack<T> p = Read<T>(job.values, at);
    Divider::Result place = classes.Divide(at.index);
    int64_t label = -1;
    T dloss = 0;
    const Pack<T> dx = Pack<T>::Of([&](int e) -> T {
      if (e >= at.count) return 0;
      if (place.remainder == classes.divisor()) place = {place.quotient + 1, 0};
      if (e == 0 || place.remainder == 0) {
        label = LabelOf(job, place.quotient, faults);
        dloss = Read<T>(job.dloss, place.quotient);
      }
      const bool is_label = place.remainder++ == label;
      return label < 0 ? 0 : dloss * (is_label ? p[e] - 1 : p[e]);
    });
    Write(dx, job.results, at);
  });
}

template struct RowKernels<float>;
template struct RowKernels<double>;

}  // namespace doppio::ops::cuda
