// Operators on a batch that is already padded. They keep its shape.
#pragma once

#include "doppio/operators/padding/rows.h"

namespace doppio::ops {

struct TimeMajorBatch {
  struct Params {
    LengthsInput lengths;
    RowMover mover;
    int64_t steps;
  };
  static Params Infer(Specs& io);
};

struct ReversePackedSegs : TimeMajorBatch {
  static constexpr std::string_view kName = "ReversePackedSegs";
  static constexpr std::string_view kDoc = "Reverses each sequence. Its padding stays at the end.";

  static void Describe(Schema& op) {
    op.Input("X", kAnyType, "[steps, sequences, ...]");
    op.Input("lengths", kIndices, "The steps of each sequence that are not padding.");
    op.Output("Y", "Shaped like X.");
  }
  static Kernel Cpu(const Params& params, const CpuDevice&);
  static void Gradient(Backward& g) { g.Emit(kName, {g.GradOut(0), g.In(1)}, {g.GradIn(0)}); }
};

struct VariableLengthSequencePadding : TimeMajorBatch {
  static constexpr std::string_view kName = "VariableLengthSequencePadding";
  static constexpr std::string_view kDoc = "Sets each sequence's padding to 0.";

  static void Describe(Schema& op) {
    op.Input("X", kAnyType, "[steps, sequences, ...]");
    op.Input("lengths", kIndices, "The steps of each sequence that are not padding.");
    op.Output("Y", "Shaped like X.").InPlace({0});
  }
  static Kernel Cpu(const Params& params, const CpuDevice&);
  static void Gradient(Backward& g) { g.Emit(kName, {g.GradOut(0), g.In(1)}, {g.GradIn(0)}); }
};

struct SequenceMask {
  static constexpr std::string_view kName = "SequenceMask";
  static constexpr std::string_view kDoc =
      "Views X as a matrix, and replaces the element in row i and column j if j >= bounds[i] "
      "(sequence), |j - bounds[i]| > radius (window), j > i (upper), j >= i (upperdiag), j < i "
      "(lower) or j <= i (lowerdiag).";
  std::string mode;
  int64_t axis = 1;
  std::optional<int64_t> batch;
  std::optional<int64_t> repeat_from_axis;
  int64_t radius = 10;
  float fill_val = -std::numeric_limits<float>::infinity();
  bool grad = false;

  // Row i keeps the columns from centre + first to centre + last.
  struct Params {
    LengthsInput bounds;  // The centres, or else they are i.
    RowMover column;
    int64_t matrices;
    int64_t rows;
    int64_t columns;
    int64_t first;
    int64_t last;
    float fill;
  };

  void Describe(Schema& op);
  Params Infer(Specs& io) const;
  static Kernel Cpu(const Params& params, const CpuDevice&);
  static void Gradient(Backward& g) {
    std::vector<GradientBlob> inputs = {g.GradOut(0)};
    if (g.input_count() == 2) inputs.push_back(g.In(1));
    g.Emit(kName, inputs, {g.GradIn(0)}, {{"grad", 1}});
  }
};

}  // namespace doppio::ops
