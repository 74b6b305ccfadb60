// Finds attention that a net has spelt out:
//
//   joined(product(masked(mapping(masked(scaled(product(Q, K))))), V))
//
// where the mapping is softmax or entmax, and all but it and the products are optional.
#include "doppio/compiler/fused/attention.h"
#include "doppio/compiler/passes/part_collector.h"

namespace doppio::ops {
namespace {

using internal::pattern::Either;

class AttentionPattern {
 public:
  using Pattern = PartCollector::Pattern;

  AttentionPattern(const Graph& graph, PartCollector& parts) : graph_(graph), parts_(parts) {}

  // With the reshapes and transposes that join the heads.
  Pattern Whole() {
    const auto takes_v_as_is = [](const Node& node) { return !node.Arg<bool>("trans_b"); };
    const NodePattern last = NodePattern(IsProduct, {Weights()}).Where(takes_v_as_is);
    const auto is_plain_attention = [](const Node& node) {
      return node.Is("Attention") && node.input_count() == 3 && node.Arg<float>("alpha") == 1;
    };
    return PartCollector::Layers(
        Either(parts_.Core(last), parts_.Core({is_plain_attention, {}})), 6,
        [&](const Pattern& y) { return parts_.Reshaped(y, /*or_transposed=*/true); });
  }

  // Scales on Q and K move to the scores.
  bool ComputesScores(const Node& node) const { return &node == first_product_; }

 private:
  static bool IsProduct(const Node& node) {
    return (node.Is("MatMul") || node.Is("BatchMatMul")) && !node.Arg<bool>("trans_a");
  }

  static NodePattern Chooses(std::vector<Pattern> inputs) {
    return {
        [](const Node& node) { return node.Is("Where") && !node.Arg<bool>("broadcast_on_rows"); },
        std::move(inputs)};
  }

  std::optional<float> NumberIn(const std::string& value) const {
    const Tensor* constant = FloatConstant(graph_, value);
    if (constant == nullptr || constant->shape().elements() != 1) return std::nullopt;
    return constant->values<float>()[0];
  }

  Pattern Filled(const Pattern& x) {
    return Either(parts_.Core(Chooses({Any(mask_), x, parts_.Uniform()})),
                  parts_.Core(Chooses({Any(mask_), parts_.Uniform(), x})));
  }

  // Where(flags, 0, fill) or Where(flags, fill, 0), which the kernel of softmax takes as flags.
  Pattern Bias() {
    const auto suits = [this](const Node& where) {
      const std::optional<float> yes = NumberIn(where.input(1));
      const std::optional<float> no = NumberIn(where.input(2));
      return mapping_->Is("Softmax") && yes && no && (yes == 0 || no == 0);
    };
    return Either(parts_.Free(Chooses({}).Where(suits)), Any(mask_));
  }

  // Older models fold the heads into the batch for the products, and unfold them for a mask.
  Pattern Scores() {
    const Pattern product = parts_.Core(NodePattern(IsProduct, {}).As(first_product_));
    const Pattern scaled = PartCollector::Layers(
        product, 3, [&](const Pattern& x) { return Either(parts_.Scaled(x), parts_.Reshaped(x)); });
    return PartCollector::Layers(scaled, 6, [&](const Pattern& x) {
      return Either(parts_.Core(Op<Add>(x, Bias()).InEitherOrder()), Filled(x), parts_.Reshaped(x));
    });
  }

  bool MapsRows(const Node& node) const {
    // Attention always solves a row to the end, so `n_iter` has to allow that too.
    constexpr int64_t kEnoughSteps = 16;  // Rows take up to about 8.
    if (!node.Is("Softmax") && !node.Is("Sparsemax") && !node.Is("Entmax15") &&
        !(node.Is("EntmaxBisect") && node.Arg<int64_t>("n_iter") >= kEnoughSteps))
      return false;
    // If the rank is unknown here, the fused operator checks the axis.
    const int64_t axis = node.Arg<int64_t>("axis");
    const std::optional<int> rank = graph_.type(node.input(0)).rank;
    return axis == -1 || (axis >= 0 && (!rank || axis == *rank - 1));
  }

  Pattern Weights() {
    const auto maps_rows = [this](const Node& node) { return MapsRows(node); };
    const Pattern mapped = parts_.Core(NodePattern(maps_rows, {Scores()}).As(mapping_));
    // Where(IsNaN(p), 0, p), which PyTorch exports for the queries that see no key.
    const Pattern is_nan = parts_.Core({[](const Node& node) { return node.Is("IsNaN"); }, {}});
    const Pattern guarded = parts_.Core(Chooses({is_nan, parts_.Uniform(), mapped}));
    return PartCollector::Layers(Either(mapped, guarded), 3, [&](const Pattern& x) {
      return Either(Filled(x), parts_.Reshaped(x));
    });
  }

  const Graph& graph_;
  PartCollector& parts_;
  const Node* first_product_ = nullptr;
  const Node* mapping_ = nullptr;
  std::string mask_;
};

}  // namespace

void FuseAttention(Graph& graph) {
  PartCollector parts(graph);
  AttentionPattern pattern(graph, parts);
  parts.FuseAll(pattern.Whole(), FusedAttention::kName,
                [&](const Node& node) { return pattern.ComputesScores(node); });
}

}  // namespace doppio::ops
