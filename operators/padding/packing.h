// Between segments that lie end to end and a batch that is padded to one length. Caffe2 calls the
// latter "packed".
#pragma once

#include "doppio/operators/padding/rows.h"

namespace doppio::ops {

struct SegmentPacking {
  struct Params {
    LengthsInput lengths;
    int input;  // The one with the rows.
    RowMover mover;
    int64_t rows;     // Of all segments.
    int64_t steps;    // Of the padded batch.
    bool time_major;  // The batch is [steps, sequences, ...] and not [sequences, steps, ...].
    bool packs;       // It writes the batch.
    bool cut;         // A length above `steps` stands for a segment of only `steps` rows.
    float padding = 0;
  };
  static Kernel Cpu(const Params& params, const CpuDevice&);

 protected:
  // The time-major operators take the lengths second, and the others first.
  static Params InferPacked(Specs& io, bool time_major, int64_t max_length);
  static Params InferUnpacked(Specs& io, bool time_major, int64_t max_length);
  static Params InferGradient(Specs& io, bool time_major, bool of_packing);
};

template <class Op>
struct SegmentPackingGradient : SegmentPacking {
  static constexpr std::string_view kName = kGradientName<Op>;
  static constexpr std::string_view kDoc = "Puts dY's rows where X's came from, among zeros.";

  static void Describe(Schema& op) {
    op.Input("dY", kAnyFloat, "The gradient of the result.");
    op.Input("lengths", kIndices, "Those of the forward pass.");
    op.Input("X", kAnyFloat, "The forward input.").ShapeOnly();
    op.Output("dX", "Shaped like X.");
  }
  static Params Infer(Specs& io) { return InferGradient(io, Op::kTimeMajor, Op::kPacks); }
};

struct PackSegments : SegmentPacking {
  static constexpr std::string_view kName = "PackSegments";
  static constexpr std::string_view kDoc = "Pads segments of rows to one length, and stacks them.";
  static constexpr bool kTimeMajor = false;
  static constexpr bool kPacks = true;
  int64_t max_length = -1;
  bool pad_minf = false;
  bool return_presence_mask = false;

  void Describe(Schema& op) {
    op.Input("lengths", kIndices, "The rows in each segment.");
    op.Input("X", kAnyType, "[rows, ...]");
    op.Output("Y", "[segments, steps, ...]");
    op.OptionalOutput("presence_mask", "[segments, steps]. False where Y is padding.");
    op.Arg("max_length", max_length, "The steps, to which longer segments are cut. -1 fits all.")
        .AtLeast(-1);
    op.Arg("pad_minf", pad_minf, "Pads floats with -infinity instead of 0.");
    op.Arg("return_presence_mask", return_presence_mask, "Naming the second output is enough.");
  }
  Params Infer(Specs& io) const {
    Params params = InferPacked(io, kTimeMajor, max_length);
    io.SetOutput(1, DType::kBool, {params.lengths.count, params.steps});
    if (pad_minf) params.padding = -std::numeric_limits<float>::infinity();
    return params;
  }
  static void Gradient(Backward& g) {
    g.Emit("PackSegmentsGradient", {g.GradOut(0), g.In(0), g.In(1)}, {g.GradIn(1)});
  }
};

struct UnpackSegments : SegmentPacking {
  static constexpr std::string_view kName = "UnpackSegments";
  static constexpr std::string_view kDoc = "Joins padded sequences end to end, without padding.";
  static constexpr bool kTimeMajor = false;
  static constexpr bool kPacks = false;
  int64_t max_length = -1;

  void Describe(Schema& op) {
    op.Input("lengths", kIndices, "The steps to keep of each sequence.");
    op.Input("X", kAnyType, "[sequences, steps, ...]");
    op.Output("Y", "[rows, ...]");
    op.Arg("max_length", max_length, "If given, X's steps. Longer lengths are then cut to it.")
        .AtLeast(-1);
  }
  Params Infer(Specs& io) const { return InferUnpacked(io, kTimeMajor, max_length); }
  static void Gradient(Backward& g) {
    g.Emit("UnpackSegmentsGradient", {g.GradOut(0), g.In(0), g.In(1)}, {g.GradIn(1)});
  }
};

struct PackRNNSequence : SegmentPacking {
  static constexpr std::string_view kName = "PackRNNSequence";
  static constexpr std::string_view kDoc = "As PackSegments, but with time as the first axis.";

  static void Describe(Schema& op) {
    op.Input("X", kAnyType, "[rows, ...]");
    op.Input("lengths", kIndices, "The rows in each segment.");
    op.Output("Y", "[steps, segments, ...], padded with zeros.");
  }
  static Params Infer(Specs& io) { return InferPacked(io, /*time_major=*/true, -1); }
  static void Gradient(Backward& g) {
    g.Emit("UnpackRNNSequence", {g.GradOut(0), g.In(1)}, {g.GradIn(0)});
  }
};

struct UnpackRNNSequence : SegmentPacking {
  static constexpr std::string_view kName = "UnpackRNNSequence";
  static constexpr std::string_view kDoc = "As UnpackSegments, but with time as the first axis.";
  static constexpr bool kTimeMajor = true;
  static constexpr bool kPacks = false;

  static void Describe(Schema& op) {
    op.Input("X", kAnyType, "[steps, sequences, ...]");
    op.Input("lengths", kIndices, "The steps to keep of each sequence.");
    op.Output("Y", "[rows, ...]");
  }
  static Params Infer(Specs& io) { return InferUnpacked(io, kTimeMajor, -1); }
  static void Gradient(Backward& g) {
    g.Emit("UnpackRNNSequenceGradient", {g.GradOut(0), g.In(1), g.In(0)}, {g.GradIn(0)});
  }
};

}  // namespace doppio::ops
