// A mapping, its gradient and a loss are one launch each, whatever is stored or broadcast. Only a
// dAlpha that rows share takes more, a normmax that needs float64, and a few very long rows.
#include "doppio/kernels/cuda/host.h"
#include "doppio/kernels/softmax/short_rows.h"
#include "doppio/operators/entmax/entmax.h"
#include "doppio/operators/entmax/entmax_kernels.h"
#include "doppio/operators/entmax/loss.h"
#include "doppio/operators/entmax/split_rows_kernels.h"

namespace doppio::ops {
namespace {

using cuda::RowJob;

// Where a job's arrays are among a kernel's inputs and outputs. `values` is the first input.
struct RowPorts {
  static constexpr size_t kNone = -1;

  size_t other = kNone;
  size_t labels = kNone;
  size_t dloss = kNone;
  size_t results = kNone;
  size_t row_results = kNone;
  std::optional<DType> row_result_type;  // If it is not that of `values`.
};

// Returns a function that makes the job of one run from its buffers.
auto JobMaker(const MappingParams& params, RowPorts ports) {
  RowJob job = {params.layout, params.max_steps, params.parameter};
  job.values.storage = job.other.storage = job.dloss.storage = job.results.storage =
      StorageOf(params.inputs[0].dtype);
  job.row_results.storage = StorageOf(ports.row_result_type.value_or(params.inputs[0].dtype));
  if (ports.labels != RowPorts::kNone) {
    job.labels = {nullptr, params.inputs[ports.labels].dtype == DType::kInt64, params.ignore_index,
                  params.layout.length};
  }
  if (params.parameter_input) {
    const TensorSpec& parameter = params.inputs[*params.parameter_input];
    job.parameters.storage = StorageOf(parameter.dtype);
    job.parameter_indexer = IndexerOf(params.row_shape, params.row_shape, parameter.shape);
  }
  return [job, ports, parameter = params.parameter_input](const Buffers& io) {
    RowJob bound = job;
    bound.values.data = io.inputs[0];
    bound.other.data = io.in<void>(ports.other);
    bound.labels.data = io.in<void>(ports.labels);
    bound.labels.logits = bound.values;
    bound.dloss.data = io.in<void>(ports.dloss);
    if (parameter) bound.parameters.data = io.inputs[*parameter];
    bound.results.data = io.out<void>(ports.results);
    bound.row_results.data = io.out<void>(ports.row_results);
    bound.scratch = io.scratch;
    return bound;
  };
}

// How many blocks work on long rows, each with this much scratch memory.
int64_t LongRowBlocks(int64_t rows, size_t spill_bytes, int multiprocessors) {
  constexpr size_t kMaxScratchBytes = 256 << 20;
  const auto affordable = static_cast<int64_t>(std::max<size_t>(kMaxScratchBytes / spill_bytes, 1));
  return std::min({rows, int64_t{4} * multiprocessors, affordable});
}

// As many as leave a row's maxima a short row.
int GroupsInEachPart(int parts, size_t element_bytes) {
  int groups = cuda::SplitRows<float>::kThreadsPerPart;
  while (!cuda::IsShortRow(int64_t{parts} * groups, element_bytes)) groups /= 2;
  return groups;
}

template <class T>
void RunSplitRows(const internal::Queue& queue, RowFunction function, const RowJob& whole,
                  const cuda::SplitRows<T>& split, int64_t blocks) {
  const int64_t rows = whole.layout.rows();
  if (TakesLogits(function)) {
    split.FindMaxima(queue, whole);
    RowJob maxima = whole;
    maxima.layout = {rows, int64_t{split.parts.count} * split.groups, 1};
    maxima.values = {split.maxima};
    maxima.results = {split.mapped_maxima};
    maxima.row_results = {};
    cuda::RowKernels<T>::Run(queue, function, maxima, 0);
  }
  split.PackCandidates(queue, whole);
  RowJob packed = whole;
  packed.layout = {rows, split.capacity, 1};
  packed.lengths = split.lengths;
  packed.values = {split.values};
  if (whole.other.data != nullptr) packed.other = {split.other};
  if (whole.results.data != nullptr) packed.results = {split.other};
  cuda::RowKernels<T>::Run(queue, function, packed, blocks);
  if (whole.results.data != nullptr) split.UnpackResults(queue, whole);
}

template <class T>
Kernel SplitRowKernel(RowFunction function, const MappingParams& params, RowPorts ports,
                      const cuda::RowParts& parts, int multiprocessors) {
  const int64_t rows = params.layout.rows();
  const int groups = TakesLogits(function) ? GroupsInEachPart(parts.count, sizeof(T)) : 0;
  const int64_t capacity = (parts.row_length / cuda::kPackSize<T> + 1) * cuda::kPackSize<T>;
  const size_t spill_bytes = cuda::RowKernels<T>::SpillBytes(capacity);
  const int64_t blocks = LongRowBlocks(rows, spill_bytes, multiprocessors);

  // The spill comes first. Each array is a function that finds it in a run's scratch.
  size_t bytes = blocks * spill_bytes;
  const auto array = [&]<class Element>(Element, int64_t for_each_row) {
    const size_t offset = bytes;
    bytes += internal::AlignUp(rows * for_each_row * sizeof(Element));
    return [offset](const Buffers& io) { return reinterpret_cast<Element*>(io.scratch + offset); };
  };
  const int64_t count = parts.count;
  const auto maxima = array(T{}, count * groups);
  const auto mapped_maxima = array(T{}, count * groups);
  const auto cutoffs = array(T{}, 1);
  const auto counts = array(int32_t{}, count);
  const auto starts = array(int32_t{}, count * cuda::SplitRows<T>::kThreadsPerPart);
  const auto lengths = array(int64_t{}, 1);
  const auto values = array(T{}, capacity);
  const auto other = array(T{}, capacity);
  const auto run = [=, job = JobMaker(params, ports)](const Buffers& io) {
    RunSplitRows<T>(QueueOf(io), function, job(io),
                    {parts, groups, capacity, maxima(io), mapped_maxima(io), cutoffs(io),
                     counts(io), starts(io), lengths(io), values(io), other(io)},
                    blocks);
  };
  return {"candidates, in parts", run, bytes};
}

Kernel RowKernel(RowFunction function, const MappingParams& params, RowPorts ports,
                 const CudaDevice& gpu) {
  const RowLayout& layout = params.layout;
  const int multiprocessors = internal::CudaStream::Of(gpu).gpu().multiprocessors;
  const int launches_if_split = TakesLogits(function) ? 6 : 4;
  const auto parts =
      cuda::RowParts::Of(layout.rows(), layout.length, launches_if_split, multiprocessors);
  return kFloats.Visit(params.compute_type(), [&]<class T>(T) {
    if (parts.count > 1) return SplitRowKernel<T>(function, params, ports, parts, multiprocessors);
    const bool is_short = cuda::IsShortRow(layout.length, sizeof(T));
    const size_t spill_bytes = cuda::RowKernels<T>::SpillBytes(layout.length);
    const int64_t blocks =
        is_short ? 0 : LongRowBlocks(layout.rows(), spill_bytes, multiprocessors);
    const auto run = [=, job = JobMaker(params, ports)](const Buffers& io) {
      cuda::RowKernels<T>::Run(QueueOf(io), function, job(io), blocks);
    };
    return Kernel{is_short ? "rows in registers" : "candidates", run, blocks * spill_bytes};
  });
}

// Adds a kernel that writes a dAlpha for each row to its second output, and what makes the
// operator's second output of those. Returns the kernel's name.
std::string AddWithAlphaGradient(Chain& chain, RowFunction function, const MappingParams& params,
                                 RowPorts ports, const CudaDevice& gpu) {
  const TensorSpec& alpha = params.outputs[1];
  const TensorSpec wide = {params.compute_type(), alpha.shape};
  const bool shared = alpha.shape.elements() != params.layout.rows();
  ports.row_result_type = shared ? wide.dtype : alpha.dtype;
  const Kernel kernel = RowKernel(function, params, ports, gpu);
  const Slot per_row = shared ? chain.Temporary(params.row_bytes()) : Out(1);
  chain.Add(kernel, {In(0), In(1), In(2), In(3)}, {Out(0), per_row});
  if (!shared) return kernel.name;

  const Slot sums = IsHalf(alpha.dtype) ? chain.Temporary(wide.bytes()) : Out(1);
  chain.Add(PrepareReduction(params.AlphaSum(), gpu), {per_row}, {sums});
  if (IsHalf(alpha.dtype)) chain.Add(PrepareGpuConversion(wide, alpha), {sums}, {Out(1)});
  return kernel.name;
}

Kernel CheckingLabels(Kernel kernel, const MappingParams& params) {
  kernel.gpu.explain = [params](int64_t row, const internal::FaultValues& values) {
    params.RequireLabel(row, values[0]);
  };
  return kernel;
}

}  // namespace

Kernel MappingForward::Cuda(const MappingParams& params, const CudaDevice& gpu) {
  if (NeedsFloat64(params)) return InFloat64(params, gpu, Cuda, PrepareGpuConversion);
  Kernel kernel = RowKernel(TraitsOf(params.mapping).forward, params, {.results = 0}, gpu);
  if (params.mapping == Mapping::kBudget && params.parameter_input) {
    kernel.gpu.explain = [](int64_t, const internal::FaultValues& bits) {
      RequireBudget(std::bit_cast<double>(bits[0]));
    };
  }
  return kernel;
}

Kernel MappingBackward::Cuda(const MappingParams& params, const CudaDevice& gpu) {
  const RowPorts ports = {.other = 1, .results = 0, .row_results = 1};
  if (params.outputs.size() == 1) return RowKernel(params.BackwardFunction(), params, ports, gpu);
  Chain chain;
  return chain.Finish(AddWithAlphaGradient(chain, params.BackwardFunction(), params, ports, gpu));
}

Kernel LossForward::Cuda(const MappingParams& params, const CudaDevice& gpu) {
  const RowPorts ports = {.labels = 1, .results = 1, .row_results = 0};
  return CheckingLabels(RowKernel(TraitsOf(params.mapping).forward, params, ports, gpu), params);
}

Kernel LossBackward::Cuda(const MappingParams& params, const CudaDevice& gpu) {
  Chain chain;
  if (params.outputs.size() > 1) {  // First, since dX may overwrite P.
    AddWithAlphaGradient(chain, RowFunction::kLossAlphaGradient, params,
                         {.labels = 1, .dloss = 2, .row_results = 1}, gpu);
  }
  const auto launch = kFloats.Visit(params.compute_type(),
                                    []<class T>(T) { return cuda::RowKernels<T>::LossGradient; });
  const auto job = JobMaker(params, {.labels = 1, .dloss = 2, .results = 0});
  const auto run = [=](const Buffers& io) { launch(QueueOf(io), job(io)); };
  chain.Add({"labels", run}, {In(0), In(1), In(2), In(3)}, {Out(0)});
  return CheckingLabels(chain.Finish("elementwise"), params);
}

}  // namespace doppio::ops
