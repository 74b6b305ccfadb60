#include <map>

#include "doppio/base/lists.h"
#include "doppio/compiler/passes/pack_weights.h"
#include "doppio/operators/linear/fc.h"
#include "doppio/operators/movement/concat.h"

namespace doppio::ops {
namespace {

struct DenseLayer {
  const Node* node;
  FilterLayout layout;
};

std::optional<DenseLayer> AsDenseLayer(const Graph& graph, const Node& node) {
  if (!node.Is<FC, FCTransposed>() || !HasConstantWeights(graph, node)) return std::nullopt;
  const Shape& w = graph.constant(node.input(1))->shape();
  const int64_t axis_w = node.Arg<int64_t>("axis_w");
  if (axis_w < -w.rank() || axis_w >= w.rank()) return std::nullopt;
  const auto [rows, columns] = w.AsMatrix(axis_w);
  const bool by_rows = node.Is<FC>();  // Each row of W is a filter.
  const int64_t k = by_rows ? columns : rows;
  const int64_t n = by_rows ? rows : columns;
  if (!BiasFits(graph, node, n)) return std::nullopt;
  return DenseLayer{&node, {1, n, k, 1, by_rows ? k : 1, by_rows ? 1 : n}};
}

// Layers that run as one product, with their filters side by side.
using LayerGroup = std::vector<DenseLayer>;

// Attention's Q, K and V are joined. They read one input, and are only reshaped into heads. Other
// layers stay apart, since they would lose their epilogues and gain a copy.
std::map<const Node*, std::shared_ptr<LayerGroup>> GroupLayers(const Graph& graph) {
  internal::NameSet<std::string_view> computed_on;
  for (const Node& node : graph.nodes()) {
    for (int i = 0; i < node.input_count(); ++i) {
      if (!node.Is("Reshape") && !node.op().signature().input(i).shape_only)
        computed_on.insert(node.input(i));
    }
  }
  std::map<const Node*, std::shared_ptr<LayerGroup>> groups;
  std::map<std::tuple<std::string_view, int64_t, int64_t>, std::shared_ptr<LayerGroup>> by_input;
  for (const Node& node : graph.nodes()) {
    const std::optional<DenseLayer> layer = AsDenseLayer(graph, node);
    if (!layer) continue;
    std::shared_ptr<LayerGroup>& group = groups[&node] = std::make_shared<LayerGroup>();
    if (!computed_on.contains(node.output()) && layer->layout.filters % kPanelWidth == 0 &&
        !internal::Contains(graph.outputs(), node.output())) {
      const std::tuple<std::string_view, int64_t, int64_t> key = {
          node.input(0), node.Arg<int64_t>("axis"), layer->layout.channels};
      std::shared_ptr<LayerGroup>& open = by_input[key];
      constexpr size_t kMaxJoined = 3;
      if (open && open->size() < kMaxJoined) group = open;
      open = group;
    }
    group->push_back(*layer);
  }
  return groups;
}

class DenseLayerPacker {
 public:
  explicit DenseLayerPacker(Graph& graph) : graph_(graph) {}

  void Emit(const LayerGroup& group) {
    const Node& first = *group[0].node;
    std::vector<internal::SourceOp> sources;
    std::vector<float> shift;
    OperatorDef split = MakeOperator(Split::kName);
    Argument& sizes = internal::ResetArgument(split, "split");
    for (const auto& [node, layout] : group) {
      sources.insert(sources.end(), node->sources().begin(), node->sources().end());
      shift.resize(shift.size() + layout.filters);
      if (node->input_count() > 2) {
        std::ranges::copy(graph_.constant(node->input(2))->values<float>(),
                          shift.end() - layout.filters);
      }
      split.add_output(node->output());
      sizes.add_ints(layout.filters);
    }
    OperatorDef def = MakeLayer(graph_, first, PackedFC::kName, Pack(group),
                                Tensor::Of({std::ssize(shift)}, shift));
    internal::ResetArgument(def, "axis").set_i(first.Arg<int64_t>("axis"));
    if (group.size() == 1) return graph_.Emit(std::move(def), std::move(sources));

    def.set_output(0, graph_.NewValue(first.output() + "/joined"));
    split.add_input(def.output(0));
    internal::ResetArgument(split, "axis").set_i(-1);
    graph_.Emit(std::move(def), std::move(sources));
    graph_.Emit(std::move(split));
  }

 private:
  // Layers that share their weights, as ALBERT's do, share the packed ones too.
  std::string Pack(const LayerGroup& group) {
    std::vector<std::tuple<std::string, int64_t, int64_t>> key;
    int64_t panels = 0;
    for (const auto& [node, layout] : group) {
      key.emplace_back(node->input(1), layout.filters, layout.filter_stride);
      panels += PanelsOf(layout.filters);
    }
    std::string& name = packed_[key];
    if (name.empty()) {
      Tensor packed;
      packed.Resize({DType::kFloat32, {panels, group[0].layout.channels, kPanelWidth}});
      for (float* to = packed.values<float>().data(); const auto& [node, layout] : group) {
        PackFilters(layout, graph_.constant(node->input(1))->values<float>().data(), to);
        to += layout.packed_elements();
      }
      name = graph_.NewConstant(group[0].node->input(1) + "/packed", std::move(packed));
    }
    for (int64_t offset = 0; const auto& [node, layout] : group) {
      const std::string& w = node->input(1);
      if (graph_.uses(w) == 1) {
        graph_.Release(
            w, FilterUnpacker(graph_.constant(name), layout, graph_.constant(w)->shape(), offset));
      }
      offset += layout.packed_elements();
    }
    return name;
  }

  Graph& graph_;
  std::map<std::vector<std::tuple<std::string, int64_t, int64_t>>, std::string> packed_;
};

}  // namespace

void PackFullyConnected(Graph& graph) {
  std::map<const Node*, std::shared_ptr<LayerGroup>> groups = GroupLayers(graph);
  DenseLayerPacker packer(graph);
  graph.Rewrite([&](const Node& node) {
    const auto found = groups.extract(&node);
    if (found.empty()) return false;
    // The first of a group emits it all.
    if (!found.mapped()->empty()) packer.Emit(std::exchange(*found.mapped(), {}));
    return true;
  });
}

}  // namespace doppio::ops
