#include "doppio/runtime/profile/layers.h"

#include <cmath>
#include <map>
#include <numeric>

#include "doppio/runtime/profile/compare.h"
#include "doppio/runtime/profile/report.h"

namespace doppio::internal {
namespace {

using Layer = PrecisionComparison::Layer;

class DisjointSets {
 public:
  explicit DisjointSets(size_t count) : parents_(count) {
    std::iota(parents_.begin(), parents_.end(), 0);
  }

  size_t Find(size_t item) {
    while (parents_[item] != item) item = parents_[item] = parents_[parents_[item]];
    return item;
  }
  // The smallest item of a set stands for it.
  void Unite(size_t a, size_t b) {
    const auto [first, second] = std::minmax({Find(a), Find(b)});
    parents_[second] = first;
  }

 private:
  std::vector<size_t> parents_;
};

// The time of all the steps together, in each run.
std::vector<double> SummedSamples(std::span<const OperatorProfile* const> steps) {
  std::vector<double> sums(steps[0]->samples.size());
  for (const OperatorProfile* step : steps)
    std::ranges::transform(sums, step->samples, sums.begin(), std::plus());
  return sums;
}

double SumOfMedians(std::span<const OperatorProfile* const> steps) {
  double ms = 0;
  for (const OperatorProfile* step : steps) ms += step->time.median;
  return ms;
}

// The errors of different layers are nearly independent, so it is their squares that add up.
double SquaredError(const Layer& layer) { return std::pow(layer.error.value_or(0), 2); }

double ErrorPerMs(const Layer& layer) {
  return MsWon(layer.time) > 0 ? SquaredError(layer) / MsWon(layer.time) : HUGE_VAL;
}

void KeepPoorBargains(std::span<Layer> layers) {
  double squared_error = 0;
  double ms = 0;
  for (const Layer& layer : layers) {
    if (std::isinf(ErrorPerMs(layer))) continue;
    squared_error += SquaredError(layer);
    ms += MsWon(layer.time);
  }
  for (Layer& layer : layers)
    layer.keep = std::isinf(ErrorPerMs(layer)) || ErrorPerMs(layer) > 2 * squared_error / ms;
}

// Lowers the best bargains first, for as long as the error allows.
void KeepBeyond(double max_error, std::span<Layer> ranked) {
  double squared_error = 0;
  for (auto layer = ranked.rbegin(); layer != ranked.rend(); ++layer) {
    squared_error += SquaredError(*layer);
    layer->keep = std::isinf(ErrorPerMs(*layer)) || squared_error > max_error * max_error;
  }
}

}  // namespace

std::vector<MatchedLayer> MatchLayers(const Profile& lower, const Profile& float32,
                                      const Counterpart& counterpart) {
  // The steps of `float32` are numbered after those of `lower`.
  const size_t first = lower.operators.size();
  const size_t count = first + float32.operators.size();
  const auto step = [&](size_t i) -> const OperatorProfile& {
    return i < first ? lower.operators[i] : float32.operators[i - first];
  };
  const auto held_by = [&](size_t i) { return step(i).holds.value_or(std::vector<int>()); };
  std::map<int, std::vector<size_t>> holders;
  for (size_t i = first; i < count; ++i) {
    for (const int position : held_by(i)) holders[position].push_back(i);
  }
  DisjointSets groups(count);
  for (size_t i = 0; i < first; ++i) {
    for (const int position : held_by(i)) {
      const std::optional<int> twin = counterpart(position);
      if (!twin) continue;
      for (const size_t holder : holders[*twin]) groups.Unite(i, holder);
    }
  }

  std::vector<MatchedLayer> layers(count);
  for (size_t i = 0; i < count; ++i) {
    MatchedLayer& layer = layers[groups.Find(i)];
    (i < first ? layer.lower : layer.float32).push_back(&step(i));
  }
  // A model may have layers in fewer bits that no option has lowered.
  const auto any_in = [](const auto& steps, DType precision) {
    return std::ranges::any_of(steps, [&](const auto* op) { return op->precision == precision; });
  };
  std::erase_if(layers, [&](const MatchedLayer& layer) {
    return layer.float32.empty() || std::ranges::none_of(layer.lower, [&](const auto* op) {
             return IsLowered(*op) && !any_in(layer.float32, op->precision);
           });
  });
  return layers;
}

PrecisionComparison TimeLayers(std::span<const MatchedLayer> layers, const Profile& lower,
                               const Profile& float32) {
  PrecisionComparison comparison = {.lowered = {PairedChange(lower.samples, float32.samples)},
                                    .rest = {OperatorsMs(float32), OperatorsMs(lower)}};
  Change& rest = comparison.rest;
  for (const MatchedLayer& layer : layers) {
    const OperatorProfile& slowest =
        *std::ranges::max(layer.float32, {}, [](const auto* op) { return op->time.median; });
    comparison.layers.push_back(
        {slowest.type, slowest.name,
         PairedChange(SummedSamples(layer.lower), SummedSamples(layer.float32))});
    rest.before_ms = std::max(rest.before_ms - SumOfMedians(layer.float32), 0.0);
    rest.after_ms = std::max(rest.after_ms - SumOfMedians(layer.lower), 0.0);
  }
  return comparison;
}

std::vector<size_t> RankLayers(std::vector<Layer>& layers, std::optional<double> max_error) {
  std::vector<size_t> order(layers.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, std::greater(), [&](size_t i) {
    return std::pair(ErrorPerMs(layers[i]), SquaredError(layers[i]));
  });
  std::vector<Layer> ranked;
  ranked.reserve(layers.size());
  for (const size_t i : order) ranked.push_back(std::move(layers[i]));
  layers = std::move(ranked);
  max_error ? KeepBeyond(*max_error, layers) : KeepPoorBargains(layers);
  return order;
}

}  // namespace doppio::internal
