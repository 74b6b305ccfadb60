#include "doppio/kernels/cuda/host.h"
#include "doppio/kernels/gemm/cublas.h"
#include "doppio/operators/bitmask/bitmask.h"
#include "doppio/operators/bitmask/bitmask_fc.h"
#include "doppio/operators/bitmask/bitmask_kernels.h"
#include "doppio/runtime/cuda/gpus.h"

namespace doppio::ops {
namespace {

using cuda::MaskShape;

size_t StartsBytes(const MaskShape& mask) { return (mask.tiles() + 1) * sizeof(int64_t); }

// Of the inputs from `first` on.
template <class T>
cuda::SparseParts<T> PartsOf(const BitmaskLayout& layout, const Buffers& io, int first) {
  return {layout.values, io.in<T>(first), io.in<uint8_t>(first + 1), io.in<int64_t>(first + 2)};
}

Kernel CheckingParts(Kernel kernel, const BitmaskLayout& layout) {
  kernel.gpu.explain = [layout](int64_t row, const internal::FaultValues& values) {
    layout.RequireOffset(row, values[0], values[1]);
  };
  return kernel;
}

// Expands some rows of the weights at a time, and calls `multiply(io, cublas, first row, rows,
// panel)` on them. If the product has no terms, the weights are only checked.
template <class Multiply>
Kernel InPanels(const BitmaskFCParams& params, const CudaDevice& gpu, const Multiply& multiply) {
  // A panel has a few warps' worth of rows for each multiprocessor, and stays in a large GPU's
  // cache.
  const int64_t elements = int64_t{internal::CudaStream::Of(gpu).gpu().multiprocessors} << 16;
  const MaskShape w(params.w.rows, params.w.columns);
  const bool has_terms = params.m > 0 && w.columns > 0;
  const int64_t panel_rows =
      std::min(has_terms ? std::max<int64_t>(elements / w.columns, 1) : w.rows, w.rows);
  const Cublas cublas(gpu);
  return kWeightTypes.Visit(params.w.dtype, [&]<class T>(T) {
    const auto run = [=](const Buffers& io) {
      auto* panel =
          has_terms ? reinterpret_cast<float*>(io.scratch + cublas.scratch_bytes()) : nullptr;
      for (int64_t first = 0; first < w.rows; first += panel_rows) {
        const int64_t rows = std::min(panel_rows, w.rows - first);
        cuda::BitmaskFCKernels<T>::ExpandRows(QueueOf(io), w, PartsOf<T>(params.w, io, 1), first,
                                              rows, panel);
        if (has_terms) multiply(io, cublas, first, rows, panel);
      }
    };
    return Kernel{"panels, " + cublas.name(), run,
                  has_terms ? cublas.scratch_bytes() + panel_rows * w.columns * sizeof(float) : 0};
  });
}

std::vector<Slot> AllInputs() { return {In(0), In(1), In(2), In(3), Chain::None(), In(5)}; }

}  // namespace

// The number of values decides a shape, so this one kernel has to wait. `shape` stays on the host,
// where those that read it want it.
Kernel BitmaskCompress::Cuda(const BitmaskLayout& params, const CudaDevice& gpu) {
  const MaskShape mask(params.rows, params.columns);
  const Kernel zeros = PrepareZeros(params.rows * sizeof(int64_t), gpu);
  return ForElementSize(params.dtype, [&]<class T>(T) {
    const auto run = [=](const Buffers& io) {
      std::copy(params.shape.begin(), params.shape.end(), io.out<int64_t>(3));
      if (mask.count() == 0) {
        io.late->Resize(0, {0});
        return zeros.run({.outputs = io.outputs.subspan(2), .stream = io.stream});
      }
      const internal::Queue& queue = QueueOf(io);
      auto* starts = reinterpret_cast<int64_t*>(io.scratch);
      cuda::BitmaskKernels<T>::BuildMask(queue, mask, params.SignificantBits<T>(), io.in<T>(0),
                                         io.out<uint8_t>(1), starts);
      int64_t count = 0;
      internal::Download(starts + mask.tiles(), &count, sizeof(count), queue.stream);
      auto* values = static_cast<T*>(io.late->Resize(0, {count}));
      cuda::BitmaskKernels<T>::Gather(queue, mask, io.in<T>(0), io.out<uint8_t>(1), starts, values,
                                      io.out<int64_t>(2));
    };
    return Kernel{.name = "ballots",
                  .run = run,
                  .scratch_bytes = StartsBytes(mask),
                  .gpu = {.host_outputs = {3}}};
  });
}

Kernel BitmaskDecompress::Cuda(const BitmaskLayout& params, const CudaDevice&) {
  const MaskShape mask(params.rows, params.columns);
  return ForElementSize(params.dtype, [&]<class T>(T) {
    const auto run = [=](const Buffers& io) {
      cuda::BitmaskKernels<T>::Expand(QueueOf(io), mask, PartsOf<T>(params, io, 0),
                                      reinterpret_cast<int64_t*>(io.scratch), io.out<T>(0));
    };
    return CheckingParts({"tiles", run, StartsBytes(mask)}, params);
  });
}

Kernel BitmaskFC::Cuda(const BitmaskFCParams& params, const CudaDevice& gpu) {
  const int64_t n = params.w.rows;
  const int64_t k = params.w.columns;
  if (params.m <= cuda::BitmaskFCKernels<float>::kMaxInputRows) {
    return kWeightTypes.Visit(params.w.dtype, [&]<class T>(T) {
      const auto run = [params, w = MaskShape(n, k)](const Buffers& io) {
        cuda::BitmaskFCKernels<T>::Multiply(QueueOf(io), w, PartsOf<T>(params.w, io, 1),
                                            static_cast<int>(params.m), io.in<float>(0),
                                            io.in<float>(5), io.out<float>(0));
      };
      return CheckingParts({"a warp for each row", run}, params.w);
    });
  }
  const Kernel product = InPanels(params, gpu,
                                  [=](const Buffers& io, const Cublas& cublas, int64_t first,
                                      int64_t rows, const float* panel) {
                                    cublas.Multiply(io,
                                                    {params.m,
                                                     k,
                                                     rows,
                                                     {io.in<float>(0), k},
                                                     {panel, 1, k, /*transposed=*/true},
                                                     io.out<float>(0) + first,
                                                     n},
                                                    /*accumulate=*/params.bias);
                                  });
  Chain chain;
  if (params.bias || k == 0) {
    chain.Add(PrepareBiasFill(params.bias, {n}, {params.m, n}, gpu),
              {Chain::None(), Chain::None(), In(5)}, {Out(0)});
  }
  chain.Add(product, AllInputs(), {Out(0)});
  return CheckingParts(chain.Finish(product.name), params.w);
}

// dX = dY * W
Kernel BitmaskFCGradient::Cuda(const BitmaskFCParams& params, const CudaDevice& gpu) {
  const int64_t n = params.w.rows;
  const int64_t k = params.w.columns;
  const Kernel product = InPanels(
      params, gpu,
      [=](const Buffers& io, const Cublas& cublas, int64_t first, int64_t rows,
          const float* panel) {
        cublas.Multiply(
            io, {params.m, rows, k, {io.in<float>(5) + first, n}, {panel, k}, io.out<float>(0), k},
            /*accumulate=*/first > 0);
      });
  Chain chain;
  if (n == 0) chain.Add(PrepareZeros(params.m * k * sizeof(float), gpu), {}, {Out(0)});
  chain.Add(product, AllInputs(), {Out(0)});
  if (params.bias) chain.Add(PrepareReduction(params.BiasGradient(), gpu), {In(5)}, {Out(1)});
  return CheckingParts(chain.Finish(product.name), params.w);
}

}  // namespace doppio::ops
