// The constants were measured on a Zen 5 core, with AVX-512 and with AVX2.
#include "doppio/kernels/sparse/cost.h"

#include "doppio/kernels/sparse/product.h"

namespace doppio::ops {

using internal::CeilDiv;

ProductCosts::ProductCosts(int64_t m, const SparseSize& w, int threads, double model_bytes)
    : m_(m),
      w_(w),
      threads_(threads),
      model_bytes_(model_bytes),
      lanes_(SparseProductLanes()),
      rows_(static_cast<double>(m)),
      weights_(static_cast<double>(w.weights)),
      elements_(static_cast<double>(w.rows) * static_cast<double>(w.columns)) {}

// From the L2 cache, the L3 cache or main memory.
double ProductCosts::Reading(double bytes) const {
  constexpr double kMiB = 1 << 20;
  const double all = std::max(bytes, model_bytes_);
  return bytes / (all <= threads_ * kMiB ? 40 : all <= 32 * kMiB ? 20 : 6);
}

// The kernel is bound by its loads: one for each multiply-add, and those of the weight.
double ProductCosts::Sparse() const {
  constexpr double kPerGroup = 8;
  constexpr double kPerTransposed = 0.8;
  const double groups =
      std::min(static_cast<double>(CeilDiv(w_.rows, kGroupRows) * w_.tiles_per_band()), weights_);
  const double padded = weights_ + groups;
  const auto block = [&](int64_t rows) {
    const double per_weight = rows > lanes_ ? 2.2 : 2 * rows > lanes_ ? 1.4 : 1.2;
    return std::max(per_weight * padded + kPerGroup * groups, Reading(5 * padded));
  };
  const auto [blocks, rest] = std::div(m_, 2 * lanes_);
  const double cycles = static_cast<double>(blocks) * block(2 * lanes_) +
                        (rest > 0 ? block(rest) : 0) +
                        kPerTransposed * rows_ * static_cast<double>(w_.rows + w_.columns);
  // With few bands and few rows, some threads have nothing to do.
  const int64_t pieces = CeilDiv(m_, 2 * lanes_) * w_.bands();
  return cycles * static_cast<double>(CeilDiv(pieces, threads_) * threads_) /
         static_cast<double>(pieces);
}

double ProductCosts::SparsePacking() const { return 0.8 * elements_ + 4 * weights_; }

double ProductCosts::Dense(bool packed) const {
  const double arithmetic = 1.05 * rows_ * elements_ / static_cast<double>(2 * lanes_);
  const double reading = Reading(sizeof(float) * elements_);
  // A few rows are multiplied by unpacked weights in place.
  if (packed || m_ <= 4) return std::max(arithmetic, reading);
  return arithmetic + reading + 0.15 * elements_;
}

double ProductCosts::Expanding(size_t bytes, bool in_registers) const {
  const double reading = Reading(static_cast<double>(bytes));
  if (!in_registers) return Dense(/*packed=*/false) + 0.35 * elements_;
  // The kernel's vectors have at most 8 lanes, and each of its sums ends with one across them.
  const double vectors = elements_ / static_cast<double>(std::min<int64_t>(lanes_, 8));
  return std::max((1.1 + 0.5 * rows_) * vectors + 60 * static_cast<double>(w_.rows), reading);
}

}  // namespace doppio::ops
