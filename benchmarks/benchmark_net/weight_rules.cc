#include "doppio/benchmarks/benchmark_net/weight_rules.h"

#include <algorithm>

#include "doppio/base/lists.h"
#include "doppio/base/text.h"

namespace doppio::benchmark_net {
namespace {

const Argument* ArgumentNamed(const OperatorDef& op, std::string_view name) {
  const auto found = std::ranges::find(op.arg(), name, &Argument::name);
  return found == op.arg().end() ? nullptr : &*found;
}

int64_t ChannelsOf(const Layer& layer) {
  return layer.x[layer.x.Axis(HasChannelsLast(layer.op) ? -1 : 1)];
}

// Of no axes if the arguments do not state it.
Shape WindowOf(const OperatorDef& op, int spatial_axes) {
  if (const Argument* list = ArgumentNamed(op, "kernels"))
    return Shape(std::vector<int64_t>(list->ints().begin(), list->ints().end()));
  if (const int64_t size = IntArgument(op, "kernel", 0))
    return Shape(std::vector(std::max(spatial_axes, 1), size));
  if (const int64_t height = IntArgument(op, "kernel_h", 0))
    return {height, IntArgument(op, "kernel_w", 0)};
  return {};
}

Shape FilterShape(const Layer& layer, int64_t count, int64_t channels) {
  const Shape depth = {channels / IntArgument(layer.op, "group", 1)};
  const Shape window = WindowOf(layer.op, layer.x.rank() - 2);
  return Shape{count}.Append(HasChannelsLast(layer.op) ? window.Append(depth)
                                                       : depth.Append(window));
}

Shape ConvFilters(const Layer& layer) { return FilterShape(layer, layer.width, ChannelsOf(layer)); }

Shape ConvTransposeFilters(const Layer& layer) {
  return FilterShape(layer, ChannelsOf(layer), layer.width);
}

// The operator folds the axes before `axis` into the rows, so any further ones are 1.
Shape MatrixShape(int64_t rows, int64_t columns, int64_t axis) {
  const std::vector<int64_t> ones(std::clamp<int64_t>(axis - 1, 0, Shape::kMaxRank), 1);
  return Shape(ones).Append({rows, columns});
}

Shape FcMatrix(const Layer& layer) {
  const int64_t depth = layer.x.AsMatrix(IntArgument(layer.op, "axis", 1)).columns;
  const int64_t axis = IntArgument(layer.op, "axis_w", 1);
  return layer.op.type() == "FCTransposed" ? MatrixShape(depth, layer.width, axis)
                                           : MatrixShape(layer.width, depth, axis);
}

Shape RightFactor(const Layer& layer) {
  const auto [rows, columns] = layer.x.AsMatrix(IntArgument(layer.op, "axis_a", 1));
  const int64_t depth = IntArgument(layer.op, "trans_a", 0) != 0 ? rows : columns;
  const int64_t axis = IntArgument(layer.op, "axis_b", 1);
  return IntArgument(layer.op, "trans_b", 0) != 0 ? MatrixShape(layer.width, depth, axis)
                                                  : MatrixShape(depth, layer.width, axis);
}

Shape EmbeddingTable(const Layer& layer) { return {layer.rows, layer.width}; }

Shape OnePerChannel(const Layer& layer) { return {ChannelsOf(layer)}; }

Shape OnePerColumn(const Layer& layer) {
  return {layer.x.AsMatrix(IntArgument(layer.op, "axis", 1)).columns};
}

Shape AlongBroadcastAxis(const Layer& layer) {
  return {layer.x[layer.x.Axis(IntArgument(layer.op, "axis", -1))]};
}

}  // namespace

int64_t WidthOf(const OperatorDef& op, const Shape& matrix) {
  if (op.type().ends_with("ConvTranspose"))
    return (Shape{matrix[matrix.Axis(HasChannelsLast(op) ? -1 : 1)], IntArgument(op, "group", 1)})
        .elements();
  const auto [rows, columns] = matrix.AsMatrix(IntArgument(op, "axis_w", 1));
  return op.type() == "FCTransposed" ? columns : rows;
}

DType WeightType(Operand operand, DType data) {
  if (IsQuantized(data)) return operand == Operand::kBias ? DType::kQInt32 : DType::kQUInt8;
  return data == DType::kFloat64 ? data : DType::kFloat32;
}

std::vector<int64_t> NumbersOf(const OperatorDef& op) {
  const auto is_size = [](int64_t number) { return number > 0 && number <= INT32_MAX; };
  std::vector<int64_t> numbers;
  for (const Argument& arg : op.arg()) {
    if (is_size(arg.i())) numbers.push_back(arg.i());
    int64_t product = 1;
    int64_t sum = 0;
    for (const int64_t number : arg.ints()) {
      if (!is_size(number)) continue;
      numbers.push_back(number);
      sum += number;
      if (is_size(product)) product *= number;
    }
    if (sum > 0) numbers.insert(numbers.end(), {sum, product});
  }
  return numbers;
}

bool HasChannelsLast(const OperatorDef& op) {
  const Argument* order = ArgumentNamed(op, "order");
  return order != nullptr && internal::EqualIgnoringCase(order->s(), "NHWC");
}

int64_t IntArgument(const OperatorDef& op, std::string_view name, int64_t if_absent) {
  const Argument* arg = ArgumentNamed(op, name);
  return arg != nullptr && arg->has_i() ? arg->i() : if_absent;
}

std::optional<WeightRule> WeightRuleOf(const OperatorDef& op) {
  using enum Operand;
  const auto is = [&](std::initializer_list<std::string_view> types) {
    return internal::Contains(types, op.type());
  };
  const bool has_window = WindowOf(op, 1).rank() > 0;
  if (has_window && is({"Conv", "Conv1D", "Conv2D", "Conv3D", "Int8Conv", "Int8ConvRelu"}))
    return {{{kData, kMatrix, kBias}, ConvFilters}};
  if (has_window && is({"ConvTranspose", "Int8ConvTranspose"}))
    return {{{kData, kMatrix, kBias}, ConvTransposeFilters}};
  if (is({"FC", "FCTransposed", "Int8FC"})) return {{{kData, kMatrix, kBias}, FcMatrix}};
  if (is({"MatMul"})) return {{{kData, kMatrix}, RightFactor}};
  if (is({"Gather", "SparseLengthsSum", "SparseLengthsMean", "SparseLengthsWeightedSum"}) &&
      IntArgument(op, "axis", 0) == 0)
    return {{{kTable, kData}, EmbeddingTable}};
  // The last two are the mean and the variance.
  if (is({"SpatialBN"})) return {{{kData, kScale, kBias, kBias, kScale}, OnePerChannel}};
  if (is({"InstanceNorm", "GroupNorm", "AffineChannel"}))
    return {{{kData, kScale, kBias}, OnePerChannel}};
  if (is({"LayerNorm", "RMSNorm", "ElementwiseLinear"}))
    return {{{kData, kScale, kBias}, OnePerColumn}};
  if (is({"PRelu"}) && IntArgument(op, "broadcast", 0) == 0)
    return {{{kData, kSlope}, OnePerChannel}};
  // That is how exporters write a bias. Under NumPy's rule the operand is as likely to be data.
  if (is({"Add", "Sub", "Mul", "Div"}) && IntArgument(op, "broadcast", 0) != 0 &&
      ArgumentNamed(op, "axis_str") == nullptr)
    return {{{kData, is({"Add", "Sub"}) ? kBias : kScale}, AlongBroadcastAxis}};
  return std::nullopt;
}

}  // namespace doppio::benchmark_net
