#include <numeric>

#include "doppio/kernels/cuda/host.h"
#include "doppio/kernels/formula/prepare.h"
#include "doppio/operators/movement/concat.h"
#include "doppio/operators/movement/concat_kernels.h"
#include "doppio/operators/movement/transfer.h"
#include "doppio/operators/movement/upsamplings.h"
#include "doppio/runtime/cuda/gpus.h"

namespace doppio::ops {
namespace {

// `copy(piece, its offset in a row, its width, the row's width)` returns a piece's BlockCopy.
template <class MakeCopy>
void CopyPieces(const Pieces& pieces, const Buffers& io, const MakeCopy& copy) {
  const auto unit = static_cast<int64_t>(pieces.inner * SizeOf(pieces.dtype));
  const int64_t whole =
      std::accumulate(pieces.sizes.begin(), pieces.sizes.end(), int64_t{0}) * unit;
  std::array<cuda::BlockCopy, cuda::kMaxBlockCopies> copies;
  int count = 0;
  int64_t start = 0;
  for (size_t piece = 0; piece < pieces.sizes.size() && pieces.outer > 0; ++piece) {
    const int64_t width = pieces.sizes[piece] * unit;
    if (width == 0) continue;
    copies[count++] = copy(piece, start, width, whole);
    start += width;
    if (count == cuda::kMaxBlockCopies || start == whole) {
      cuda::CopyBlocks(QueueOf(io), pieces.outer, copies.data(), std::exchange(count, 0));
    }
  }
}

}  // namespace

// split_info decides shapes, so on the host it spares the gradient a wait.
Kernel Concat::Cuda(const Pieces& params, const CudaDevice&) {
  const auto run = [params](const Buffers& io) {
    CopyPieces(params, io, [&](size_t piece, int64_t start, int64_t width, int64_t whole) {
      return cuda::BlockCopy{io.in<std::byte>(piece), io.out<std::byte>(0) + start, width, width,
                             whole};
    });
    if (auto* split_info = io.out<int32_t>(1))
      std::copy(params.sizes.begin(), params.sizes.end(), split_info);
  };
  return {.name = "copy", .run = run, .gpu = {.host_outputs = {1}}};
}

Kernel Split::Cuda(const Pieces& params, const CudaDevice&) {
  return {"copy", [params](const Buffers& io) {
            CopyPieces(params, io, [&](size_t piece, int64_t start, int64_t width, int64_t whole) {
              return cuda::BlockCopy{io.in<std::byte>(0) + start, io.out<std::byte>(piece), width,
                                     whole, width};
            });
          }};
}

Kernel Resampler::Cuda(const Resampling& params, const CudaDevice&) {
  return PrepareLoop(formula::ResampleElement{params},
                     {params.planes * params.down.out * params.across.out * params.inner},
                     formula::MovementFormulas::Cuda());
}

Kernel ResamplerGradient::Cuda(const Resampling& params, const CudaDevice&) {
  return PrepareLoop(formula::ResampleGradientElement{params},
                     {params.planes * params.down.in * params.across.in * params.inner},
                     formula::MovementFormulas::Cuda());
}

template <bool kToGpu>
Kernel Transfer<kToGpu>::Cuda(const TensorSpec& spec, const CudaDevice&) {
  const auto run = [bytes = spec.bytes()](const Buffers& io) {
    const auto copy = kToGpu ? internal::Upload : internal::Download;
    copy(io.inputs[0], io.outputs[0], bytes, QueueOf(io).stream);
  };
  if (kToGpu) return {.name = "upload", .run = run, .gpu = {.host_inputs = {0}}};
  return {.name = "download", .run = run, .gpu = {.host_outputs = {0}}};
}
template Kernel Transfer<true>::Cuda(const TensorSpec&, const CudaDevice&);
template Kernel Transfer<false>::Cuda(const TensorSpec&, const CudaDevice&);

Kernel UpsampleNearestGradient::Cuda(const Resampling& resampling, const CudaDevice& gpu) {
  return Rewired(ResamplerGradient::Cuda(resampling, gpu), {In(1)}, {Out(0)});
}

}  // namespace doppio::ops
