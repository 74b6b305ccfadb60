// Logits to probabilities, for the functions that take a parameter. The result is NaN for a row
// with a NaN or +infinity, with no finite entry, or with a parameter out of range.
#if defined(DOPPIO_ENTMAX_FORWARD_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef DOPPIO_ENTMAX_FORWARD_INL_H_
#undef DOPPIO_ENTMAX_FORWARD_INL_H_
#else
#define DOPPIO_ENTMAX_FORWARD_INL_H_
#endif

#include "doppio/kernels/entmax/threshold-inl.h"

HWY_BEFORE_NAMESPACE();
namespace doppio::ops::HWY_NAMESPACE {

// Above alpha = 2, p rises so steeply from the threshold that no floating-point threshold resolves
// the smallest entries. So this finds `last`, the smallest x in the support, and solves for its
// probability r: p = (e (x - last) + r^e)^(1/e). Writes p to `spare[1]` and keeps the logits.
template <class R, class T = typename R::Element>
HWY_NOINLINE HWY_FLATTEN void EntmaxAboveTwo(const R& rows, Vec<T> e, Vec<T> top, Mask<T> active) {
  using V = Vec<T>;
  const V* x = rows.values;
  const V one = Splat<T>(1);
  const V inverse = one / e;
  const auto root = [=](V u) HWY_ATTR {
    return IfThenElseZero(u >= Splat(kMinNormal<T>), Exp(Log(u) * inverse));
  };
  // The support ends within 1 / e of the maximum. The factor 1.5 is a margin for rounding.
  const V outside = IfThenElse(active, NegMulAdd(inverse, Splat<T>(1.5), top), top);
  const auto is_inside = [&](V pivot) HWY_ATTR {
    return rows.Sum([=](int64_t i) HWY_ATTR { return root(e * (x[i] - pivot)); }) < one;
  };
  // On a flat row the support is everything, and one test of the lowest entry saves the search.
  const V lowest = rows.RowMin(
      [=](int64_t i) HWY_ATTR { return IfThenElse(x[i] > Splat(-kInfinity<T>), x[i], top); });
  Mask<T> is_whole = And(active, lowest > outside);
  if (Any<T>(is_whole)) is_whole = And(is_whole, is_inside(lowest));
  const V last = SmallestAccepted(rows, IfThenElse(is_whole, lowest, outside),
                                  IfThenElse(is_whole, lowest, top), is_inside);

  // The sum is convex in r, so Newton's method descends to the root from r = 1 / support size.
  V r = one / rows.Count([=](int64_t i) HWY_ATTR { return x[i] >= last; });
  for (int64_t steps = 1;; ++steps) {
    const V r_power = Exp(Log(r) * e);
    const V rate = r_power / r;
    const auto [mass,
                slope] = rows.Sums([=, p = rows.other, dp = rows.spare[0]](int64_t i) HWY_ATTR {
      const V u = MulAdd(e, x[i] - last, r_power);
      const Mask<T> inside = x[i] >= last;
      const Mask<T> above = And(x[i] > last, u >= Splat(kMinNormal<T>));
      const V raised = root(u);
      return std::array{p[i] = IfThenElse(above, raised, IfThenElseZero(inside, r)),
                        dp[i] = IfThenElse(above, rate * raised / u, IfThenElseZero(inside, one))};
    });
    active = And(active, Abs(mass - one) > Splat(kTolerance<T>));
    if (!Any<T>(active) || steps >= rows.max_steps) {
      return ApplyLastStep(rows, {r, mass, slope, active}, rows.spare[1]);
    }
    r = IfThenElse(active, Max(r - (mass - one) / slope, r * Splat<T>(0x1p-12)), r);
  }
}

// `extra` is 0, or a guess at the shift that saves steps. It must leave the largest p above 0.
template <class R, class T = typename R::Element>
HWY_NOINLINE void Entmax(const R& rows) {
  using V = Vec<T>;
  const V one = Splat<T>(1);
  const V top = rows.RowMaxOrNaN();
  const Mask<T> valid = And(IsFinite(top), IsFiniteAbove<T>(rows.parameter, 0));
  const V e = Exponent<T>(rows.parameter - one).e;
  const Mask<T> above_two = And(valid, e > one);
  const Mask<T> up_to_two = AndNot(above_two, valid);

  if (Any<T>(above_two)) EntmaxAboveTwo(rows, Max(e, one), top, above_two);
  if (Any<T>(up_to_two)) {
    ApplyLastStep(rows, PowerSolver<R>(rows, e, e, top).Solve(up_to_two, rows.extra), rows.values);
  }
  if (!Any<T>(Not(up_to_two))) return;
  rows.Assign([&](int64_t i) HWY_ATTR {
    return IfThenElse(up_to_two, rows.values[i],
                      IfThenElse(above_two, rows.spare[1][i], NaNWhere<T>(Not(valid))));
  });
}

// u = 1 + z - shift, where u^(alpha/e) sums to 1. The result is in proportion to u^(1/e).
template <class R, class T = typename R::Element>
HWY_NOINLINE void Normmax(const R& rows) {
  using V = Vec<T>;
  const V one = Splat<T>(1);
  const V top = rows.RowMaxOrNaN();
  const Mask<T> valid = And(IsFinite(top), IsFiniteAbove<T>(rows.parameter, 1));
  const V e = rows.parameter - one;

  const PowerSolver<R> solver(rows, e / rows.parameter, one, top);
  const V sum = solver.Raise(solver.Solve(valid, Splat<T>(0)).step, one / e)[0];
  rows.Assign([=, p = rows.other, nan = NaNWhere<T>(Not(valid))](int64_t i)
                  HWY_ATTR { return p[i] / sum + nan; });
}

// y = clamp(u, 0, 1), where u = x - shift and y sums to the budget. With k = ceil(budget), the k-th
// largest u lies in (0, 1]. That brackets the shift, however far apart the logits are.
template <class R, class T = typename R::Element>
HWY_NOINLINE HWY_FLATTEN void Budget(const R& rows) {
  using V = Vec<T>;
  V* const u = rows.values;
  const V zero = Splat<T>(0);
  const V one = Splat<T>(1);
  const V budget = rows.parameter;
  const V top = rows.RowMaxOrNaN();
  const Mask<T> valid = And(IsFinite(top), budget >= zero);
  const V kth = SmallestAccepted(rows, Splat(-kInfinity<T>), top, [&](V pivot) HWY_ATTR {
    return rows.Count([=](int64_t i) HWY_ATTR { return u[i] > pivot; }) < budget;
  });
  const V start = IfThenElseZero(budget > zero, one);
  rows.Assign([=](int64_t i) HWY_ATTR { return u[i] - kth + start; });

  // Newton's method, which bisects where a step would leave the bracket [low, high].
  V goal = budget;
  V low = zero;
  V high = one;
  V step = zero;
  Mask<T> active = valid;
  const V tolerance = Max(budget, one) * Splat(kTolerance<T> / 4);
  for (int64_t steps = 1;; ++steps) {
    const auto [mass, slope] = rows.Sums([=](int64_t i) HWY_ATTR {
      const V moved = u[i] -= step;
      return std::array{Min(Max(moved, zero), one),
                        IfThenElseZero(And(moved > zero, moved <= one), one)};
    });
    // If the first sum is below the budget, every finite entry is already 1.
    if (steps == 1) goal = Min(goal, mass);
    const V excess = mass - goal;
    const V newton = IfThenElseZero(slope > zero, excess / slope);
    active = And(active, Abs(excess) > tolerance);
    if (!Any<T>(active) || steps >= rows.max_steps) {
      step = newton;
      break;
    }
    low = IfThenZeroElse(excess > zero, low);
    high = IfThenZeroElse(excess < zero, high);
    const V middle = (low + high) * Splat<T>(0.5);
    step = IfThenElseZero(active, IfThenElse(And(newton > low, newton < high), newton, middle));
    low -= step;
    high -= step;
  }
  rows.Assign([=, nan = NaNWhere<T>(Not(valid))](int64_t i) HWY_ATTR {
    return Min(Max(u[i] - IfThenElseZero(u[i] > zero, step), zero), one) + nan;
  });
}

}  // namespace doppio::ops::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
