// Turns the scores of one head into probabilities, and their gradient into that of the scores.
#if defined(DOPPIO_ATTENTION_ROW_MAPPING_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef DOPPIO_ATTENTION_ROW_MAPPING_INL_H_
#undef DOPPIO_ATTENTION_ROW_MAPPING_INL_H_
#else
#define DOPPIO_ATTENTION_ROW_MAPPING_INL_H_
#endif

#include "doppio/kernels/entmax/backward-inl.h"
#include "doppio/kernels/entmax/lane_rows-inl.h"
#include "doppio/operators/attention/scratch.h"

HWY_BEFORE_NAMESPACE();
namespace doppio::ops::HWY_NAMESPACE {

template <class T>
HWY_NOINLINE HWY_FLATTEN Vec<T> SoftmaxRows(const LaneRows<T>& rows) {
  Vec<T>* const x = rows.values;
  const Vec<T> top = rows.RowMaxOrNaN();
  const Vec<T> sum = rows.Sum([=](int64_t i) HWY_ATTR { return x[i] = Exp(x[i] - top); });
  rows.Assign([=, scale = Splat<T>(1) / sum + NaNWhere<T>(Not(IsFinite(top)))](int64_t i)
                  HWY_ATTR { return x[i] * scale; });
  return Splat<T>(0);
}

template <class T>
HWY_NOINLINE HWY_FLATTEN Vec<T> SoftmaxRowsBackward(const LaneRows<T>& rows) {
  CentredGradient(rows, [](Vec<T> p) HWY_ATTR { return p; });
  return Splat<T>(0);
}

template <class T>
class RowMapping {
 public:
  // For rows of up to `length` entries. Only an alpha other than 1, 1.5 and 2 uses the memory.
  RowMapping(Carver& scratch, int64_t length)
      : other_(scratch.Take<Vec<T>>(length)),
        spare_{scratch.Take<Vec<T>>(length), scratch.Take<Vec<T>>(length)} {}

  T alpha() const { return alpha_; }
  bool gives_zeros() const { return alpha_ > 1 && alpha_ < kInfinity<T>; }

  void SetAlpha(T alpha, bool with_gradient) {
    using enum RowFunction;
    const auto choose = [&](T special, RowFunction forward, RowFunction backward) {
      if (alpha != special) return;
      forward_ = RowKernelOf<T>(forward);
      backward_ = RowKernelOf<T>(backward);
    };
    alpha_ = alpha;
    forward_ = alpha == 1 ? SoftmaxRows<T> : RowKernelOf<T>(kEntmax);
    backward_ = alpha == 1 ? SoftmaxRowsBackward<T> : RowKernelOf<T>(kEntmaxGradient);
    choose(1.5, kEntmax15, kEntmax15Gradient);
    choose(2, kSparsemax, kSparsemaxGradient);
    if (with_gradient) backward_ = RowKernelOf<T>(kEntmaxAndAlphaGradient);
  }

  // In place, with one row in each lane.
  void Forward(Vec<T>* scores, int64_t length) const { forward_(Rows(scores, other_, length)); }

  // Whether each of Newton's steps takes a power of every entry, so that a good start pays. That
  // start is the *shift* of threshold-inl.h, which is 1 - max(p)^(alpha - 1).
  bool takes_shift() const { return alpha_ > 1 && alpha_ < 2 && alpha_ != T{1.5}; }

  // The same for rows that may be flat. `shifts` are those that an earlier call found, or 0.
  HWY_NOINLINE HWY_FLATTEN void ForwardDense(Vec<T>* scores, int64_t length, Vec<T> shifts) const {
    LaneRows<T> rows = Rows(scores, other_, length);
    if (takes_shift()) {
      if (AllFalse(Tag<T>(), shifts > Splat<T>(0))) shifts = FlatShifts(rows);
      const Vec<T> most = ShiftOf(Splat(T{1} / static_cast<T>(length)));
      rows.extra = IfThenElseZero(shifts > Splat<T>(0), Min(shifts, most));
    }
    forward_(rows);
  }

  HWY_NOINLINE HWY_FLATTEN Vec<T> ShiftsOf(Vec<T>* p, int64_t length) const {
    return ShiftOf(Rows(p, other_, length).RowMaxOrNaN());
  }

  // In place, for one row that may be overwritten up to a whole vector.
  void ForwardOne(Vec<T>* scores, int64_t length) const {
    LaneRows<T> rows = Rows(scores, other_, length);
    rows.one_row = true;
    rows.size = internal::CeilDiv(length, kLanes<T>);
    std::fill(Elements<T>(scores) + length, Elements<T>(scores + rows.size), -kInfinity<T>);
    forward_(rows);
  }

  // Replaces `p` with the gradient of the scores, and may overwrite `dp`. Returns the sum of dAlpha
  // over the first `count` lanes.
  double Backward(Vec<T>* p, Vec<T>* dp, int64_t length, int64_t count) const {
    const Vec<T> dalpha = backward_(Rows(p, dp, length));
    return GetLane(SumOfLanes(Tag<T>(), IfThenElseZero(FirstN(Tag<T>(), count), dalpha)));
  }

 private:
  // Far more than Newton's method ever takes.
  static constexpr int64_t kMaxSteps = 200;

  HWY_INLINE Vec<T> ShiftOf(Vec<T> largest_p) const {
    return Neg(ExpMinusOne(Splat(alpha_ - 1) * Log(largest_p)));
  }

  // On a flat row of n entries, mean(u)^2 + (1/e - 1) variance(u) is nearly n^(-2e). On other rows
  // this gives a poor start or a NaN, which only costs steps.
  HWY_INLINE Vec<T> FlatShifts(const LaneRows<T>& rows) const {
    const Vec<T> top = rows.RowMaxOrNaN();
    const auto seen = [x = rows.values](int64_t i) HWY_ATTR { return x[i] > Splat(-kInfinity<T>); };
    const Vec<T> inverse = Splat<T>(1) / rows.Count(seen);
    const auto [sum, squares] = rows.template Sums<0>([=, x = rows.values](int64_t i) HWY_ATTR {
      const Vec<T> z = IfThenElseZero(seen(i), x[i] - top);
      return std::array{z, z * z};
    });
    const T e = alpha_ - 1;
    const Vec<T> mean = sum * inverse;
    const Vec<T> variance = MulSub(squares, inverse, mean * mean);
    const Vec<T> even = Splat<T>(1) - ShiftOf(inverse);
    const Vec<T> mean_u = Sqrt(NegMulAdd(Splat(e * (1 - e)), variance, even * even));
    return MulAdd(Splat(e), mean, Splat<T>(1) - mean_u);
  }

  HWY_INLINE LaneRows<T> Rows(Vec<T>* values, Vec<T>* other, int64_t length) const {
    LaneRows<T> rows = {};
    rows.values = values;
    rows.other = other;
    rows.spare = spare_;
    rows.size = length;
    rows.max_steps = kMaxSteps;
    rows.parameter = Splat(alpha_);
    rows.set_length(Splat(static_cast<T>(length)));
    return rows;
  }

  Vec<T>* other_;
  std::array<Vec<T>*, 2> spare_;
  T alpha_ = 1;
  RowKernel<T> forward_ = nullptr;
  RowKernel<T> backward_ = nullptr;
};

}  // namespace doppio::ops::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
