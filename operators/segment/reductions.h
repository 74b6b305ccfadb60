// The operators that reduce each segment to a row, and their gradients. Caffe2 has a name for each
// combination of a grouping and a reducer; names.h lists them, and here there is one of each.
#pragma once

#include "doppio/operators/checks.h"
#include "doppio/operators/segment/segments.h"

namespace doppio::ops {

inline constexpr std::string_view kLengthsDoc =
    "How many rows go into each result. They add up to all.";

struct SegmentOperator {
  struct Params {
    Segments segments;
    double flops;  // For each element of each row.
    std::optional<double> bytes;
  };

  static double Flops(const Params& params);
  static std::optional<double> Bytes(const Params& params) { return params.bytes; }
  static Kernel Cpu(const Params& params, const CpuDevice&);
  static Kernel Cuda(const Params& params, const CudaDevice&);

  Grouping grouping;
  SegmentReducer reducer;
};

// What the gradient operators read. Each has its own choice and order.
enum class SegmentPort : uint8_t {
  kWeights,
  kDy,
  kGroups,
  kRows,  // Only to count them: the indices, or X if there are none.
  kX,
  kY,
  kLookedUp,  // The indices.
  // These two come only where the weights get a gradient.
  kOptionalX,
  kOptionalLookedUp
};

struct SegmentGradient : SegmentOperator {
  static constexpr std::string_view kDoc =
      "Gives each row of dY to the rows that went into it, times their part in the result.";

  void Describe(Schema& op) const;
  Params Infer(Specs& io) const;

  std::span<const SegmentPort> ports;
};

template <Text kItsName, Grouping kItsGrouping, SegmentReducer kItsReducer,
          SegmentPort... kItsPorts>
struct SegmentGradientNamed : SegmentGradient {
  static constexpr std::string_view kName = kItsName;
  static constexpr std::array kPorts = {kItsPorts...};

  SegmentGradientNamed() : SegmentGradient{{kItsGrouping, kItsReducer}, kPorts} {}
};

struct SegmentReduction : SegmentOperator {
  void Describe(Schema& op);
  Params Infer(Specs& io) const;

  // Adds the gradient operator of this name, which has these ports.
  void Emit(Backward& g, std::string_view name, std::span<const SegmentPort> ports) const;
  SegmentInputs Inputs() const;

  bool sparse;  // It looks its rows up.
  bool grad_on_weights = false;
  int64_t num_segments = -1;
};

// It takes its grouping and its reducer from its gradient.
template <Text kItsName, bool kSparse, class ItsGradient, Text kItsDoc,
          class GradientOfWeightsToo = ItsGradient>
struct SegmentReductionNamed : SegmentReduction {
  static constexpr std::string_view kName = kItsName;
  static constexpr std::string_view kDoc = kItsDoc;

  SegmentReductionNamed() : SegmentReduction{ItsGradient(), kSparse} {}
  void Gradient(Backward& g) const {
    grad_on_weights ? Emit(g, GradientOfWeightsToo::kName, GradientOfWeightsToo::kPorts)
                    : Emit(g, ItsGradient::kName, ItsGradient::kPorts);
  }
};

struct SparseLengthsPositionalWeightedSum : SegmentReduction {
  static constexpr std::string_view kName = "SparseLengthsPositionalWeightedSum";
  static constexpr std::string_view kDoc =
      "SparseLengthsSum with a weight for each position within a segment.";

  SparseLengthsPositionalWeightedSum()
      : SegmentReduction{{Grouping::kLengths, SegmentReducer::kPositionalSum}, /*sparse=*/true} {}
};

}  // namespace doppio::ops
