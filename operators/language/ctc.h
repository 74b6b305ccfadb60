// Decoders for connectionist temporal classification. A model gives each step of a sequence a
// distribution over classes, of which 0 is the blank and the others are labels.
#pragma once

#include "doppio/operators/checks.h"

namespace doppio::ops {

struct CtcBatch {
  explicit CtcBatch(const Specs& io);

  void RequireLengths(const Buffers& io) const;
  int64_t Length(const Buffers& io, int64_t sequence) const {
    return io.inputs.size() == 2 ? io.in<int32_t>(1)[sequence] : steps;
  }
  const float* Frame(const Buffers& io, int64_t step, int64_t sequence) const {
    return io.in<float>(0) + (step * sequences + sequence) * classes;
  }

  int64_t steps;
  int64_t sequences;
  int64_t classes;
};

struct CTCGreedyDecoder {
  static constexpr std::string_view kName = "CTCGreedyDecoder";
  static constexpr std::string_view kDoc =
      "Takes the best class at each step, merges repeats, and drops the blanks, which are class 0.";
  bool merge_repeated = true;

  struct Params {
    CtcBatch batch;
    bool merge_repeated;
  };

  void Describe(Schema& op) {
    op.Input("X", kFloat32, "Scores: [steps, sequences, classes].");
    op.OptionalInput("lengths", TypeList<int32_t>(), "The steps of each sequence. Default: all.");
    op.Output("label_lengths", "How many labels each sequence has, as int32.");
    op.Output("labels", "Those of all sequences, end to end, as int32.");
    op.Arg("merge_repeated", merge_repeated, "Whether a run of one class gives only one label.");
  }
  Params Infer(Specs& io) const;
  static double Flops(const Params& params) {
    return PerElement(1, {params.batch.steps, params.batch.sequences, params.batch.classes});
  }
  static Kernel Cpu(const Params& params, const CpuDevice&);
};

struct CTCBeamSearchDecoder {
  static constexpr std::string_view kName = "CTCBeamSearchDecoder";
  static constexpr std::string_view kDoc =
      "Finds the most probable labellings by a beam search over their prefixes. Class 0 is the "
      "blank.";
  int64_t beam_width = 10;
  int64_t num_candidates = 1;
  float prune_threshold = 0.001F;

  struct Params {
    CtcBatch batch;
    int64_t beam_width;
    int64_t candidates;
    float threshold;
  };

  void Describe(Schema& op) {
    op.Input("X", kFloat32, "Probabilities: [steps, sequences, classes].");
    op.OptionalInput("lengths", TypeList<int32_t>(), "The steps of each sequence. Default: all.");
    op.Output("label_lengths", "How many labels each candidate of each sequence has, as int32.");
    op.Output("labels", "Those of all candidates, end to end, as int32.");
    op.OptionalOutput("probabilities", "Each candidate's. 0 where the search found too few.");
    op.Arg("beam_width", beam_width, "The prefixes kept after each step.").Between(1, 1 << 16);
    op.Arg("num_candidates", num_candidates, "The labellings to return for each sequence.")
        .Between(1, 1 << 16);
    op.Arg("prune_threshold", prune_threshold,
           "A step skips the classes that are at most this probable, unless all are.");
  }
  Params Infer(Specs& io) const;
  // The search depends on the values, so only the pruning is counted.
  static double Flops(const Params& params) {
    return PerElement(1, {params.batch.steps, params.batch.sequences, params.batch.classes});
  }
  static Kernel Cpu(const Params& params, const CpuDevice& cpu);
};

}  // namespace doppio::ops
