// A mapping, its gradient and a loss are one launch each, whatever is stored or broadcast. Only a
// dAlpha that rows share takes more, and a normmax that needs float64.
#include "doppio/operators/common/chain.h"
#include "doppio/operators/common/in_float32.h"
#include "doppio/operators/cuda/host.h"
#include "doppio/operators/cuda/short_rows.h"
#include "doppio/operators/entmax/entmax.h"
#include "doppio/operators/entmax/entmax_kernels.h"
#include "doppio/operators/entmax/in_float64.h"
#include "doppio/operators/entmax/loss.h"

namespace doppio::ops {
namespace {

using cuda::RowJob;
using cuda::Storage;

Storage StorageOf(DType dtype) {
  if (dtype == DType::kFloat16) return Storage::kFloat16;
  return dtype == DType::kBFloat16 ? Storage::kBFloat16 : Storage::kAsComputed;
}

// A job that lacks its pointers.
RowJob JobOf(const MappingPlan& plan) {
  const Storage storage = StorageOf(plan.inputs[0].dtype);
  RowJob job = {plan.layout, plan.max_steps, plan.parameter};
  job.values.storage = job.other.storage = job.dloss.storage = storage;
  job.results.storage = job.row_results.storage = storage;
  if (plan.parameter_input) {
    const TensorSpec& parameter = plan.inputs[*plan.parameter_input];
    job.parameters.storage = StorageOf(parameter.dtype);
    job.parameter_indexer = IndexerOf(plan.row_shape, plan.row_shape, parameter.shape);
  }
  return job;
}

RowJob JobOf(const LossPlan& plan) {
  RowJob job = JobOf(plan.rows);
  job.labels = {nullptr, plan.rows.inputs[1].dtype == DType::kInt64, plan.ignore_index};
  return job;
}

// `bind(io, job)` gives the job its pointers, but for the parameter's.
template <class Bind>
Kernel RowKernel(RowFunction function, const MappingPlan& plan, RowJob job, const CudaDevice& gpu,
                 const Bind& bind) {
  constexpr size_t kMaxScratchBytes = 256 << 20;
  return kFloats.Visit(plan.compute_type(), [&]<class T>(T) {
    const bool is_short = cuda::IsShortRow(plan.layout.length, sizeof(T));
    const size_t spill_bytes = cuda::ForwardKernels<T>::SpillBytes(plan.layout.length);
    if (!is_short) {
      const int64_t resident = int64_t{4} * internal::CudaStream::Of(gpu).gpu().multiprocessors;
      const auto affordable =
          static_cast<int64_t>(std::max<size_t>(kMaxScratchBytes / spill_bytes, 1));
      job.long_row_blocks = std::min({plan.layout.rows(), resident, affordable});
    }
    const auto run = [=, parameter = plan.parameter_input](const Buffers& io) {
      RowJob bound = job;
      bind(io, bound);
      if (parameter) bound.parameters.data = io.inputs[*parameter];
      bound.scratch = io.scratch;
      (TakesLogits(function) ? cuda::ForwardKernels<T>::Run : cuda::BackwardKernels<T>::Run)(
          QueueOf(io), function, bound);
    };
    return Kernel{is_short ? "rows in registers" : "candidates", run,
                  job.long_row_blocks * spill_bytes};
  });
}

// Adds `prepare(job)`, a kernel that writes a dAlpha for each row to its second output, and what
// makes the operator's second output of those.
template <class Prepare>
std::string AddWithAlphaGradient(Chain& chain, const MappingPlan& plan, RowJob job,
                                 const CudaDevice& gpu, const Prepare& prepare) {
  const TensorSpec& alpha = plan.outputs[1];
  const int64_t count = alpha.shape.elements();
  const bool shared = count != plan.layout.rows();
  const Storage storage = StorageOf(alpha.dtype);
  job.row_results.storage = shared ? Storage::kAsComputed : storage;
  const Kernel kernel = prepare(job);
  const Slot per_row = shared ? chain.Temporary(plan.row_bytes()) : Chain::Out(1);
  chain.Add(kernel, {Chain::In(0), Chain::In(1), Chain::In(2), Chain::In(3)},
            {Chain::Out(0), per_row});
  if (!shared) return kernel.name;

  const Slot sums = IsHalf(alpha.dtype) ? chain.Temporary(count * sizeof(float)) : Chain::Out(1);
  chain.Add(PrepareReduction(plan.AlphaSum(), gpu), {per_row}, {sums});
  if (IsHalf(alpha.dtype)) {
    const auto narrow = [=](const Buffers& io) {
      cuda::BackwardKernels<float>::Convert(QueueOf(io), count, {io.inputs[0]},
                                            {io.outputs[0], storage});
    };
    chain.Add({"narrow", narrow}, {sums}, {Chain::Out(1)});
  }
  return kernel.name;
}

Kernel CheckingLabels(Kernel kernel, const LossPlan& plan) {
  kernel.gpu.explain = [plan](int64_t row, const internal::FaultValues& values) {
    plan.RequireLabel(row, values[0]);
  };
  return kernel;
}

Kernel PrepareGpuFloat64Conversion(const TensorSpec& from, const TensorSpec& to) {
  const auto run = [=, count = from.shape.elements()](const Buffers& io) {
    if (to.dtype == DType::kFloat64) {
      cuda::ToFloat64(QueueOf(io), count, {io.inputs[0], StorageOf(from.dtype)}, io.out<double>(0));
    } else {
      cuda::FromFloat64(QueueOf(io), count, io.in<double>(0), {io.outputs[0], StorageOf(to.dtype)});
    }
  };
  return {"convert", run};
}

}  // namespace

Kernel MappingForward::Cuda(const MappingPlan& plan, const CudaDevice& gpu) {
  if (NeedsFloat64(plan)) {
    return InFloat64(
        plan, [&](const MappingPlan& wide) { return Cuda(wide, gpu); },
        PrepareGpuFloat64Conversion);
  }
  Kernel kernel = RowKernel(TraitsOf(plan.mapping).forward, plan, JobOf(plan), gpu,
                            [](const Buffers& io, RowJob& job) {
                              job.values.data = io.inputs[0];
                              job.results.data = io.outputs[0];
                            });
  if (plan.mapping == Mapping::kBudget && plan.parameter_input) {
    kernel.gpu.explain = [](int64_t, const internal::FaultValues& bits) {
      RequireBudget(std::bit_cast<double>(bits[0]));
    };
  }
  return kernel;
}

Kernel MappingBackward::Cuda(const MappingPlan& plan, const CudaDevice& gpu) {
  const auto bind = [](const Buffers& io, RowJob& job) {
    job.values.data = io.inputs[0];
    job.other.data = io.inputs[1];
    job.results.data = io.outputs[0];
    job.row_results.data = io.out<void>(1);
  };
  if (plan.outputs.size() == 1)
    return RowKernel(TraitsOf(plan.mapping).backward, plan, JobOf(plan), gpu, bind);
  Chain chain;
  const std::string name =
      AddWithAlphaGradient(chain, plan, JobOf(plan), gpu, [&](const RowJob& job) {
        return RowKernel(RowFunction::kEntmaxAndAlphaGradient, plan, job, gpu, bind);
      });
  return chain.Finish(name);
}

Kernel LossForward::Cuda(const LossPlan& plan, const CudaDevice& gpu) {
  const auto bind = [](const Buffers& io, RowJob& job) {
    job.values.data = io.inputs[0];
    job.labels.data = io.inputs[1];
    job.row_results.data = io.outputs[0];
    job.results.data = io.outputs[1];
  };
  return CheckingLabels(
      RowKernel(TraitsOf(plan.rows.mapping).forward, plan.rows, JobOf(plan), gpu, bind), plan);
}

Kernel LossBackward::Cuda(const LossPlan& plan, const CudaDevice& gpu) {
  const auto bind = [](const Buffers& io, RowJob& job) {
    job.values.data = io.inputs[0];
    job.labels.data = io.inputs[1];
    job.dloss.data = io.inputs[2];
  };
  Chain chain;
  if (plan.rows.outputs.size() > 1) {  // First, since dX may overwrite P.
    AddWithAlphaGradient(chain, plan.rows, JobOf(plan), gpu, [&](const RowJob& job) {
      return RowKernel(RowFunction::kLossAlphaGradient, plan.rows, job, gpu,
                       [=](const Buffers& io, RowJob& bound) {
                         bind(io, bound);
                         bound.row_results.data = io.outputs[1];
                       });
    });
  }
  const auto launch = kFloats.Visit(
      plan.rows.compute_type(), []<class T>(T) { return cuda::BackwardKernels<T>::LossGradient; });
  const auto run = [=, job = JobOf(plan)](const Buffers& io) {
    RowJob bound = job;
    bind(io, bound);
    bound.results.data = io.outputs[0];
    launch(QueueOf(io), bound);
  };
  chain.Add({"labels", run}, {Chain::In(0), Chain::In(1), Chain::In(2)}, {Chain::Out(0)});
  return CheckingLabels(chain.Finish("elementwise"), plan);
}

}  // namespace doppio::ops
