// What each *_cuda.cc needs to prepare a kernel and to call its launcher.
#pragma once

#include <span>

#include "doppio/kernels/cuda/any_float.h"
#include "doppio/kernels/cuda/indexer.h"
#include "doppio/kernels/layout/walk.h"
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

// `axes` come outermost first.
inline cuda::Indexer IndexerOf(std::span<const WalkAxis> axes) {
  cuda::Indexer indexer;
  for (size_t i = axes.size(); i-- > 0;) {
    indexer.AddOuterAxis(axes[i].size, axes[i].stride_a, axes[i].stride_b);
  }
  return indexer;
}

inline cuda::Indexer IndexerOf(const Shape& full, const Shape& a, const Shape& b) {
  return IndexerOf(MergedAxes(full, a, b));
}

}  // namespace doppio::ops
