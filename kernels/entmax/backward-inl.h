// Gradients and losses, computed from the probabilities p. Sums run over the support. Results are 0
// outside it, whatever `other` holds there. A row of NaNs gives NaNs.
#if defined(DOPPIO_ENTMAX_BACKWARD_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef DOPPIO_ENTMAX_BACKWARD_INL_H_
#undef DOPPIO_ENTMAX_BACKWARD_INL_H_
#else
#define DOPPIO_ENTMAX_BACKWARD_INL_H_
#endif

#include "doppio/kernels/entmax/threshold-inl.h"

HWY_BEFORE_NAMESPACE();
namespace doppio::ops::HWY_NAMESPACE {

// `value` on the support of `p`, and 0 off it.
template <class V>
HWY_INLINE V OnSupport(V p, V value) {
  return IfThenZeroElse(p == Splat<hn::TFromV<V>>(0), value);
}

// dX = s (g - q), where q is the mean of g under the weights s = `weight(p)`.
template <class R, class Weight, class T = typename R::Element>
HWY_INLINE void CentredGradient(const R& rows, const Weight& weight) {
  Vec<T>* const s = rows.values;
  const Vec<T>* g = rows.other;
  const auto [total, moment] = rows.Sums([=](int64_t i) HWY_ATTR {
    const Vec<T> w = s[i] = weight(s[i]);
    return std::array{w, OnSupport(w, w * g[i])};
  });
  rows.Assign([=, q = moment / total](int64_t i)
                  HWY_ATTR { return OnSupport(s[i], s[i] * (g[i] - q)); });
}

template <class R, class T = typename R::Element>
HWY_NOINLINE HWY_FLATTEN void SparsemaxBackward(const R& rows) {
  CentredGradient(rows,
                  [](Vec<T> p) HWY_ATTR { return IfThenElse(p > Splat<T>(0), Splat<T>(1), p); });
}

template <class R, class T = typename R::Element>
HWY_NOINLINE HWY_FLATTEN void Entmax15Backward(const R& rows) {
  CentredGradient(rows, [](Vec<T> p) HWY_ATTR { return Sqrt(p); });
}

template <class R, class T = typename R::Element>
HWY_NOINLINE HWY_FLATTEN void BudgetBackward(const R& rows) {
  CentredGradient(rows, [](Vec<T> y) HWY_ATTR {
    const Mask<T> free = And(y > Splat<T>(0), y < Splat<T>(1));
    return IfThenElse(free, Splat<T>(1), y * Splat<T>(0));
  });
}

// Writes log(p) to `spare[0]` and returns it. It is 0 outside the support.
template <class R, class T = typename R::Element>
HWY_NOINLINE HWY_FLATTEN const Vec<T>* Logarithms(const R& rows) {
  const Vec<T>* p = rows.values;
  Vec<T>* const logs = rows.spare[0];
  rows.ForEach([=](int64_t i) HWY_ATTR { logs[i] = OnSupport(p[i], Log(p[i])); });
  return logs;
}

// (dp/dalpha) / (dp/dx) at a fixed threshold; -h / s in the terms of docs/entmax.md. `power` is
// p^e. Near alpha = 1 the closed form cancels catastrophically, so a series replaces it.
template <class T>
HWY_INLINE Vec<T> AlphaSensitivity(Vec<T> log, Vec<T> power, const Exponent<T>& exponent) {
  const Vec<T> one = Splat<T>(1);
  const Vec<T> v = Neg(exponent.e * log);
  const Vec<T> near = log * log * power * ExpRemainder(v);
  const Vec<T> far = NegMulAdd(power, one + v, one) * exponent.inverse * exponent.inverse;
  return Neg(IfThenElse(Abs(v) < Splat<T>(0.5), near, far));
}

// s = p^(2 - alpha). Returns dAlpha if `kWithAlpha`.
template <bool kWithAlpha, class R, class T = typename R::Element>
HWY_NOINLINE HWY_FLATTEN Vec<T> EntmaxBackward(const R& rows) {
  using V = Vec<T>;
  V* const p = rows.values;
  V* const g = rows.other;
  V* const s = rows.spare[1];
  const V* logs = Logarithms(rows);
  const V one = Splat<T>(1);
  const Exponent<T> exponent(rows.parameter - one);
  const V nan = NaNWhere<T>(Not(IsFiniteAbove<T>(rows.parameter, 0)));

  const V peak = rows.RowMax([=, power = one - exponent.e](int64_t i) HWY_ATTR {
    const V raised = Exp(Min(logs[i] * power, Splat(kExpLimit<T>)));
    return s[i] = OnSupport(p[i], MulAdd(p[i], nan, raised));
  });
  // Above alpha = 2 the largest s can dwarf the rest, and g - q would cancel at that entry. So g is
  // taken relative to that entry, and s is divided by it, which also prevents overflow.
  const V origin = rows.RowMax(
      [=](int64_t i) HWY_ATTR { return IfThenElse(s[i] == peak, g[i], Splat(-kInfinity<T>)); });
  const V unit = one / peak;
  const auto [total, moment] = rows.Sums([=](int64_t i) HWY_ATTR {
    return std::array{s[i] * unit, g[i] = OnSupport(s[i], s[i] * (g[i] - origin))};
  });
  return rows.Sum([=, share = moment / total](int64_t i) HWY_ATTR {
    const V probability = p[i];
    const V dx = p[i] = OnSupport(s[i], NegMulAdd(s[i] * unit, share, g[i]));
    if (!kWithAlpha) return Splat<T>(0);
    // dX sums to 0, so the sensitivity's constant term only adds rounding error. It is left out
    // above alpha = 2, where dX can be huge.
    const V power = probability / s[i];
    const V varying =
        NegMulAdd(exponent.e, logs[i], one) * power * exponent.inverse * exponent.inverse;
    const V whole = AlphaSensitivity<T>(logs[i], power, exponent);
    return OnSupport(s[i], dx * IfThenElse(exponent.e > one, varying, whole));
  });
}

// dX = (s c - p sum(s c)) / e, with c = g - sum(p g) and s = p (|p| / p)^e in the alpha-norm.
template <class R, class T = typename R::Element>
HWY_NOINLINE HWY_FLATTEN void NormmaxBackward(const R& rows) {
  using V = Vec<T>;
  const V* p = rows.values;
  V* const g = rows.other;
  const V* logs = Logarithms(rows);
  const V alpha = rows.parameter;
  const V e = alpha - Splat<T>(1) + NaNWhere<T>(Not(IsFiniteAbove<T>(alpha, 1)));

  const V top = Log(rows.RowMax([=](int64_t i) HWY_ATTR { return p[i]; }));
  const auto [powers, mean] = rows.Sums([=](int64_t i) HWY_ATTR {
    return std::array{OnSupport(p[i], Exp(alpha * (logs[i] - top))), OnSupport(p[i], p[i] * g[i])};
  });
  const V log_norm = top + Log(powers) / alpha;
  const V total = rows.Sum([=, mean = mean](int64_t i) HWY_ATTR {
    const V s = Exp(Min(MulAdd(e, log_norm - logs[i], logs[i]), Splat(kExpLimit<T>)));
    return g[i] = OnSupport(p[i], s * (g[i] - mean));
  });
  rows.Assign([=](int64_t i)
                  HWY_ATTR { return OnSupport(p[i], NegMulAdd(p[i], total, g[i]) / e); });
}

// The Fenchel-Young loss (e sum(p z) + t) / alpha - z[label]. `other` has the logits, and `extra`
// the label's logit. The threshold t is recovered from the largest p, whose z is 0.
template <class R, class T = typename R::Element>
HWY_NOINLINE HWY_FLATTEN Vec<T> Loss(const R& rows) {
  using V = Vec<T>;
  const V* p = rows.values;
  const V* x = rows.other;
  const Exponent<T> exponent(rows.parameter - Splat<T>(1));
  const V top = rows.RowMax([=](int64_t i) HWY_ATTR {
    return IfThenElse(p[i] > Splat<T>(0), x[i], Splat(-kInfinity<T>));
  });
  const V greatest = rows.RowMax([=](int64_t i) HWY_ATTR { return p[i]; });
  const V t = Neg(ExpMinusOne(exponent.e * Log(greatest))) * exponent.inverse;
  const V mean = rows.Sum([=](int64_t i) HWY_ATTR { return OnSupport(p[i], p[i] * (x[i] - top)); });
  const V loss = MulAdd(exponent.e, mean, t) / rows.parameter - (rows.extra - top);
  return IfThenZeroElse(loss < Splat<T>(0), loss);
}

// dAlpha of that loss. `extra` has dLoss.
template <class R, class T = typename R::Element>
HWY_NOINLINE HWY_FLATTEN Vec<T> LossAlphaBackward(const R& rows) {
  using V = Vec<T>;
  const V* p = rows.values;
  const V* logs = Logarithms(rows);
  const V alpha = rows.parameter;
  const Exponent<T> exponent(alpha - Splat<T>(1));
  const V sum = rows.Sum([=](int64_t i) HWY_ATTR {
    const V power_less_one = ExpMinusOne(exponent.e * logs[i]);
    const V sensitivity = AlphaSensitivity<T>(logs[i], power_less_one + Splat<T>(1), exponent);
    return p[i] * MulAdd(power_less_one, exponent.inverse / alpha, sensitivity);
  });
  return rows.extra * sum / alpha;
}

}  // namespace doppio::ops::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
