// A uint8 has 256 values, so any function of one is a table. The tables are made by running the
// net's own operators on those values, and so give just what the operators would.
#include <map>
#include <numeric>

#include "doppio/base/lists.h"
#include "doppio/compiler/passes/evaluate.h"
#include "doppio/compiler/passes/quantized.h"

namespace doppio::ops {
namespace {

constexpr int64_t kByteValues = 256;
// Each operator that joins a table copies the list of those before it.
constexpr size_t kMaxTableSources = 64;

// A value that is table[bytes].
struct TabulatedValue {
  std::string bytes;
  Tensor table;
  std::map<int, internal::SourceOp> sources;  // By position.
};

Tensor EveryByte() {
  Tensor bytes(DType::kUInt8, {kByteValues});
  std::iota(bytes.values<uint8_t>().begin(), bytes.values<uint8_t>().end(), 0);
  return bytes;
}

bool WorksOnEachElement(const Node& node) {
  constexpr std::array<std::string_view, 15> kOthers = {
      "Ceil",    "Floor",    "GE",  "GT",    "LE",   "LT",    "MathFunction", "Maximum",
      "Minimum", "Negative", "Pow", "Round", "Sign", "Where", "PRelu"};
  return IsUnaryFunction(node) || IsArithmetic(node) || MapsQuantizedElements(node) ||
         (!node.hidden() && internal::Contains(kOthers, node.def().type()));
}

class TableMaker {
 public:
  explicit TableMaker(Graph& graph) : graph_(graph) {}

  bool Rewrite(const Node& node) {
    if (node.Is("Shape") || node.Is("Size")) return MeasureBytes(node);
    if (node.Is<DequantizeTensor>())
      values_.try_emplace(node.input(0), TabulatedValue{node.input(0), EveryByte()});
    std::optional<TabulatedValue> result = Tabulate(node);
    if (!result) return false;
    const TabulatedValue& value = values_[node.output()] = std::move(*result);
    if (!node.Is<QuantizeTensor>()) return false;  // It dies if only tables read it.
    EmitLookup(value, node.output());
    return true;
  }

 private:
  // A shape is no reason to compute a value.
  bool MeasureBytes(const Node& node) {
    const auto found = values_.find(node.input(0));
    if (found == values_.end() || found->second.bytes == node.input(0)) return false;
    OperatorDef def = node.def();
    def.set_input(0, found->second.bytes);
    graph_.Emit(std::move(def), node.sources());
    return true;
  }

  // Nothing, unless the node's inputs are tables of the same bytes, or numbers.
  std::optional<TabulatedValue> Tabulate(const Node& node) const {
    if (!WorksOnEachElement(node)) return std::nullopt;
    TabulatedValue result;
    std::vector<Tensor> inputs;
    int constant_rank = 0;
    for (const std::string& name : node.def().input()) {
      if (const auto found = values_.find(name); found != values_.end()) {
        const TabulatedValue& input = found->second;
        if (!result.bytes.empty() && result.bytes != input.bytes) return std::nullopt;
        result.bytes = input.bytes;
        result.sources.insert(input.sources.begin(), input.sources.end());
        inputs.push_back(input.table);
      } else if (const Tensor* number = graph_.constant(name).get();
                 number != nullptr && number->shape().elements() == 1 &&
                 !number->spec().cpu_only()) {
        constant_rank = std::max(constant_rank, number->shape().rank());
        inputs.push_back(internal::Borrowed({number->dtype(), {}}, number->data()));
      } else {
        return std::nullopt;
      }
    }
    // A constant with more axes would add them to the result.
    if (result.bytes.empty() || constant_rank > graph_.type(result.bytes).rank.value_or(0) ||
        result.sources.size() >= kMaxTableSources)
      return std::nullopt;
    for (const internal::SourceOp& source : node.sources())
      result.sources.try_emplace(source.index, source);
    try {
      result.table = std::move(RunNode(graph_, node, std::move(inputs))[0]);
    } catch (const internal::OperatorError&) {
      return std::nullopt;  // Its arguments need other shapes, as a broadcast along an axis does.
    }
    if (result.table.shape() != Shape{kByteValues}) return std::nullopt;
    return result;
  }

  void EmitLookup(const TabulatedValue& value, const std::string& output) {
    if (value.table == EveryByte()) return graph_.Substitute(output, value.bytes);
    OperatorDef def = MakeOperator(LookUpBytes::kName, {value.bytes}, {output});
    Argument& table = internal::ResetArgument(def, "table");
    for (const uint8_t entry : value.table.values<uint8_t>()) table.add_ints(entry);
    std::vector<internal::SourceOp> sources;
    for (const auto& [position, source] : value.sources) sources.push_back(source);
    graph_.Emit(std::move(def), std::move(sources));
  }

  Graph& graph_;
  internal::NameMap<TabulatedValue> values_;
};

}  // namespace

void MakeByteTables(Graph& graph) {
  TableMaker maker(graph);
  graph.Rewrite([&](const Node& node) { return maker.Rewrite(node); });
}

}  // namespace doppio::ops
