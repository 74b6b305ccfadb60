// An Epilogue, a vector at a time.
#if defined(DOPPIO_GEMM_EPILOGUE_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef DOPPIO_GEMM_EPILOGUE_INL_H_
#undef DOPPIO_GEMM_EPILOGUE_INL_H_
#else
#define DOPPIO_GEMM_EPILOGUE_INL_H_
#endif

#include "doppio/kernels/gemm/config.h"
#include "doppio/kernels/simd/elementary-inl.h"

HWY_BEFORE_NAMESPACE();
namespace doppio::ops::HWY_NAMESPACE {

constexpr int64_t kVectorsPerPanel = kPanelWidth / kLanes<float>;

// `lanes` are columns of the row that starts `offset` elements into the result.
template <class L>
HWY_INLINE Vec<float> ApplyEpilogue(Vec<float> sum, const Epilogue& epilogue, L lanes,
                                    int64_t offset) {
  if (epilogue.scale != nullptr) {
    sum = MulAdd(sum, lanes.Load(epilogue.scale), lanes.Load(epilogue.shift));
  } else if (epilogue.shift != nullptr) {
    sum = Add(sum, lanes.Load(epilogue.shift));
  }
  if (epilogue.residual != nullptr) sum = Add(sum, lanes.Load(epilogue.residual + offset));
  if (epilogue.clamp.has_low()) sum = AtLeast(sum, epilogue.clamp.low);
  return epilogue.clamp.has_high() ? AtMost(sum, epilogue.clamp.high) : sum;
}

}  // namespace doppio::ops::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
