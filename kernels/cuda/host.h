// What each *_cuda.cc needs to prepare a kernel and to call its launcher.
#pragma once

#include "doppio/kernels/cuda/any_float.h"
#include "doppio/kernels/cuda/indexer_of.h"
#include "doppio/runtime/cuda/stream.h"
#include "doppio/runtime/kernel/kernel.h"
#include "doppio/runtime/tensor/tensor.h"

namespace doppio::ops {

inline const internal::Queue& QueueOf(const Buffers& io) {
  return internal::CudaStream::Of(io).queue();
}

inline cuda::Storage StorageOf(DType dtype) {
  using cuda::Storage;
  if (dtype == DType::kFloat16) return Storage::kFloat16;
  return dtype == DType::kBFloat16 ? Storage::kBFloat16 : Storage::kComputeType;
}

}  // namespace doppio::ops
