#include <map>

#include "doppio/compiler/fused/packed_gather.h"
#include "doppio/compiler/passes/pack_weights.h"
#include "doppio/kernels/copy/transpose.h"
#include "doppio/kernels/gemm/bfloat16.h"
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
std::vector<LayerGroup> GroupLayers(const Graph& graph) {
  const internal::NameSet<std::string_view> computed_on = ValuesNotOnlyReshaped(graph);
  std::vector<LayerGroup> groups;
  std::map<std::tuple<std::string_view, int64_t, int64_t>, size_t> latest_group;
  for (const Node& node : graph.nodes()) {
    const std::optional<DenseLayer> layer = AsDenseLayer(graph, node);
    if (!layer) continue;
    size_t index = groups.size();
    if (!computed_on.contains(node.output()) && layer->layout.filters % kPanelWidth == 0) {
      const auto [latest, is_new] = latest_group.try_emplace(
          {node.input(0), node.Arg<int64_t>("axis"), layer->layout.channels}, index);
      if (!is_new && groups[latest->second].size() == kMaxJoinedLayers) latest->second = index;
      index = latest->second;
    }
    if (index == groups.size()) groups.emplace_back();
    groups[index].push_back(*layer);
  }
  return groups;
}

bool LooksUpRows(const Node& node) { return node.Is("Gather") && node.Arg<int64_t>("axis") == 0; }

class DenseLayerPacker {
 public:
  explicit DenseLayerPacker(Graph& graph) : graph_(graph) {
    for (const Node& node : graph.nodes()) {
      if (LooksUpRows(node)) ++lookups_[node.input(0)];
    }
  }

  // Returns the name of the group's packed weights. Layers that share their weights, as ALBERT's
  // do, share these too.
  std::string Pack(const LayerGroup& group) {
    PackedKey key;
    for (const auto& [node, layout] : group)
      key.emplace_back(node->input(1), layout.filters, layout.filter_stride);
    std::string& name = packed_[key];
    if (graph_.device().is_cuda()) return name.empty() ? name = PlainRows(group) : name;
    if (name.empty())
      name = graph_.NewConstant(group[0].node->input(1) + "/packed", PackAnew(group));
    ReleaseWeights(group, name);
    return name;
  }

  // Replaces a lookup in weights that have been released. Call it once for every node.
  bool EmitLookup(const Node& node) {
    if (!LooksUpRows(node)) return false;
    lookups_.erase(node.input(0));  // It is too late for any other weights.
    const auto table = tables_.find(node.input(0));
    if (table == tables_.end()) return false;
    const auto& [packed, rows] = table->second;
    OperatorDef def = MakeOperator(PackedGather::kName, {packed, node.input(1)}, {node.output()});
    internal::ResetArgument(def, "rows").set_i(rows);
    internal::ResetArgument(def, "wrap_indices")
        .set_i(node.Arg<std::optional<int64_t>>("wrap_indices").value_or(1));
    graph_.Emit(std::move(def), node.sources());
    return true;
  }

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
    if (graph_.device().is_cuda()) internal::ResetArgument(def, "plain_weights").set_i(1);
    if (group.size() == 1) return graph_.Emit(std::move(def), std::move(sources));

    def.set_output(0, graph_.NewValue(first.output() + "/joined"));
    split.add_input(def.output(0));
    internal::ResetArgument(split, "axis").set_i(-1);
    graph_.Emit(std::move(def), std::move(sources));
    graph_.Emit(std::move(split));
  }

 private:
  using PackedKey = std::vector<std::tuple<std::string, int64_t, int64_t>>;

  // The name of a matrix with a row for each of the group's filters, which suits cuBLAS best.
  std::string PlainRows(const LayerGroup& group) {
    const std::string& first = group[0].node->input(1);
    const int64_t depth = group[0].layout.channels;
    int64_t filters = 0;
    for (const DenseLayer& layer : group) filters += layer.layout.filters;
    if (group[0].node->Is<FC>() && graph_.constant(first)->shape() == Shape{filters, depth})
      return first;
    Tensor rows;
    rows.Resize({DType::kFloat32, {filters, depth}});
    for (float* to = rows.values<float>().data(); const auto& [node, layout] : group) {
      const float* from = graph_.constant(node->input(1))->values<float>().data();
      if (node->Is<FC>()) {
        std::copy_n(from, layout.filters * depth, to);
      } else {
        ChooseTranspose()(from, layout.filters, depth, layout.filters, to, depth);
      }
      to += layout.filters * depth;
    }
    return graph_.NewConstant(first + "/rows", std::move(rows));
  }

  // With no layer to keep in float32 there is no need to wait for RoundToBFloat16. Rounding here
  // keeps a copy in float32 out of the peak of memory.
  Tensor PackAnew(const LayerGroup& group) const {
    const PrecisionOptions& options = graph_.host().precision;
    const bool rounds = options.precision == Precision::kBFloat16 && options.keep_float32.empty();
    const int64_t depth = group[0].layout.channels;
    int64_t panels = 0;
    for (const DenseLayer& layer : group) panels += PanelsOf(layer.layout.filters);
    Tensor packed = NewPackedFilters(rounds ? DType::kBFloat16 : DType::kFloat32, panels, {depth});
    for (int64_t panel = 0; const auto& [node, layout] : group) {
      const float* plain = graph_.constant(node->input(1))->values<float>().data();
      rounds
          ? PackFilters(layout, plain, &packed.values<BFloat16>()[panel * PairedPanelSize(depth)])
          : PackFilters(layout, plain, &packed.values<float>()[panel * depth * kPanelWidth]);
      panel += PanelsOf(layout.filters);
    }
    return packed;
  }

  void ReleaseWeights(const LayerGroup& group, const std::string& packed) {
    for (int64_t end = 0; const auto& [node, layout] : group) {
      const int64_t panel = std::exchange(end, end + PanelsOf(layout.filters));
      const std::string& w = node->input(1);
      if (graph_.constant(w) == nullptr) continue;
      const Shape shape = graph_.constant(w)->shape();
      const bool is_table =
          group.size() == 1 && node->Is<FC>() && shape == Shape{layout.filters, layout.channels};
      if (graph_.uses(w) != 1 + (is_table ? lookups_[w] : 0)) continue;
      if (is_table) tables_[w] = {packed, layout.filters};
      graph_.Release(w, FilterUnpacker{graph_.constant(packed), layout, shape, panel});
    }
  }

  Graph& graph_;
  std::map<PackedKey, std::string> packed_;
  std::map<std::string, int> lookups_;  // How many operators look rows up in each value.
  // For each released W of an FC: what it was packed into, and its rows.
  std::map<std::string, std::pair<std::string, int64_t>> tables_;
};

}  // namespace

internal::NameSet<std::string_view> ValuesNotOnlyReshaped(const Graph& graph) {
  internal::NameSet<std::string_view> values(graph.outputs().begin(), graph.outputs().end());
  for (const Node& node : graph.nodes()) {
    for (int i = 0; i < node.input_count(); ++i) {
      if (!node.Is("Reshape") && !node.op().signature().input(i).shape_only)
        values.insert(node.input(i));
    }
  }
  return values;
}

void PackFullyConnected(Graph& graph) {
  std::vector<LayerGroup> groups = GroupLayers(graph);
  // Weights are in memory twice while they are packed. For mapped ones that adds least to the peak
  // if the largest come first.
  std::ranges::stable_sort(groups, std::greater(), [](const LayerGroup& group) {
    return group[0].layout.packed_elements();
  });
  DenseLayerPacker packer(graph);
  std::map<const Node*, const LayerGroup*> group_of;
  for (const LayerGroup& group : groups) {
    packer.Pack(group);
    for (const DenseLayer& layer : group) group_of[layer.node] = nullptr;
    group_of[group[0].node] = &group;  // The first of a group emits it all.
  }
  graph.Rewrite([&](const Node& node) { return packer.EmitLookup(node); });
  graph.Rewrite([&](const Node& node) {
    const auto found = group_of.extract(&node);
    if (!found.empty() && found.mapped() != nullptr) packer.Emit(*found.mapped());
    return !found.empty();
  });
}

}  // namespace doppio::ops
