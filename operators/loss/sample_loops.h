// The loop bodies of the losses. Each call handles one sample.
#pragma once

#include <bit>
#include <cmath>

#include "doppio/kernels/formula/formula.h"

namespace doppio::ops::formula {

// A probability counts as at least this, so that its logarithm is finite.
constexpr float kLeastProbability = 1e-20F;

// Calls `work.At(io, row, classes, label)` for a label that is one of the classes.
// The labels are the first input.
template <class Row>
struct Labelled {
  DOPPIO_ANY_DEVICE IndexCheck operator()(const Arrays& io, int64_t row) const {
    const int64_t label = labels.At(io.inputs[0], row);
    if (!InRange(label, classes)) return {true, label};
    work.At(io, row, classes, label);
    return {};
  }

  int64_t classes;
  IndexType labels;
  Row work;
};

DOPPIO_ANY_DEVICE inline float AtLeastAProbability(float p) {
  return p < kLeastProbability ? kLeastProbability : p;
}

// (labels, P) -> (loss)
struct LabelLoss {
  DOPPIO_ANY_DEVICE static void At(const Arrays& io, int64_t row, int64_t classes, int64_t label) {
    io.out(0)[row] = -std::log(AtLeastAProbability(io.in(1)[row * classes + label]));
  }
};

// (labels, P, dY) -> (dP, which is zero so far)
struct LabelLossGradient {
  DOPPIO_ANY_DEVICE static void At(const Arrays& io, int64_t row, int64_t classes, int64_t label) {
    const int64_t at = row * classes + label;
    io.out(0)[at] = -io.in(2)[row] / AtLeastAProbability(io.in(1)[at]);
  }
};

// (labels, P, logits) -> (loss). Where P has underflowed, the loss follows from the likeliest
// class.
struct SoftmaxLoss {
  DOPPIO_ANY_DEVICE static void At(const Arrays& io, int64_t row, int64_t classes, int64_t label) {
    const float* p = io.in(1) + row * classes;
    const float* x = io.in(2) + row * classes;
    int64_t known = label;
    for (int64_t i = 0; p[label] < kLeastProbability && i < classes; ++i) {
      if (p[i] > p[known]) known = i;
    }
    io.out(0)[row] = x[known] - x[label] - std::log(p[known]);
  }
};

// (labels, P, factors) -> (dX, which is P * factor so far)
struct SoftmaxLossGradient {
  DOPPIO_ANY_DEVICE static void At(const Arrays& io, int64_t row, int64_t classes, int64_t label) {
    const int64_t at = row * classes + label;
    io.out(0)[at] = (io.in(1)[at] - 1) * io.in(2)[row];
  }
};

// (labels, scores) -> (1 if the label is among the best, else 0). Ties go to the earlier class.
struct Hit {
  DOPPIO_ANY_DEVICE void At(const Arrays& io, int64_t row, int64_t classes, int64_t label) const {
    const float* x = io.in(1) + row * classes;
    int64_t better = 0;
    for (int64_t i = 0; i < classes && better < top_k; ++i)
      better += x[i] > x[label] || (x[i] == x[label] && i < label) ? 1 : 0;
    io.out(0)[row] = better < top_k && x[label] == x[label] ? 1 : 0;
  }

  int64_t top_k;
};

// (the sum of each row of targets, the least of each) -> (). Reports a bad one's bits.
struct CheckDistribution {
  DOPPIO_ANY_DEVICE IndexCheck operator()(const Arrays& io, int64_t row) const {
    const float least = io.in(1)[row];
    const float sum = io.in(0)[row];
    if (least < 0) return {true, std::bit_cast<int32_t>(least)};
    return {!(sum > 1 - 1e-4F && sum < 1 + 1e-4F), std::bit_cast<int32_t>(sum)};
  }
};

// (values, weights or null, the weights' sum or null) -> (each sample's part of a weighted
// mean, times `scale`). With `one_value` all have the same.
struct WeightedShare {
  DOPPIO_ANY_DEVICE void operator()(const Arrays& io, int64_t row) const {
    const bool weighted = io.in(1) != nullptr;
    const float total = weighted && !by_rows ? *io.in(2) : static_cast<float>(rows);
    const float weight = weighted ? io.in(1)[row] : 1;
    io.out(0)[row] =
        total == 0 || weight == 0 ? 0 : io.in(0)[one_value ? 0 : row] * scale * weight / total;
  }

  int64_t rows;
  float scale;
  bool one_value;
  bool by_rows;  // Divides by their number, and not by the weights' sum.
};

}  // namespace doppio::ops::formula
