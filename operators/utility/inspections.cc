#include "doppio/operators/utility/inspections.h"

#include <atomic>
#include <cmath>

#include "doppio/kernels/chain/chain.h"
#include "doppio/kernels/copy/bytes.h"
#include "doppio/kernels/formula/prepare.h"
#include "doppio/kernels/reduce/reduction.h"

namespace doppio::ops {
namespace {

// x * 0 is 0 for a finite x and NaN for any other. A sum of those vectorises, and a search does
// not.
template <class T>
bool AreAllFinite(const T* x, int64_t count) {
  std::atomic<bool> all = true;
  ParallelForDynamic(count, 1, [&](Share share) {
    constexpr int kSums = 16;
    std::array<T, kSums> sums = {};
    int64_t i = share.begin;
    for (; i + kSums <= share.end; i += kSums) {
#pragma GCC unroll 16
      for (int k = 0; k < kSums; ++k) sums[k] += x[i + k] * 0;
    }
    for (; i < share.end; ++i) sums[0] += x[i] * 0;
    if (std::ranges::count(sums, 0) < kSums) all = false;
  });
  return all;
}

// (X, its minimum, maximum and mean) -> (those, and the deviation)
Kernel SummaryKernel(int64_t count) {
  return {"deviation", [count](const Buffers& io) {
            const auto* x = io.in<float>(0);
            const double mean = *io.in<float>(3);
            double sum = 0;
            double squares = 0;
#pragma omp simd reduction(+ : sum, squares)
            for (int64_t i = 0; i < count; ++i) {
              sum += x[i] - mean;
              squares += (x[i] - mean) * (x[i] - mean);
            }
            // The sum takes out what rounding the mean has added.
            const auto n = static_cast<double>(count);
            const double variance = std::abs(squares - sum * sum / n) / std::max(n - 1, 1.0);
            for (int i = 0; i < 3; ++i) io.out<float>(0)[i] = *io.in<float>(i + 1);
            io.out<float>(0)[3] = static_cast<float>(std::sqrt(variance));
          }};
}

// (scores, labels) -> (whether each sample's first best score is its label's)
struct IsBestClass {
  IndexCheck operator()(const Arrays& io, int64_t row) const {
    const int64_t label = labels.At(io.inputs[1], row);
    if (!InRange(label, classes)) return {true, label};
    const float* x = io.in(0) + row * classes;
    const auto beats = [own = x[label]](float score) { return score > own; };
    const auto ties_or_beats = [own = x[label]](float score) { return score >= own; };
    io.out<bool>(0)[row] = !std::isnan(x[label]) && std::none_of(x, x + label, ties_or_beats) &&
                           std::none_of(x + label, x + classes, beats);
    return {};
  }

  int64_t classes;
  IndexType labels;
};

}  // namespace

FiniteCheck::Params FiniteCheck::Infer(Specs& io) {
  const InputSpec x = io.input(0);
  io.SetOutput(0, x.dtype, x.shape);
  return {x, std::string(x.blob), io.output_count() == 1};
}

Kernel FiniteCheck::Cpu(const Params& params, const CpuDevice& cpu) {
  return kFloats.Visit(params.x.dtype, [&]<class T>(T) -> Kernel {
    return {"scan", [params, copy = PrepareCopy(params.x.bytes(), cpu)](const Buffers& io) {
              const T* x = io.in<T>(0);
              const int64_t count = params.x.shape.elements();
              if (!AreAllFinite(x, count)) {
                const T* bad = std::find_if(x, x + count, [](T v) { return !std::isfinite(v); });
                Fail("'{}' has {} at position {}", params.blob, *bad, bad - x);
              }
              if (params.copies) copy.run(io);
            }};
  });
}

void NanCheck::Describe(Schema& op) {
  op.Input("X", kFloats, "Any shape.");
  op.AnyInputs("others", kAnyType, "Not read. Caffe2 prints them when the check fails.");
  op.Output("Y", "Equal to X.").InPlace({0});
}

void Summarize::Describe(Schema& op) {
  op.Input("X", kFloat32, "With at least one element.");
  op.Output("Y", "[4].");
  op.Arg("to_file", to_file, "Must be 0. To write the result to a file, Print it.");
}

int64_t Summarize::Infer(Specs& io) const {
  const InputSpec x = io.input(0);
  Require(!to_file, "to_file=1 is not implemented; Print the result with to_file=1 instead");
  Require(x.shape.elements() > 0, "{} has no elements to summarise", x);
  io.SetOutput(0, DType::kFloat32, {4});
  return x.shape.elements();
}

Kernel Summarize::Cpu(int64_t count, const CpuDevice& cpu) {
  Chain chain;
  std::vector<Slot> slots = {In(0)};
  for (const Reducer reducer : {Reducer::kMin, Reducer::kMax, Reducer::kMean}) {
    chain.Add(PrepareReduction({reducer, DType::kFloat32, {count}, {}}, cpu), {In(0)},
              {slots.emplace_back(TemporaryFloats(chain, {}))});
  }
  chain.Add(SummaryKernel(count), slots, {Out(0)});
  return chain.Finish("moments");
}

void MultiClassAccuracy::Describe(Schema& op) {
  op.Input("X", kFloat32,
           "Scores, [N, classes]. A tie goes to the earlier class, and a NaN is a miss.");
  op.Input("label", kIndices, "[N].");
  op.Output("accuracies", "[classes]; 0 for a class without samples.");
  op.Output("amounts", "The number of samples in each class, as int32.");
}

MultiClassAccuracy::Params MultiClassAccuracy::Infer(Specs& io) {
  const auto [x, labels] = io.inputs<2>();
  Require(x.shape.rank() == 2 && x.shape[0] <= INT32_MAX,
          "{} must be a matrix whose rows int32 can count", x);
  RequireElements(labels, x.shape[0], "samples");
  io.SetOutput(0, DType::kFloat32, {x.shape[1]});
  io.SetOutput(1, DType::kInt32, {x.shape[1]});
  return {x.shape, IndexTypeOf(labels)};
}

Kernel MultiClassAccuracy::Cpu(const Params& params, const CpuDevice&) {
  const int64_t rows = params.scores[0];
  const int64_t classes = params.scores[1];
  const auto tally = [rows, classes, labels = params.labels](const Buffers& io) {
    auto* hits = reinterpret_cast<int32_t*>(io.scratch);
    auto* amounts = io.out<int32_t>(1);
    std::fill_n(hits, classes, 0);
    std::fill_n(amounts, classes, 0);
    for (int64_t row = 0; row < rows; ++row) {
      const int64_t label = labels.At(io.inputs[1], row);
      hits[label] += io.in<bool>(0)[row] ? 1 : 0;
      ++amounts[label];
    }
    for (int64_t i = 0; i < classes; ++i)
      io.out<float>(0)[i] = static_cast<float>(hits[i] / std::max<double>(amounts[i], 1));
  };
  Chain chain;
  const Slot is_hit = chain.Temporary(rows);
  chain.Add(PrepareLoop(IsBestClass{classes, params.labels},
                        {rows, classes, OutOfRange("label", classes, "classes")}),
            {In(0), In(1)}, {is_hit});
  chain.Add({"tally", tally, classes * sizeof(int32_t)}, {is_hit, In(1)}, {Out(0), Out(1)});
  return chain.Finish("rows");
}

}  // namespace doppio::ops
