// It runs after the fusions, so that naming any operator of a profile's row keeps the whole row.
#include <map>
#include <set>

#include "doppio/compiler/fused/packed_gather.h"
#include "doppio/compiler/passes/pack_weights.h"
#include "doppio/compiler/passes/precision.h"
#include "doppio/kernels/gemm/bfloat16.h"
#include "doppio/kernels/winograd/winograd.h"

namespace doppio::ops {
namespace {

// False where float32 has a faster way on this processor. That includes a depthwise convolution.
bool GainsFromBFloat16(const Convolution& conv) {
  const double speedup = BestBFloat16GemmConfig().speedup;
  const FilterLayout layout = conv.Filters();
  // Rounding a window costs as much as a few filters do, and more if its pixels are short.
  if (layout.channels < 8 || static_cast<double>(layout.filters) * speedup <= kMaxNr ||
      layout.filters < kPanelWidth)
    return false;
  constexpr double kWinogradSpeedup = 3;
  constexpr int64_t kLargeSide = 240;
  Convolution large = conv;
  for (Extent& extent : large.window.extents) extent.in = extent.out = kLargeSide;
  return speedup > kWinogradSpeedup ||
         !ChooseWinograd(ConvPass::kForward, large, ConvUse::kFrozenFilters);
}

class WeightRounder {
 public:
  explicit WeightRounder(Graph& graph) : graph_(graph) {
    for (const Node& node : graph.nodes()) {
      if (RoundsLayer(node)) rounded_[node.input(PackedLayer::kFilters)];
    }
    for (const Node& node : graph.nodes()) {
      const std::optional<int> rounded = InputToRound(node);
      for (int i = 0; i < node.input_count(); ++i) {
        if (i != rounded) still_read_.insert(graph.constant(node.input(i)).get());
      }
    }
  }

  bool Rewrite(const Node& node) {
    const std::optional<int> input = InputToRound(node);
    if (!input) return false;
    std::string& rounded = rounded_.at(node.input(*input));
    if (rounded.empty()) rounded = Round(node.input(*input));
    OperatorDef def = node.def();
    def.set_input(*input, rounded);
    graph_.Emit(std::move(def), node.sources());
    return true;
  }

 private:
  bool RoundsLayer(const Node& node) const {
    return node.Is<PackedFC, PackedConv>() && WantsBFloat16(graph_, node) &&
           FloatConstant(graph_, node.input(PackedLayer::kFilters)) != nullptr &&
           (node.Is<PackedFC>() || GainsFromBFloat16(PackedGeometryOf(graph_, node)));
  }

  // A tied embedding follows its layer, or else the table would be held in both types.
  std::optional<int> InputToRound(const Node& node) const {
    if (RoundsLayer(node)) return PackedLayer::kFilters;
    if (node.Is<PackedGather>() && rounded_.contains(node.input(0)) && WantsBFloat16(graph_, node))
      return 0;
    return std::nullopt;
  }

  std::string Round(const std::string& filters) {
    const internal::Constant exact = graph_.constant(filters);
    const int64_t panels = exact->shape()[0];
    const Shape depth = exact->shape().Before(exact->shape().rank() - 1).From(1);
    Tensor tensor = NewPackedFilters(DType::kBFloat16, panels, depth);
    RoundPanels(exact->values<float>().data(), panels, depth.elements(),
                tensor.values<BFloat16>().data());
    std::string name = graph_.NewConstant(filters + "/bfloat16", std::move(tensor));
    if (still_read_.contains(exact.get())) return name;
    // Rounding twice changes nothing, so a later compilation can start from the rounded weights.
    graph_.weights().ForEachUnpacker<FilterUnpacker>([&](FilterUnpacker& unpacker) {
      if (unpacker.packed == exact) unpacker.packed = graph_.constant(name);
    });
    return name;
  }

  Graph& graph_;
  // From filters in float32 to those in bfloat16, once they are made.
  std::map<std::string, std::string> rounded_;
  // By address, since equal constants share their memory.
  std::set<const Tensor*> still_read_;
};

}  // namespace

void RoundToBFloat16(Graph& graph) {
  if (graph.host().precision.precision != Precision::kBFloat16) return;
  WeightRounder rounder(graph);
  graph.Rewrite([&](const Node& node) { return rounder.Rewrite(node); });
}

}  // namespace doppio::ops
