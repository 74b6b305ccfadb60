#include <map>

#include "doppio/compiler/fused/quantized_layers.h"
#include "doppio/compiler/passes/integer_layers.h"
#include "doppio/compiler/passes/pack_weights.h"
#include "doppio/kernels/conv/integer.h"

namespace doppio::ops {
namespace {

// Layers that run as one, with their filters side by side.
using IntegerGroup = std::vector<const IntegerLayer*>;

// Attention's Q, K and V are joined, as float32 ones are. A dynamic X is then quantised once.
std::vector<IntegerGroup> GroupIntegerLayers(const Graph& graph,
                                             const std::vector<IntegerLayer>& layers) {
  const internal::NameSet<std::string_view> computed_on = ValuesNotOnlyReshaped(graph);
  std::vector<IntegerGroup> groups;
  std::map<std::tuple<std::string_view, float, int32_t, int64_t, int64_t>, size_t> latest_group;
  for (const IntegerLayer& layer : layers) {
    size_t index = groups.size();
    if (!layer.conv && !computed_on.contains(layer.y()) && layer.filters() % kPanelWidth == 0) {
      const auto [scale, zero_point] = layer.quantization;
      size_t& latest =
          latest_group
              .try_emplace({layer.x, scale, zero_point, layer.axis, layer.layout.channels}, index)
              .first->second;
      if (latest != index && groups[latest].size() == kMaxJoinedLayers) latest = index;
      index = latest;
    }
    if (index == groups.size()) groups.emplace_back();
    groups[index].push_back(&layer);
  }
  return groups;
}

// How one layer's weights are packed. It holds no node, so it can outlive the graph.
class IntegerPacking {
 public:
  IntegerPacking(const IntegerLayer& layer, const TensorSpec& plain)
      : layout_(layer.layout), conv_(layer.conv), plain_(plain) {
    if (conv_) conv_->window.channels_last = true;
  }

  int64_t bytes() const { return conv_ ? PackedIntegerBytes(*conv_) : PackedIntegerBytes(layout_); }

  void Pack(const IntegerWeights& weights, uint8_t* packed) const {
    conv_ ? PackIntegerFilters(*conv_, layout_, weights, packed)
          : PackIntegerWeights(layout_, weights, packed);
  }

  Tensor Unpack(const uint8_t* packed) const {
    Tensor plain(plain_.dtype, plain_.shape);
    conv_ ? UnpackIntegerFilters(*conv_, layout_, plain_.dtype, packed, plain.data())
          : UnpackIntegerWeights(layout_, plain_.dtype, packed, plain.data());
    return plain;
  }

 private:
  FilterLayout layout_;
  std::optional<Convolution> conv_;
  TensorSpec plain_;
};

class IntegerLayerPacker {
 public:
  explicit IntegerLayerPacker(Graph& graph) : graph_(graph) {}

  void Emit(const IntegerGroup& group) {
    const IntegerLayer& first = *group[0];
    std::vector<const Node*> nodes;
    if (first.dynamic != nullptr) nodes.push_back(first.dynamic);
    for (const IntegerLayer* layer : group)
      nodes.insert(nodes.end(), layer->nodes.begin(), layer->nodes.end());
    OperatorDef def = OperatorOf(group);
    if (first.conv && !first.conv->window.channels_last) {
      const int rank = static_cast<int>(first.conv->window.extents.size()) + 2;
      return EmitWithChannelsLast(graph_, std::move(def), rank, SourcesOf(nodes));
    }
    if (group.size() == 1) return graph_.Emit(std::move(def), SourcesOf(nodes));

    def.set_output(0, graph_.NewValue(first.y() + "/joined"));
    OperatorDef split = MakeOperator("Split", {def.output(0)});
    internal::ResetArgument(split, "axis").set_i(-1);
    Argument& sizes = internal::ResetArgument(split, "split");
    for (const IntegerLayer* layer : group) {
      split.add_output(layer->y());
      sizes.add_ints(layer->filters());
    }
    graph_.Emit(std::move(def), SourcesOf(nodes));
    graph_.Emit(std::move(split));
  }

  // Frees the plain weights that nothing reads any more.
  void ReleaseWeights() {
    for (auto& [w, unpack] : unpackers_) {
      if (graph_.uses(w) == 0) graph_.Release(w, std::move(unpack));
    }
  }

 private:
  OperatorDef OperatorOf(const IntegerGroup& group) {
    const IntegerLayer& first = *group[0];
    std::vector<float> scale;
    std::vector<float> shift;
    for (const IntegerLayer* layer : group) {
      scale.insert(scale.end(), layer->scale.begin(), layer->scale.end());
      shift.insert(shift.end(), layer->shift.begin(), layer->shift.end());
      shift.resize(scale.size());
    }
    const int64_t filters = std::ssize(scale);
    OperatorDef def = MakeOperator(QuantizedFC::kName, {""}, {""});
    Shape window;
    if (first.conv) {
      def = Retyped(*first.nodes[0], QuantizedConv::kName);
      def.set_engine(first.nodes[0]->def().engine());
      internal::RemoveArgument(def, "no_gradient_to_input");
      window = first.conv->window.Dims(&Extent::kernel);
    } else {
      internal::ResetArgument(def, "axis").set_i(first.axis);
    }
    def.set_input(0, first.dynamic != nullptr ? first.x : Unsigned(graph_, first.x));
    def.add_input(Pack(group));
    def.add_input(graph_.NewConstant(first.w + "/scale", Tensor::Of({filters}, scale)));
    def.add_input(graph_.NewConstant(first.w + "/shift", Tensor::Of({filters}, shift)));
    def.set_output(0, first.y());
    Argument& shape = internal::ResetArgument(def, "weights_shape");
    for (const int64_t size : Shape{filters}.Append(window).Append({first.layout.channels}))
      shape.add_ints(size);
    if (first.dynamic == nullptr)
      QuantizationArgs::Set(def, QuantizationArgs::kX, first.quantization);
    return def;
  }

  // Returns the name of the packed weights. The constant pool lets equal ones share their memory.
  std::string Pack(const IntegerGroup& group) {
    std::vector<IntegerPacking> packings;
    std::vector<int64_t> offsets = {0};
    for (const IntegerLayer* layer : group) {
      packings.emplace_back(*layer, graph_.constant(layer->w)->spec());
      offsets.push_back(offsets.back() + packings.back().bytes());
    }
    Tensor packed(DType::kUInt8, {offsets.back()});
    for (size_t i = 0; i < group.size(); ++i) {
      const IntegerLayer& layer = *group[i];
      const Tensor& w = *graph_.constant(layer.w);
      const int32_t* bias = layer.bias.empty() ? nullptr : layer.bias.data();
      packings[i].Pack({w.dtype(), w.data(), layer.zero_points, bias},
                       packed.values<uint8_t>().data() + offsets[i]);
    }
    std::string name = graph_.NewConstant(group[0]->w + "/packed", std::move(packed));
    for (size_t i = 0; i < group.size(); ++i) {
      unpackers_[group[i]->w] = [packing = packings[i], offset = offsets[i],
                                 constant = graph_.constant(name)] {
        return packing.Unpack(constant->values<uint8_t>().data() + offset);
      };
    }
    return name;
  }

  Graph& graph_;
  std::map<std::string, std::function<Tensor()>> unpackers_;
};

}  // namespace

void PackIntegerLayers(Graph& graph) {
  const std::vector<IntegerLayer> layers = FindIntegerLayers(graph);
  const std::vector<IntegerGroup> groups = GroupIntegerLayers(graph, layers);
  std::map<const Node*, const IntegerGroup*> group_of;
  for (const IntegerLayer& layer : layers) {
    for (const Node* node : layer.nodes) group_of[node] = nullptr;
  }
  // The first node of a group emits it all. The others add only constants to its X.
  for (const IntegerGroup& group : groups) group_of[group[0]->nodes[0]] = &group;
  IntegerLayerPacker packer(graph);
  graph.Rewrite([&](const Node& node) {
    const auto found = group_of.extract(&node);
    if (!found.empty() && found.mapped() != nullptr) packer.Emit(*found.mapped());
    return !found.empty();
  });
  DropDeadOperators(graph);
  packer.ReleaseWeights();
}

}  // namespace doppio::ops
