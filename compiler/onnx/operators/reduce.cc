// Reductions, the positions of extremes, and running totals.
#include "doppio/compiler/onnx/operators/expression.h"
#include "doppio/compiler/onnx/operators/table.h"

namespace doppio::onnx {
namespace {

// What a Reduce node says about its axes. They are an attribute in old opsets, and then an input.
class AxesToReduce {
 public:
  explicit AxesToReduce(Node& node)
      : node_(node),
        axes_(node.Attribute<Integers>("axes", {})),
        input_(node.optional_input(1)),
        keepdims_(node.Flag("keepdims", true)),
        noop_if_empty_(node.Flag("noop_with_empty_axes")) {
    if (std::optional<Integers> constant = node.ConstantIntegers(input_)) {
      axes_ = std::move(*constant);
      input_ = {};
    }
  }

  // Whether the arguments `axes` and `keepdims` say it all.
  bool are_arguments() const { return !input_ && !(axes_.empty() && noop_if_empty_); }

  AxesToReduce Kept() const {
    AxesToReduce kept = *this;
    kept.keepdims_ = true;
    return kept;
  }

  Expression Reduce(std::string_view type, const Expression& x, Args args = {}) const {
    args.insert(args.end(), {{"axes", axes_}, {"keepdims", keepdims_}});
    if (!are_arguments()) args.insert(args.end(), {{"noop_with_empty_axes", noop_if_empty_}});
    return {node_, node_.Emit(type, {x, input_}, args)};
  }

  Expression Sum(const Expression& x) const { return Reduce("ReduceSum", x); }

 private:
  Node& node_;
  Integers axes_;
  Value input_;
  bool keepdims_;
  bool noop_if_empty_;
};

template <Expression kReduce(const AxesToReduce&, const Expression&)>
Values ReducedBy(Node& node) {
  const Expression x = Expression::Input(node, 0);
  return {kReduce(AxesToReduce(node), x.Widened()).Cast(x.dtype)};
}

// Roots and logarithms of integers are worked out in float64.
Expression AsFloats(const Expression& x) { return x.is_float() ? x : x.Cast(DType::kFloat64); }

Expression SumOver(const AxesToReduce& axes, const Expression& x) { return axes.Sum(x); }

Expression ProductOver(const AxesToReduce& axes, const Expression& x) {
  return axes.Reduce("ReduceProd", x);
}

Expression MeanOver(const AxesToReduce& axes, const Expression& x) {
  if (x.is_float()) return axes.Reduce("ReduceMean", x);
  const Expression sum = axes.Sum(x.Cast(DType::kInt64));
  return sum / (x.Count() / sum.Count().AtLeast(1)).AtLeast(1);
}

Expression SumOfSquaresOver(const AxesToReduce& axes, const Expression& x) {
  return axes.Sum(x * x);
}

Expression L1NormOver(const AxesToReduce& axes, const Expression& x) {
  return x.is_float32() && axes.are_arguments() ? axes.Reduce("ReduceL1", x) : axes.Sum(x.Abs());
}

Expression L2NormOver(const AxesToReduce& axes, const Expression& x) {
  if (x.is_float32() && axes.are_arguments()) return axes.Reduce("ReduceL2", x);
  return SumOfSquaresOver(axes, AsFloats(x)).Apply("Sqrt");
}

Expression LogSumOver(const AxesToReduce& axes, const Expression& x) {
  return axes.Sum(AsFloats(x)).Apply("Log");
}

// The maximum is taken out, so that nothing overflows. It is kept finite, so that an infinite
// element gives no NaN.
Expression LogSumExpOver(const AxesToReduce& axes, const Expression& given) {
  const Expression x = AsFloats(given);
  const Expression shift =
      axes.Kept().Reduce("ReduceMax", x).AtLeast(x.Lowest()).AtMost(x.Highest());
  const Expression rest = LogSumOver(axes, (x - shift).Apply("Exp"));
  return rest + shift.ShapedLike(rest);
}

Values ReduceToExtreme(Node& node) {
  const Expression x = Expression::Input(node, 0);
  const Expression wide = x.dtype == DType::kBool ? x.Cast(DType::kInt32) : x.Widened();
  const Expression y = AxesToReduce(node).Reduce(node.type(), wide, {{"infinite_if_empty", 1}});
  if (wide.dtype == x.dtype) return {y};
  // No elements give a limit of int32, which has to become that of the narrow type.
  const Expression limited = node.type() == "ReduceMax" ? y.AtLeast(x.Lowest().Cast(y.dtype))
                                                        : y.AtMost(x.Highest().Cast(y.dtype));
  return {limited.Cast(x.dtype)};
}

Values PositionOfExtreme(Node& node) {
  const Args args = {{"axis", node.Attribute<int64_t>("axis", 0)},
                     {"keepdims", node.Flag("keepdims", true)},
                     {"select_last_index", node.Flag("select_last_index")}};
  return {node.Emit(node.type(), {Expression::Input(node, 0).Widened()}, args, DType::kInt64)};
}

Values RunningTotal(Node& node) {
  const std::optional<Integers> axis = node.ConstantIntegers(node.input(1));
  const bool fixed = axis && axis->size() == 1;
  const Args args = {{"axis", fixed ? axis->front() : 0},
                     {"exclusive", node.Flag("exclusive")},
                     {"reverse", node.Flag("reverse")}};
  return {node.Emit(node.type(), {node.input(0), fixed ? Value() : node.input(1)}, args)};
}

Values TranslateLogCumSumExp(Node& node) {
  return {node.Emit(node.type(), {node.input(0)}, {{"axis", node.Attribute<int64_t>("axis", 0)}})};
}

}  // namespace

Translations ReduceTranslations() {
  return {
      {"ArgMax", PositionOfExtreme},
      {"ArgMin", PositionOfExtreme},
      {"CumProd", RunningTotal},
      {"CumSum", RunningTotal},
      {"LogCumSumExp", TranslateLogCumSumExp},
      {"ReduceL1", ReducedBy<L1NormOver>},
      {"ReduceL2", ReducedBy<L2NormOver>},
      {"ReduceLogSum", ReducedBy<LogSumOver>},
      {"ReduceLogSumExp", ReducedBy<LogSumExpOver>},
      {"ReduceMax", ReduceToExtreme},
      {"ReduceMean", ReducedBy<MeanOver>},
      {"ReduceMin", ReduceToExtreme},
      {"ReduceProd", ReducedBy<ProductOver>},
      {"ReduceSum", ReducedBy<SumOver>},
      {"ReduceSumSquare", ReducedBy<SumOfSquaresOver>},
  };
}

}  // namespace doppio::onnx
