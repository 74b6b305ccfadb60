#include "doppio/tests/simt/launch.h"

#include <utility>

#include "doppio/tests/simt/abort.h"
#include "doppio/tests/simt/grid.h"
#include "doppio/tests/simt/streams.h"

namespace doppio::simt {

cudaError_t Launch(const cudaLaunchConfig_t& config, std::function<void(int)> check,
                   std::function<void()> kernel) {
  const auto lock = LockWithContext();
  const dim3 grid = config.gridDim;
  const dim3 block = config.blockDim;
  if (block.y != 1 || block.z != 1)
    Abort("a block is %ux%ux%u, but must be one-dimensional", block.x, block.y, block.z);
  if (grid.x == 0 || grid.y == 0 || grid.z == 0 || grid.x > 0x7fffffff || grid.y > 65535 ||
      grid.z > 65535 || block.x == 0 || block.x > 1024) {
    return cudaErrorInvalidConfiguration;
  }
  if (config.dynamicSmemBytes > kMaxSharedBytes) return cudaErrorInvalidValue;
  const int device = CurrentDevice();
  if (Resolve(config.stream).device != device) return cudaErrorInvalidResourceHandle;
  return Enqueue(config.stream, [=, shared_bytes = config.dynamicSmemBytes,
                                 check = std::move(check), kernel = std::move(kernel)] {
    check(device);
    RunGrid(grid, block.x, shared_bytes, kernel);
  });
}

}  // namespace doppio::simt
