#include "doppio/workspace/roofline.h"

#include "doppio/base/safepoint.h"
#include "doppio/kernels/gemm/peak.h"
#include "doppio/runtime/profile/contention.h"
#include "doppio/runtime/profile/roofline.h"

namespace doppio {

void AddRoofline(Profile& profile) {
  const internal::LibraryCall call;
  static internal::LimitsCache cache(internal::ProbeLimits, [](DType precision, int threads) {
    return internal::IfUndisturbed(threads,
                                   [&] { return ops::MeasureGemmPeak(precision, threads); });
  });
  internal::AddRoofline(profile, cache);
}

}  // namespace doppio
