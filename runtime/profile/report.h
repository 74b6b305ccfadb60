// Internal: what the reports have in common.
#pragma once

#include "doppio/runtime/profile/profile.h"

namespace doppio::internal {

// The runs that a trace shows.
constexpr size_t kTracedRuns = 10;

// The sum of the operators' medians, with their copies.
inline double OperatorsMs(const Profile& profile) {
  double ms = 0;
  for (const OperatorProfile& op : profile.operators)
    ms += op.time.median + (op.copy_time ? op.copy_time->median : 0);
  return ms;
}

inline double ItemsPerSecond(int64_t batch, double ms) {
  return ms > 0 ? 1e3 * static_cast<double>(batch) / ms : 0;
}

// The type that an operator computed in, if its kernel names none: that of its tensors.
DType PrecisionOfTensors(const OperatorProfile& op);

// Whether it multiplied operands of fewer bits than float32.
inline bool IsLowered(const OperatorProfile& op) {
  return op.flops > 0 && (op.precision == DType::kBFloat16 || op.precision == DType::kFloat16 ||
                          op.precision == DType::kInt8);
}

inline double MsWon(const Change& change) { return change.before_ms - change.after_ms; }

// What the operators read before any of them has written it.
std::vector<OperatorProfile::Blob> InputsOf(const std::vector<OperatorProfile>& operators);

// "1x3x224x224 64x3x7x7", with ".." for any beyond `at_most`.
std::string ShapesText(const std::vector<OperatorProfile::Blob>& blobs, size_t at_most);

// "batch=1, length=128"
std::string SizesText(const std::vector<Profile::Dimension>& dimensions);

// What was made up and assumed, in sentences. The second is for the text report, and may be empty.
std::string RandomWeightsNotice(const Profile::RandomWeights& weights);
std::string RandomWeightsText(const Profile& profile);

// With at least three significant digits.
std::string MillisecondsText(double ms);

// The sections of the text report for a comparison, accuracy, a sweep and ranks, if it has them.
std::string FindingsText(const Profile& profile);

// That for a comparison of precisions, with the first `layers` layers, or with 0 all.
std::string PrecisionText(const Profile& profile, size_t layers);

}  // namespace doppio::internal
