// Conversions between the ways to describe segments: lengths, ranges and segment ids.
#pragma once

#include "doppio/operators/feature/feature.h"

namespace doppio::ops {

struct FromLengths : ConstantFeature {
  using Params = FeatureParams<LengthsConversion>;

  static Kernel Cuda(const Params& params, const CudaDevice&);
};

struct LengthsToSegmentIds : FromLengths {
  static constexpr std::string_view kName = "LengthsToSegmentIds";
  static constexpr std::string_view kDoc = "The number of the segment that each row is in.";

  static void Describe(Schema& op);
  static Params Infer(Specs& io);
};

struct LengthsRangeFill : FromLengths {
  static constexpr std::string_view kName = "LengthsRangeFill";
  static constexpr std::string_view kDoc = "The position of each row within its segment.";

  static void Describe(Schema& op);
  static Params Infer(Specs& io);
};

struct LengthsToWeights : FromLengths {
  static constexpr std::string_view kName = "LengthsToWeights";
  static constexpr std::string_view kDoc =
      "For each row, its segment's length to the power of -power.";
  float power = 0.5;

  void Describe(Schema& op);
  Params Infer(Specs& io) const;
};

struct LengthsToRanges : FromLengths {
  static constexpr std::string_view kName = "LengthsToRanges";
  static constexpr std::string_view kDoc = "The first row and the length of each segment.";

  static void Describe(Schema& op);
  static Params Infer(Specs& io);
};

struct LengthsToOffsets : FromLengths {
  static constexpr std::string_view kName = "LengthsToOffsets";
  static constexpr std::string_view kDoc = "The first row of each segment.";
  bool include_last_offset = false;

  void Describe(Schema& op);
  Params Infer(Specs& io) const;
};

struct LengthsToShape : ConstantFeature {
  static constexpr std::string_view kName = "LengthsToShape";
  static constexpr std::string_view kDoc =
      "The shape of a matrix that has segments of equal length as its rows.";

  static void Describe(Schema& op);
  static Params Infer(Specs& io);
};

struct SegmentIdsToLengths : ConstantFeature {
  static constexpr std::string_view kName = "SegmentIdsToLengths";
  static constexpr std::string_view kDoc = "Counts the rows of each segment.";

  static void Describe(Schema& op);
  static Params Infer(Specs& io);
};

struct SegmentIdsToRanges : ConstantFeature {
  static constexpr std::string_view kName = "SegmentIdsToRanges";
  static constexpr std::string_view kDoc =
      "The first row and the length of each segment. Those after the last id are (0, 0).";

  static void Describe(Schema& op);
  static Params Infer(Specs& io);
};

}  // namespace doppio::ops
