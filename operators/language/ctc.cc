#include "doppio/operators/language/ctc.h"

#include <numeric>

#include "doppio/operators/language/prefix_search.h"
#include "doppio/runtime/cpu/threads.h"

namespace doppio::ops {
namespace {

// The scratch memory starts with room for `steps` labels of each labelling, and the first output
// says how many there are. This joins them into the second output.
void JoinLabellings(const Buffers& io, int64_t labellings, int64_t steps) {
  const int32_t* lengths = io.out<int32_t>(0);
  const int64_t total = std::accumulate(lengths, lengths + labellings, int64_t{0});
  auto* to = static_cast<int32_t*>(io.late->Resize(1, {total}));
  for (int64_t i = 0; i < labellings; ++i)
    to = std::copy_n(reinterpret_cast<const int32_t*>(io.scratch) + i * steps, lengths[i], to);
}

size_t LabellingBytes(int64_t labellings, int64_t steps) {
  return internal::AlignUp(Shape{labellings, steps}.elements() * sizeof(int32_t));
}

// The first, in a tie.
int32_t BestCtcClass(const float* scores, int64_t classes) {
  float best = scores[0];
#pragma omp simd reduction(max : best)
  for (int64_t i = 0; i < classes; ++i) best = scores[i] > best ? scores[i] : best;
  return static_cast<int32_t>((std::find(scores, scores + classes, best) - scores) % classes);
}

}  // namespace

CtcBatch::CtcBatch(const Specs& io) {
  const auto [x, lengths] = io.inputs<2>();
  Require(x.shape.rank() == 3 && x.shape[2] > 0, "{} should be [steps, sequences, classes]", x);
  steps = x.shape[0];
  sequences = x.shape[1];
  classes = x.shape[2];
  Require(std::max(steps, classes) < std::numeric_limits<int32_t>::max(),
          "the steps and classes of {} must fit into int32", x);
  if (lengths.present) RequireElements(lengths, sequences, "sequences");
}

void CtcBatch::RequireLengths(const Buffers& io) const {
  for (int64_t i = 0; i < sequences; ++i) {
    Require(InRange(Length(io, i), steps + 1), "the length at {} is {}, but must be from 0 to {}",
            i, Length(io, i), steps);
  }
}

CTCGreedyDecoder::Params CTCGreedyDecoder::Infer(Specs& io) const {
  const CtcBatch batch(io);
  io.SetOutput(0, DType::kInt32, {batch.sequences});
  io.SetLateOutput(1, DType::kInt32);
  return {batch, merge_repeated};
}

Kernel CTCGreedyDecoder::Cpu(const Params& params, const CpuDevice&) {
  const CtcBatch batch = params.batch;
  const auto decode = [=](const Buffers& io, int64_t sequence) {
    int32_t* labels = reinterpret_cast<int32_t*>(io.scratch) + sequence * batch.steps;
    int32_t count = 0;
    int32_t previous = 0;
    for (int64_t step = 0; step < batch.Length(io, sequence); ++step) {
      const int32_t label = BestCtcClass(batch.Frame(io, step, sequence), batch.classes);
      if (label != 0 && (label != previous || !params.merge_repeated)) labels[count++] = label;
      previous = label;
    }
    io.out<int32_t>(0)[sequence] = count;
  };
  const auto run = [=](const Buffers& io) {
    batch.RequireLengths(io);
    ParallelForDynamic(batch.sequences, batch.steps * batch.classes, [&](Share share) {
      for (int64_t i = share.begin; i < share.end; ++i) decode(io, i);
    });
    JoinLabellings(io, batch.sequences, batch.steps);
  };
  return {"sequences", run, LabellingBytes(batch.sequences, batch.steps)};
}

CTCBeamSearchDecoder::Params CTCBeamSearchDecoder::Infer(Specs& io) const {
  const CtcBatch batch(io);
  const Shape labellings = {Shape{batch.sequences, num_candidates}.elements()};
  io.SetOutput(0, DType::kInt32, labellings);
  io.SetLateOutput(1, DType::kInt32);
  io.SetOutput(2, DType::kFloat32, labellings);
  return {batch, beam_width, num_candidates, prune_threshold};
}

Kernel CTCBeamSearchDecoder::Cpu(const Params& params, const CpuDevice& cpu) {
  const CtcBatch batch = params.batch;
  const PrefixSearch::Sizes sizes = {batch.steps, batch.classes,
                                     std::max(params.beam_width, params.candidates)};
  const int64_t labellings = batch.sequences * params.candidates;
  const size_t label_bytes = LabellingBytes(labellings, batch.steps);
  const auto search_bytes = static_cast<int64_t>(PrefixSearch::ScratchBytes(sizes));
  const auto decode = [=](const Buffers& io, int64_t sequence, int worker) {
    PrefixSearch search(sizes, params.threshold, io.scratch + label_bytes + worker * search_bytes);
    const int64_t length = batch.Length(io, sequence);
    for (int64_t step = 0; step < length; ++step) {
      search.Advance(batch.Frame(io, step, sequence),
                     step + 1 < length ? params.beam_width : params.candidates);
    }
    for (int64_t slot = 0; slot < params.candidates; ++slot) {
      const int64_t i = sequence * params.candidates + slot;
      const bool found = slot < search.size();
      int32_t* labels = reinterpret_cast<int32_t*>(io.scratch) + i * batch.steps;
      io.out<int32_t>(0)[i] = found ? search.WriteLabels(slot, labels) : 0;
      if (auto* probabilities = io.out<float>(2))
        probabilities[i] = found ? static_cast<float>(search.Probability(slot)) : 0;
    }
  };
  const auto run = [=](const Buffers& io) {
    batch.RequireLengths(io);
    ParallelForDynamic(batch.sequences, batch.steps * batch.classes, [&](Share share) {
      for (int64_t i = share.begin; i < share.end; ++i) decode(io, i, share.worker);
    });
    JoinLabellings(io, labellings, batch.steps);
  };
  return {"sequences", run, label_bytes + Shape{cpu.threads, search_bytes}.elements()};
}

}  // namespace doppio::ops
