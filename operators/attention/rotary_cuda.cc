#include "doppio/kernels/copy/bytes.h"
#include "doppio/kernels/cuda/host.h"
#include "doppio/operators/attention/rotary.h"
#include "doppio/operators/attention/rotary_kernels.h"

namespace doppio::ops {

Kernel RotaryEmbedding::Cuda(const Rotation& rotation, const CudaDevice& gpu) {
  if (rotation.row.pairs == 0) return PrepareCopy(rotation.bytes(), gpu);
  return {"pairs", [rotation](const Buffers& io) {
            cuda::RotateRows(QueueOf(io), rotation.row, rotation.rows, Arrays::Of(io));
          }};
}

}  // namespace doppio::ops
