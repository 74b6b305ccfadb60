#include "doppio/operators/bitmask/bitmask.h"
#include "doppio/operators/bitmask/bitmask_fc.h"
#include "doppio/operators/bitmask/bitmask_kernels.h"
#include "doppio/operators/cuda/host.h"
#include "doppio/operators/linear/cublas.h"
#include "doppio/runtime/cuda/gpus.h"

namespace doppio::ops {
namespace {

using cuda::Places;

size_t StartsBytes(const Places& places) { return (places.tiles() + 1) * sizeof(int64_t); }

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
Kernel InPanels(const BitmaskFCPlan& plan, const CudaDevice& gpu, const Multiply& multiply) {
  // A panel has a few warps' worth of rows for each multiprocessor, and stays in a large GPU's
  // cache.
  const int64_t elements = int64_t{internal::CudaStream::Of(gpu).gpu().multiprocessors} << 16;
  const Places w(plan.w.rows, plan.w.columns);
  const bool has_terms = plan.m > 0 && w.columns > 0;
  const int64_t panel_rows =
      std::min(has_terms ? std::max<int64_t>(elements / w.columns, 1) : w.rows, w.rows);
  const Cublas cublas(gpu);
  return kWeightTypes.Visit(plan.w.dtype, [&]<class T>(T) {
    const auto run = [=](const Buffers& io) {
      auto* panel =
          has_terms ? reinterpret_cast<float*>(io.scratch + cublas.scratch_bytes()) : nullptr;
      for (int64_t first = 0; first < w.rows; first += panel_rows) {
        const int64_t rows = std::min(panel_rows, w.rows - first);
        cuda::BitmaskFCKernels<T>::ExpandRows(QueueOf(io), w, PartsOf<T>(plan.w, io, 1), first,
                                              rows, panel);
        if (has_terms) multiply(io, cublas, first, rows, Submatrix<const float>{panel, w.columns});
      }
    };
    return Kernel{"panels, " + cublas.name(), run,
                  has_terms ? cublas.scratch_bytes() + panel_rows * w.columns * sizeof(float) : 0};
  });
}

std::vector<Slot> AllInputs() {
  return {Chain::In(0), Chain::In(1), Chain::In(2), Chain::In(3), Chain::None(), Chain::In(5)};
}

}  // namespace

// The number of values decides a shape, so this one kernel has to wait. `shape` stays on the host,
// where those that read it want it.
Kernel BitmaskCompress::Cuda(const BitmaskLayout& plan, const CudaDevice& gpu) {
  const Places places(plan.rows, plan.columns);
  const Kernel zeros = PrepareZeros(plan.rows * sizeof(int64_t), gpu);
  return ForElementSize(plan.dtype, [&]<class T>(T) {
    const auto run = [=](const Buffers& io) {
      std::copy(plan.shape.begin(), plan.shape.end(), io.out<int64_t>(3));
      if (places.count() == 0) {
        io.late->Resize(0, {0});
        return zeros.run({.outputs = io.outputs.subspan(2), .stream = io.stream});
      }
      const internal::Queue& queue = QueueOf(io);
      auto* starts = reinterpret_cast<int64_t*>(io.scratch);
      cuda::BitmaskKernels<T>::Mark(queue, places, plan.SignificantBits<T>(), io.in<T>(0),
                                    io.out<uint8_t>(1), starts);
      int64_t count = 0;
      internal::Download(starts + places.tiles(), &count, sizeof(count), queue.stream);
      auto* values = static_cast<T*>(io.late->Resize(0, {count}));
      cuda::BitmaskKernels<T>::Gather(queue, places, io.in<T>(0), io.out<uint8_t>(1), starts,
                                      values, io.out<int64_t>(2));
    };
    return Kernel{.name = "ballots",
                  .run = run,
                  .scratch_bytes = StartsBytes(places),
                  .gpu = {.host_outputs = {3}}};
  });
}

Kernel BitmaskDecompress::Cuda(const BitmaskLayout& plan, const CudaDevice&) {
  const Places places(plan.rows, plan.columns);
  return ForElementSize(plan.dtype, [&]<class T>(T) {
    const auto run = [=](const Buffers& io) {
      cuda::BitmaskKernels<T>::Expand(QueueOf(io), places, PartsOf<T>(plan, io, 0),
                                      reinterpret_cast<int64_t*>(io.scratch), io.out<T>(0));
    };
    return CheckingParts({"tiles", run, StartsBytes(places)}, plan);
  });
}

Kernel BitmaskFC::Cuda(const BitmaskFCPlan& plan, const CudaDevice& gpu) {
  const int64_t n = plan.w.rows;
  const int64_t k = plan.w.columns;
  if (plan.m <= cuda::BitmaskFCKernels<float>::kMostInputRows) {
    return kWeightTypes.Visit(plan.w.dtype, [&]<class T>(T) {
      const auto run = [plan, w = Places(n, k)](const Buffers& io) {
        cuda::BitmaskFCKernels<T>::Multiply(QueueOf(io), w, PartsOf<T>(plan.w, io, 1),
                                            static_cast<int>(plan.m), io.in<float>(0),
                                            io.in<float>(5), io.out<float>(0));
      };
      return CheckingParts({"a warp for each row", run}, plan.w);
    });
  }
  const Kernel product =
      InPanels(plan, gpu,
               [=](const Buffers& io, const Cublas& cublas, int64_t first, int64_t rows,
                   Submatrix<const float> panel) {
                 cublas.Multiply(io, {.m = plan.m, .k = k, .n = rows, .transpose_b = true},
                                 {io.in<float>(0), k}, panel, plan.bias ? 1 : 0,
                                 {io.out<float>(0) + first, n});
               });
  Chain chain;
  if (plan.bias || k == 0) {
    chain.Add(PrepareGemmStart({.m = plan.m, .k = k, .n = n, .bias = plan.bias}, gpu),
              {Chain::None(), Chain::None(), Chain::In(5)}, {Chain::Out(0)});
  }
  chain.Add(product, AllInputs(), {Chain::Out(0)});
  return CheckingParts(chain.Finish(product.name), plan.w);
}

// dX = dY * W
Kernel BitmaskFCGradient::Cuda(const BitmaskFCPlan& plan, const CudaDevice& gpu) {
  const int64_t n = plan.w.rows;
  const int64_t k = plan.w.columns;
  const Kernel product =
      InPanels(plan, gpu,
               [=](const Buffers& io, const Cublas& cublas, int64_t first, int64_t rows,
                   Submatrix<const float> panel) {
                 cublas.Multiply(io, {.m = plan.m, .k = rows, .n = k}, {io.in<float>(5) + first, n},
                                 panel, first > 0 ? 1 : 0, {io.out<float>(0), k});
               });
  Chain chain;
  if (n == 0) chain.Add(PrepareZeros(plan.m * k * sizeof(float), gpu), {}, {Chain::Out(0)});
  chain.Add(product, AllInputs(), {Chain::Out(0)});
  if (plan.bias)
    chain.Add(PrepareReduction(plan.BiasGradient(), gpu), {Chain::In(5)}, {Chain::Out(1)});
  return CheckingParts(chain.Finish(product.name), plan.w);
}

}  // namespace doppio::ops
