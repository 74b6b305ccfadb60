// One call of a row pass: the function, and the arrays that it works on.
#if defined(DOPPIO_ENTMAX_JOB_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef DOPPIO_ENTMAX_JOB_INL_H_
#undef DOPPIO_ENTMAX_JOB_INL_H_
#else
#define DOPPIO_ENTMAX_JOB_INL_H_
#endif

#include "doppio/operators/entmax/lane_rows-inl.h"
#include "doppio/operators/entmax/row_pass.h"
#include "doppio/runtime/cpu/threads.h"

HWY_BEFORE_NAMESPACE();
namespace doppio::ops::HWY_NAMESPACE {

template <class T>
using RowKernel = Vec<T> (*)(const Rows<T>&);

template <class T>
struct RowJob {
  static constexpr int64_t kArrays = 4;

  RowJob(const RowPass& pass, RowKernel<T> function, const Buffers& io)
      : pass(pass),
        function(function),
        values(io.in<T>(0)),
        other(io.in<T>(1)),
        parameters(io.in<T>(2)),
        extras(io.in<T>(3)),
        results(io.out<T>(0)),
        row_results(io.out<T>(1)) {}

  // What stands in `values` for an entry that is masked, or outside the support.
  T padding() const { return TakesLogits(pass.function) ? -kInfinity<T> : 0; }

  T ParameterOf(int64_t row) const {
    return parameters != nullptr ? parameters[row] : static_cast<T>(pass.parameter);
  }
  T ExtraOf(int64_t row) const { return extras != nullptr ? extras[row] : 0; }

  // With its kArrays arrays of `vectors` each in `scratch`.
  HWY_INLINE Rows<T> RowsIn(std::byte* scratch, int64_t vectors) const {
    auto* first = reinterpret_cast<Vec<T>*>(scratch);
    Rows<T> rows = {};
    rows.values = first;
    rows.other = first + vectors;
    rows.spare = {first + 2 * vectors, first + 3 * vectors};
    rows.max_steps = pass.max_steps;
    return rows;
  }

  const RowPass& pass;
  RowKernel<T> function;
  const T* values;
  const T* other;
  const T* parameters;
  const T* extras;
  T* results;
  T* row_results;
};

}  // namespace doppio::ops::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
