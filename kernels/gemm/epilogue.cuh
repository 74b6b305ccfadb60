// An epilogue, a pack at a time.
#pragma once

#include "doppio/kernels/cuda/pack.cuh"
#include "doppio/kernels/gemm/gemm_kernels.h"

namespace doppio::ops::cuda {

// `at` is the place of the sums in the residual. `of_channels(array)` loads their scales or shifts.
template <class Load>
__device__ __forceinline__ Pack<float> AfterEpilogue(Pack<float> sums, const EpilogueArgs& epilogue,
                                                     PackRange<float> at, const Load& of_channels) {
  const auto add = [](float a, float b) { return a + b; };
  if (epilogue.scale != nullptr) {
    sums = MapPack([](float sum, float scale, float shift) { return fmaf(sum, scale, shift); },
                   sums, of_channels(epilogue.scale), of_channels(epilogue.shift));
  } else if (epilogue.shift != nullptr) {
    sums = MapPack(add, sums, of_channels(epilogue.shift));
  }
  if (epilogue.residual != nullptr) sums = MapPack(add, sums, at.Load(epilogue.residual));
  // fmaxf and fminf would turn a NaN into the bound.
  return MapPack(
      [&](float sum) {
        const float raised = sum <= epilogue.low ? epilogue.low : sum;
        return raised > epilogue.high ? epilogue.high : raised;
      },
      sums);
}

}  // namespace doppio::ops::cuda
