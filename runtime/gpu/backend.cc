#include "doppio/runtime/gpu/backend.h"

#include "doppio/base/plugin.h"
#include "doppio/base/safepoint.h"

namespace doppio::internal {

CudaBackend& Cuda() {
  const LibraryCall call;
  static auto* const backend = EnterPlugin<CudaBackend>(
      FindPlugin("libdoppio_cuda.so", "DOPPIO_CUDA_PLUGIN"), "DoppioCudaBackend", "CUDA plugin");
  return *backend;
}

}  // namespace doppio::internal
