// Finds the threshold of entmax for alpha up to 2.
//
// With e = alpha - 1 and z = x - max(x), p = max(u, 0)^(1/e), where u = 1 + e z - shift and the
// shift makes p sum to 1. sum(p)^e is a norm of u, and so nearly linear in the shift: Newton's
// method converges on it in a few steps, with no bracket. Each step is subtracted from the stored
// u, so that the smallest entries stay precise however close they are to the threshold.
#if defined(DOPPIO_ENTMAX_THRESHOLD_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef DOPPIO_ENTMAX_THRESHOLD_INL_H_
#undef DOPPIO_ENTMAX_THRESHOLD_INL_H_
#else
#define DOPPIO_ENTMAX_THRESHOLD_INL_H_
#endif

#include "doppio/kernels/entmax/rows-inl.h"
#include "doppio/kernels/simd/math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace doppio::ops::HWY_NAMESPACE {

// e = alpha - 1 and its inverse. At alpha = 1 (softmax), a negligibly small e stands in for 0.
template <class T>
struct Exponent {
  HWY_INLINE explicit Exponent(Vec<T> value)
      : e(IfThenElse(value == Splat<T>(0), Splat(kEpsilon<T> * kEpsilon<T>), value)),
        inverse(Splat<T>(1) / e) {}

  Vec<T> e;
  Vec<T> inverse;
};

template <class T>
HWY_INLINE Mask<T> IsFiniteAbove(Vec<T> value, T bound) {
  return And(value > Splat(bound), value < Splat(kInfinity<T>));
}

// A sum this close to 1 has converged: what remains is rounding error.
template <class T>
constexpr T kTolerance = 16 * kEpsilon<T>;

// Where p has a continuous slope, the last step leaves an error of at most length * residual^2 / 4.
template <class R, class T = typename R::Element>
HWY_INLINE Vec<T> SmoothTolerance(const R& rows) {
  return Max(Splat(kTolerance<T>), Sqrt(Splat(4 * kEpsilon<T>) / rows.length()));
}

// The state in which Newton's method ended. `mass` is sum(p), and `slope` is sum(p / u).
template <class T>
struct NewtonState {
  Vec<T> step;  // Has yet to be subtracted from u.
  Vec<T> mass;
  Vec<T> slope;
  Mask<T> unconverged;  // Rows that reached max_steps first.
};

// `measure(step)` subtracts the step from u, and returns the mass and slope; `next(mass, slope)`
// returns the next step. A converged row takes steps of 0, so other lanes cannot affect it.
template <class R, class Measure, class Next, class T = typename R::Element>
HWY_INLINE NewtonState<T> SolveByNewton(const R& rows, Mask<T> active, Vec<T> tolerance,
                                        const Measure& measure, const Next& next,
                                        Vec<T> first_step) {
  Vec<T> step = first_step;
  Vec<T> max_u = Splat<T>(1) - step;
  for (int64_t steps = 1;; ++steps) {
    const auto [mass, slope] = measure(step);
    // On a long, flat row the step is nearly all of u. The cap keeps rounding from leaving u at 0.
    step = Min(next(mass, slope), max_u * Splat<T>(1 - 0x1p-12));
    active = And(active, Abs(mass - Splat<T>(1)) > tolerance);
    if (!Any<T>(active) || steps >= rows.max_steps) return {step, mass, slope, active};
    step = IfThenElseZero(active, step);
    max_u -= step;
  }
}

// Scales the rows in `which` to sum to 1.
template <class R, class T = typename R::Element>
HWY_NOINLINE void Normalize(const R& rows, Mask<T> which) {
  const Vec<T>* p = rows.values;
  const Vec<T> one = Splat<T>(1);
  const Vec<T> sum = IfThenElse(which, rows.Sum([p](int64_t i) HWY_ATTR { return p[i]; }), one);
  rows.Assign([=](int64_t i) HWY_ATTR { return p[i] / sum; });
}

// Sparsemax is p = u, and Entmax15 is p = u^2.
template <int kPower, class R, class T = typename R::Element>
HWY_NOINLINE HWY_FLATTEN void PolynomialEntmax(const R& rows) {
  using V = Vec<T>;
  V* const u = rows.values;
  const V zero = Splat<T>(0);
  const V one = Splat<T>(1);
  const V top = rows.RowMaxOrNaN();
  rows.Assign([=](int64_t i) HWY_ATTR { return MulAdd(u[i] - top, Splat(T{1} / kPower), one); });

  const auto measure = [&](V step) HWY_ATTR {
    return rows.template Sums</*kAccurate=*/1>([=](int64_t i) HWY_ATTR {
      const V positive = Max(u[i] -= step, zero);
      return kPower == 1 ? std::array{positive, IfThenElseZero(positive > zero, one)}
                         : std::array{positive * positive, positive};
    });
  };
  const auto next = [&](V mass, V slope)
                        HWY_ATTR { return (mass - (kPower == 1 ? one : Sqrt(mass))) / slope; };
  const V tolerance = kPower == 1 ? Splat(kTolerance<T> / 2) : SmoothTolerance(rows);
  const NewtonState<T> found = SolveByNewton(rows, IsFinite(top), tolerance, measure, next, zero);

  rows.Assign([=, step = found.step, nan = NaNWhere<T>(Not(IsFinite(top)))](int64_t i) HWY_ATTR {
    const V positive = Max(u[i] - step, zero);
    return kPower == 1 ? positive + nan : MulAdd(positive, positive, nan);
  });
  if (Any<T>(found.unconverged)) Normalize(rows, found.unconverged);
}

// Solves p = u^(1/e) for any e up to 1. For a small e, u is close to 1, so `values` holds u - 1 to
// keep its precision.
template <class R, class T = typename R::Element>
class PowerSolver {
 public:
  using V = Vec<T>;

  // u starts from 1 + scale * (x - top).
  HWY_INLINE PowerSolver(const R& rows, V e, V scale, V top)
      : rows_(rows), exponent_(e), offset_(IfThenElseZero(e < Splat<T>(0.25), Splat<T>(1))) {
    rows.Assign([=, x = rows.values, start = Splat<T>(1) - offset_](int64_t i) HWY_ATTR {
      const V stored = MulAdd(x[i] - top, scale, start);
      // With a negative e, a masked entry has become +infinity.
      return IfThenElse(stored < Splat(kInfinity<T>), stored, Splat(-kInfinity<T>));
    });
  }

  // Starts from a guess at the shift, or 0. Leaves p in `other`, and p / u in `spare[0]`.
  HWY_INLINE NewtonState<T> Solve(Mask<T> active, V guess) const {
    const V tolerance =
        IfThenElse(exponent_.e <= Splat<T>(0.5), SmoothTolerance(rows_), Splat(2 * kTolerance<T>));
    return SolveByNewton(
        rows_, active, tolerance, [&](V step) HWY_ATTR { return Raise(step, exponent_.inverse); },
        [&](V mass, V slope)
            HWY_ATTR { return Neg(ExpMinusOne(Neg(exponent_.e * Log(mass)))) * (mass / slope); },
        guess);
  }

  // Subtracts `step` from u, and sums u^power and u^(power - 1). It takes two loops, because the
  // dependency chain of a single one is too long for the processor to overlap iterations.
  HWY_NOINLINE HWY_FLATTEN std::array<V, 2> Raise(V step, V power) const {
    V* const stored = rows_.values;
    V* const p = rows_.other;
    V* const slope = rows_.spare[0];
    const V offset = offset_;
    const V lesser = power - Splat<T>(1);
    rows_.ForEach([=](int64_t i) HWY_ATTR {
      const V moved = stored[i] -= step;
      const V u = moved + offset;
      // Only a u between 1/2 and 1 was rounded, and there 2 - u will do for 1 / u.
      const V log = MulAdd(moved - (u - offset), Splat<T>(2) - u, Log(u));
      slope[i] = IfThenElse(u >= Splat(kMinNormal<T>), log * lesser, Splat(-kInfinity<T>));
    });
    return rows_.Sums([=](int64_t i) HWY_ATTR {
      const V raised = slope[i] = Exp(slope[i]);
      return std::array{p[i] = raised * Max(stored[i] + offset, Splat<T>(0)), raised};
    });
  }

 private:
  const R& rows_;
  Exponent<T> exponent_;
  V offset_;
};

// Applies the last Newton step to each p along its tangent. Dividing by the sum instead would move
// the residual onto the largest entry.
template <class R, class T = typename R::Element>
HWY_INLINE void ApplyLastStep(const R& rows, const NewtonState<T>& found, Vec<T>* result) {
  const Vec<T> step = IfThenZeroElse(found.unconverged, (found.mass - Splat<T>(1)) / found.slope);
  const Vec<T> scale = IfThenElse(found.unconverged, Splat<T>(1) / found.mass, Splat<T>(1));
  const Vec<T>* p = rows.other;
  const Vec<T>* slope = rows.spare[0];
  rows.ForEach([=](int64_t i) HWY_ATTR {
    result[i] = Max(NegMulAdd(slope[i], step, p[i]), Splat<T>(0)) * scale;
  });
}

}  // namespace doppio::ops::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
