// Gives each layer with pruned weights the one layout that it keeps for inputs of any size.
#include <set>

#include "doppio/compiler/fused/sparse.h"
#include "doppio/compiler/passes/pack_weights.h"
#include "doppio/kernels/sparse/cost.h"
#include "doppio/operators/bitmask/parts.h"
#include "doppio/operators/linear/fc.h"
#include "doppio/operators/linear/matmul.h"

namespace doppio::ops {
namespace {

// A sample spares dense weights a pass over all of them. It is given up early, since each element
// that it reads from a mapped file brings many pages in.
bool MayBeSparse(std::span<const float> weights) {
  constexpr size_t kSamples = 256;
  constexpr size_t kSamplesWithoutAZero = 16;
  constexpr size_t kPrimeStride = 2654435761;
  size_t zeros = 0;
  for (size_t i = 0; i < kSamples && (zeros > 0 || i < kSamplesWithoutAZero); ++i)
    zeros += weights[i * kPrimeStride % weights.size()] == 0 ? 1 : 0;
  return zeros > kSamples / 4;
}

// The arguments with which FC or FCTransposed would compute the same product, if there are any.
std::optional<FCArgs> AsFullyConnected(const Graph& graph, const Node& node) {
  const auto axis = [&](std::string_view name) { return node.Arg<int64_t>(name); };
  if (node.Is<FC, FCTransposed>())
    return FCArgs{node.Is<FCTransposed>(), axis("axis"), axis("axis_w")};
  if (node.Arg<bool>("trans_a")) return std::nullopt;
  const bool transposed = !node.Arg<bool>("trans_b");
  if (node.Is<MatMul>()) return FCArgs{transposed, axis("axis_a"), axis("axis_b")};
  // Without `broadcast`, BatchMatMul must refuse a batch of matrices times one.
  const bool takes_x = node.Arg<bool>("broadcast") || graph.type(node.input(0)).rank == 2;
  if (!takes_x || graph.type(node.input(1)).rank != 2) return std::nullopt;
  return FCArgs{transposed, -1, 1};
}

class PrunedLayerPacker {
 public:
  explicit PrunedLayerPacker(Graph& graph) : graph_(graph) {
    std::set<std::string_view> seen;
    for (const Node& node : graph.nodes()) {
      for (const std::string& name : node.def().input()) {
        if (graph.constant(name) && seen.insert(name).second)
          model_bytes_ += static_cast<double>(graph.constant(name)->spec().bytes());
      }
    }
  }

  bool Pack(const Node& node) {
    if (node.Is<BitmaskFC>()) return PackBitmaskFC(node);
    const Tensor* w = FloatConstant(graph_, node.input(1));
    if (w == nullptr || w->shape().elements() == 0 || !MayBeSparse(w->values<float>()))
      return false;
    return node.Is<Conv>() ? PackPointwiseConv(node, *w) : PackProduct(node, *w);
  }

 private:
  ProductCosts CostsOf(int64_t m, const SparseSize& size) const {
    // Between two runs of a layer, the rest of the net and the application empty the L2 cache.
    constexpr double kBeyondL2 = 4 << 20;
    return {m, size, /*threads=*/1, std::max(model_bytes_, kBeyondL2)};
  }

  // A convolution has a row for each pixel, but the other layers may get any number of rows. The
  // sparse product is at its worst with few, where a slight loss is the price of the gain with
  // many.
  bool SparseWins(const Node& node, const SparseSize& size, size_t bytes) const {
    constexpr double kMinGain = 1.2;
    constexpr double kMinGainForFewRows = 0.75;
    const auto gain = [&](int64_t m) {
      const ProductCosts costs = CostsOf(m, size);
      return costs.Dense(/*packed=*/true) / costs.Sparse();
    };
    return bytes <= size.rows * size.columns * sizeof(float) && gain(128) >= kMinGain &&
           (node.Is<Conv>() || std::min({gain(1), gain(4), gain(16)}) >= kMinGainForFewRows);
  }

  bool HasConstantBias(const Node& node, int position, int64_t outputs) const {
    if (node.input_count() <= position) return true;
    const Tensor* bias = FloatConstant(graph_, node.input(position));
    return bias != nullptr && bias->shape().elements() == outputs;
  }

  // The operator for `matrix`, if the sparse product is the faster one.
  std::optional<OperatorDef> SparseLayerOf(const Node& node, std::string_view type,
                                           const BitmaskView& matrix, bool transpose, int bias) {
    const SparseSize size = matrix.layout.AsSparse(transpose);
    const size_t bytes = SparseBytes(matrix.AsMatrix(), transpose);
    if (!HasConstantBias(node, bias, size.rows) || !SparseWins(node, size, bytes))
      return std::nullopt;
    Tensor packed;
    packed.Resize({DType::kFloat32, {static_cast<int64_t>(bytes / sizeof(float))}});
    PackSparse(matrix.AsMatrix(), transpose, packed.data());
    const std::string name = graph_.NewConstant(node.input(1) + "/sparse", std::move(packed));
    OperatorDef def = MakeLayer(graph_, node, type, name, size.rows, bias);
    internal::ResetArgument(def, "features").set_i(size.columns);
    internal::ResetArgument(def, "weights").set_i(size.weights);
    return def;
  }

  // Gives back the dense weights of a sparse layer, though -0.0 has become 0.0.
  std::function<Tensor()> UnpackerOf(const OperatorDef& layer, const SparseSize& size,
                                     bool transpose, const Shape& shape) const {
    return [=, packed = graph_.constant(layer.input(PackedLayer::kFilters))] {
      Tensor dense(DType::kFloat32, shape);
      UnpackSparse({size, packed->data()}, transpose, dense.values<float>().data());
      return dense;
    };
  }

  // The same for the node's second input, seen as `matrix`, which it then frees.
  std::optional<OperatorDef> SparseLayerOf(const Node& node, std::string_view type, const Tensor& w,
                                           Shape::Matrix matrix, bool transpose) {
    const BitmaskParts parts = BitmaskParts::Of(w.values<float>().data(), matrix);
    std::optional<OperatorDef> def = SparseLayerOf(node, type, parts.View(), transpose, /*bias=*/2);
    if (def && graph_.uses(node.input(1)) == 1) {
      graph_.Release(node.input(1),
                     UnpackerOf(*def, parts.layout.AsSparse(transpose), transpose, w.shape()));
    }
    return def;
  }

  bool PackPointwiseConv(const Node& node, const Tensor& w) {
    const std::optional<Convolution> conv = GeometryOf(node.As<Conv>()->args, w.shape());
    if (!conv || w.shape().rank() != kImageRank || conv->groups != 1 ||
        conv->window.Product(&Extent::kernel) != 1)
      return false;
    std::optional<OperatorDef> def =
        SparseLayerOf(node, SparseConv::kName, w, w.shape().AsMatrix(1), /*transpose=*/false);
    if (def) EmitConv(graph_, node, std::move(*def));
    return def.has_value();
  }

  bool PackProduct(const Node& node, const Tensor& w) {
    const std::optional<FCArgs> args = AsFullyConnected(graph_, node);
    if (!args) return false;
    const auto [transpose, axis, axis_w] = *args;
    if (axis_w < -w.shape().rank() || axis_w >= w.shape().rank()) return false;
    std::optional<OperatorDef> def =
        SparseLayerOf(node, SparseFC::kName, w, w.shape().AsMatrix(axis_w), transpose);
    if (!def) return false;
    internal::ResetArgument(*def, "axis").set_i(axis);
    internal::ResetArgument(*def, "flatten").set_i(node.Is<MatMul>() ? 1 : 0);
    graph_.Emit(std::move(*def), node.sources());
    return true;
  }

  // Weights that are too dense for the sparse product go to a GEMM. But if they come from main
  // memory, a single row gains more from reading fewer bytes, and so the parts stay as they are.
  bool PackBitmaskFC(const Node& node) {
    constexpr int kBias = 5;
    const std::optional<BitmaskParts> parts = ConstantPartsOf(node);
    if (!parts) {  // Parts that a call feeds or computes would be packed again at every call.
      graph_.Emit(WithoutPacking(node), node.sources());
      return true;
    }
    if (!HasConstantBias(node, kBias, parts->layout.rows)) return false;
    const SparseSize size = parts->layout.AsSparse(/*transpose=*/false);
    const Shape shape = parts->layout.shape;
    std::function<Tensor()> unpack;
    std::optional<OperatorDef> def =
        SparseLayerOf(node, SparseFC::kName, parts->View(), /*transpose=*/false, kBias);
    if (def) {
      unpack = UnpackerOf(*def, size, /*transpose=*/false, shape);
    } else if (const ProductCosts costs = CostsOf(1, size);
               costs.Expanding(parts->layout.bytes(), /*in_registers=*/true) < costs.Dense(true)) {
      def = WithoutPacking(node);
    } else {
      const FilterLayout layout = {1, size.rows, size.columns, 1, size.columns, 1};
      const std::string name =
          PackedFilters(graph_, node.input(1), parts->ToDense(), layout, {size.columns});
      def = MakeLayer(graph_, node, PackedFC::kName, name, size.rows, kBias);
      unpack = FilterUnpacker{graph_.constant(name), layout, shape};
    }
    internal::ResetArgument(*def, "axis").set_i(node.Arg<int64_t>("axis"));
    if (unpack && parts->IsCanonical()) ReleaseParts(node, parts->layout.dtype, unpack);
    graph_.Emit(std::move(*def), node.sources());
    return true;
  }

  static OperatorDef WithoutPacking(const Node& node) {
    OperatorDef def = node.def();
    def.set_type(std::string(UnpackedBitmaskFC::kName));
    return def;
  }

  // Nothing if they are not constant, are empty or are wrong. A run of the node then says what is
  // wrong.
  std::optional<BitmaskParts> ConstantPartsOf(const Node& node) const try {
    std::array<const Tensor*, 4> parts = {};
    for (int i = 0; i < std::ssize(parts); ++i) {
      parts[i] = graph_.constant(node.input(1 + i)).get();
      if (parts[i] == nullptr) return std::nullopt;
    }
    BitmaskParts weights = BitmaskParts::Borrowing(parts);
    if (weights.layout.shape.elements() == 0) return std::nullopt;
    return weights;
  } catch (const Error&) {
    return std::nullopt;
  }

  // The shape stays, since the checks of a new input's shape read it.
  void ReleaseParts(const Node& node, DType dtype, const std::function<Tensor()>& unpack) {
    for (const int input : {1, 2, 3}) {
      if (graph_.uses(node.input(input)) != 1) return;
    }
    for (const int part : {0, 1, 2}) {
      graph_.Release(node.input(1 + part), [=] {
        const Tensor dense = unpack();
        const Shape::Matrix matrix = dense.shape().AsMatrix(1);
        return std::move(
            BitmaskParts::Of(dense.values<float>().data(), matrix, dtype).tensors[part]);
      });
    }
  }

  Graph& graph_;
  double model_bytes_ = 0;
};

}  // namespace

void PackPrunedWeights(Graph& graph) {
  PrunedLayerPacker packer(graph);
  Rewrite(graph, Op<Conv, FC, FCTransposed, MatMul, BatchMatMul, BitmaskFC>(),
          [&](const Node& node) { return packer.Pack(node); });
}

}  // namespace doppio::ops
