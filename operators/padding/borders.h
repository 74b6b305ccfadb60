// Rows of padding before and after each segment.
#pragma once

#include "doppio/operators/padding/rows.h"

namespace doppio::ops {

struct SegmentBorders {
  int64_t padding_width = 1;
  int64_t end_padding_width = -1;

  struct Params {
    LengthsInput lengths;
    DType dtype;
    int64_t rows;  // Of X.
    int64_t row_elements;
    int64_t before;
    int64_t after;

    int64_t width() const { return before + after; }
  };

 protected:
  void DescribeWidths(Schema& op);
  Params Resolve(const Specs& io) const;
  // Each segment gets `growth` more rows, which may be negative.
  static void SetResizedOutputs(Specs& io, const Params& params, int64_t growth);
};

struct AddPadding : SegmentBorders {
  static constexpr std::string_view kName = "AddPadding";
  static constexpr std::string_view kDoc = "Puts rows of padding before and after each segment.";

  void Describe(Schema& op) {
    op.Input("X", kAnyType, "[rows, ...]");
    op.OptionalInput("lengths", TypeList<int32_t>(), "The rows in each segment. Default: all.");
    op.OptionalInput("start_padding", kAnyType, "One row. Default: zeros.");
    op.OptionalInput("end_padding", kAnyType, "One row. Default: start_padding.");
    op.Output("Y", "The padded segments.");
    op.OptionalOutput("padded_lengths", "Their lengths.");
    DescribeWidths(op);
  }
  Params Infer(Specs& io) const;
  static Kernel Cpu(const Params& params, const CpuDevice&);
  static void Gradient(Backward& g);
};

struct RemovePadding : SegmentBorders {
  static constexpr std::string_view kName = "RemovePadding";
  static constexpr std::string_view kDoc = "Drops the first and last rows of each segment.";

  void Describe(Schema& op) {
    op.Input("X", kAnyType, "[rows, ...]");
    op.OptionalInput("lengths", TypeList<int32_t>(), "The rows in each segment. Default: all.");
    op.Output("Y", "The shortened segments.");
    op.OptionalOutput("shortened_lengths", "Their lengths.");
    DescribeWidths(op);
  }
  Params Infer(Specs& io) const;
  static Kernel Cpu(const Params& params, const CpuDevice&);
  static void Gradient(Backward& g);
};

struct GatherPadding : SegmentBorders {
  static constexpr std::string_view kName = "GatherPadding";
  static constexpr std::string_view kDoc = "Sums the rows that RemovePadding would drop.";

  void Describe(Schema& op) {
    op.Input("X", kNumbers, "[rows, ...]");
    op.OptionalInput("lengths", TypeList<int32_t>(), "The rows in each segment. Default: all.");
    op.Output("padding_sum", "One row: the sum of all padding that is not in end_padding_sum.");
    op.OptionalOutput("end_padding_sum", "One row: the sum of the padding after the segments.");
    DescribeWidths(op);
  }
  Params Infer(Specs& io) const;
  static double Flops(const Params& params) {
    return PerElement(1, {params.lengths.count, params.width(), params.row_elements});
  }
  static Kernel Cpu(const Params& params, const CpuDevice&);
};

struct PadEmptySamples {
  static constexpr std::string_view kName = "PadEmptySamples";
  static constexpr std::string_view kDoc = "Gives each empty segment one row of zeros.";

  struct Params {
    LengthsInput lengths;
    int64_t rows;
    std::vector<RowMover> features;
  };

  static void Describe(Schema& op) {
    op.Input("lengths", TypeList<int32_t>(), "The rows in each segment.");
    op.AnyInputs("features", kAnyType, "Each is [rows, ...].");
    op.Output("padded_lengths", "With 1 in place of 0.");
    op.AnyOutputs("padded_features", "One for each of the features.");
  }
  static Params Infer(Specs& io);
  static Kernel Cpu(const Params& params, const CpuDevice&);
};

}  // namespace doppio::ops
