#include "doppio/operators/optimizer/per_row.h"

#include "doppio/kernels/copy/bytes.h"
#include "doppio/kernels/lookup/rows.h"
#include "doppio/operators/optimizer/updates.h"

namespace doppio::ops {
namespace {

// How an input of a rule relates to the parameter, which is the first.
enum class RuleInput : uint8_t {
  kPerElement,  // These three are state.
  kPairs,
  kPerRow,
  kRowIndices,
  kGradient,
  kReadPerRow,
  kOneNumber,
  kUnread
};

PerRowOperator::Params InferRule(Specs& io, const RowRule& update, double flops,
                                 std::initializer_list<RuleInput> all_roles) {
  using enum RuleInput;
  const std::span roles(all_roles.begin(), io.input_count());
  const InputSpec table = io.input(0);
  const int64_t elements = table.shape.elements();
  RuleRows rows = {update, {1, elements, 1, elements}};
  if (const auto found = std::ranges::find(roles, kRowIndices); found != roles.end()) {
    rows.indices = found - roles.begin();
    rows.lookup = LookupOf(table, io.input(*rows.indices));
  }
  const Lookup& lookup = rows.lookup;
  double bytes = 0;
  for (int i = 0; i < io.input_count(); ++i) {
    const InputSpec input = io.input(i);
    const RuleInput role = roles[i];
    if (role == kPerElement) RequireElements(input, elements, "parameters");
    if (role == kPairs)
      Require(input.shape.elements() == 2 * elements, "{} should have two elements for each of {}",
              input, table);
    if (role == kPerRow || role == kReadPerRow) RequireElements(input, lookup.length, "rows");
    if (role == kGradient) RequireRows(input, lookup, table.dtype);
    if (role == kOneNumber) RequireScalar(input);
    const size_t row_bytes = input.bytes() / std::max<int64_t>(lookup.length, 1);
    const double touched = PerElement(static_cast<double>(row_bytes), {lookup.count});
    if (role <= kPerRow) {
      rows.state_row_bytes.push_back(row_bytes);
      io.SetOutput(i, input.dtype, input.shape);
      bytes += 2 * touched;
    } else if (role != kUnread) {
      bytes += role == kReadPerRow ? touched : static_cast<double>(input.bytes());
    }
  }
  return {rows, PerElement(flops, {lookup.count, lookup.inner}), bytes};
}

void DescribeRowParameter(Schema& op) {
  op.Input("param", kFloat32, "One or more axes.");
  op.Output("new_param", "The parameter.").InPlace({0});
}

void DescribeRowMoments(Schema& op, std::string_view squares) {
  DescribeRowParameter(op);
  op.Input("moment_1", kFloat32, "The running mean, shaped like it.");
  op.Input("moment_2", kFloat32, squares);
  op.Output("new_moment_1", "The running mean.").InPlace({1});
  op.Output("new_moment_2", "That of the square.").InPlace({2});
}

// Some nets also give the gradient.
void DescribeRegularizedRows(Schema& op) {
  DescribeRowParameter(op);
  DescribeIndices(op);
  op.OptionalInput("grad", kFloat32, "It is not read.").ShapeOnly();
}

void DescribeFtrl(Schema& op, bool sparse, rule::Ftrl& ftrl, std::optional<float>& alpha) {
  DescribeRowParameter(op);
  op.Input("n_z", kFloat32,
           "For each parameter, the sum of the squares and that of the gradients.");
  if (sparse) DescribeIndices(op);
  op.Input("grad", kFloat32, sparse ? "A row for each index." : "The gradient.");
  op.OptionalInput("alpha", kFloat32, "One element, in place of the argument.");
  op.Output("new_n_z", "The sums.").InPlace({1});
  op.Arg("alpha", alpha, "The learning rate, which is positive. If absent, 0.005.");
  op.Arg("beta", ftrl.beta, "Added to the root of the squares.");
  op.Arg("lambda1", ftrl.lambda1, "The L1 penalty.");
  op.Arg("lambda2", ftrl.lambda2, "The L2 penalty.");
}

rule::Ftrl FtrlRule(const Specs& io, rule::Ftrl ftrl, std::optional<float> alpha, int gradient) {
  Require(!alpha || !io.input(gradient + 1).present,
          "takes alpha either as an input or as an argument");
  ftrl.alpha = alpha.value_or(ftrl.alpha);
  ftrl.gradient = gradient;
  return ftrl;
}

}  // namespace

Kernel PerRowOperator::Cpu(const Params& params, const CpuDevice& cpu) {
  const RuleRows& rows = params.rows;
  Chain chain;
  if (rows.indices) chain.Add(PrepareIndexCheck(rows.lookup), {In(*rows.indices)}, {});
  for (size_t i = 0; i < rows.state_row_bytes.size(); ++i)
    chain.Add(PrepareCopy(rows.state_row_bytes[i] * rows.lookup.length, cpu), {In(i)}, {Out(i)});
  chain.Add(PrepareRowRule(rows), {In(0), In(1), In(2), In(3), In(4), In(5), In(6), In(7)},
            {Out(0), Out(1), Out(2), Out(3)});
  return chain.Finish("rows");
}

void RowWiseSparseAdagrad::Describe(Schema& op) {
  DescribeRowParameter(op);
  op.Input("moment", kFloat32, "A sum for each row.");
  DescribeSlice(op);
  op.OptionalInput("counter", TypeList<double>(), "One for each row, from RowWiseCounter.");
  op.Output("new_moment", "The sums.").InPlace({1});
  op.Arg("epsilon", update.epsilon, "Added to the root of the sum.");
  op.Arg("weight_decay", update.weight_decay, "This times the parameter is added to the gradient.");
  op.Arg("counter_halflife", update.counter_halflife,
         "If positive, weight_decay is multiplied by this over a row's counter, unless that is 0.");
}

PerRowOperator::Params RowWiseSparseAdagrad::Infer(Specs& io) const {
  using enum RuleInput;
  Require(update.counter_halflife <= 0 || io.input(5).present,
          "counter_halflife needs the input counter");
  return InferRule(io, update, 4,
                   {kPerElement, kPerRow, kRowIndices, kGradient, kOneNumber, kReadPerRow});
}

void RowWiseSparseAdam::Describe(Schema& op) {
  DescribeRowMoments(op, "That of the square, for each row.");
  DescribeSlice(op);
  DescribeIteration(op);
  op.OptionalOutput("direction", "What lr was multiplied by, shaped like grad.").InPlace({4});
  update.Describe(op);
}

PerRowOperator::Params RowWiseSparseAdam::Infer(Specs& io) const {
  using enum RuleInput;
  Params params = InferRule(
      io, update, 7,
      {kPerElement, kPerElement, kPerRow, kRowIndices, kGradient, kOneNumber, kOneNumber});
  io.SetOutput(3, DType::kFloat32, io.input(4).shape);
  if (io.output_count() == 4) params.bytes += static_cast<double>(io.input(4).bytes());
  return params;
}

void SmartDecaySparseAdam::Describe(Schema& op) {
  DescribeRowMoments(op, "That of the square.");
  op.Input("last_seen", TypeList<int64_t>(), "For each row, iter + 1 at its last update.");
  DescribeSlice(op);
  DescribeIteration(op);
  op.Output("new_last_seen", "Those steps.").InPlace({3});
  update.Describe(op);
}

PerRowOperator::Params SmartDecaySparseAdam::Infer(Specs& io) const {
  using enum RuleInput;
  return InferRule(io, update, 14,
                   {kPerElement, kPerElement, kPerElement, kPerRow, kRowIndices, kGradient,
                    kOneNumber, kOneNumber});
}

void RowWiseCounter::Describe(Schema& op) {
  op.Input("prev_iter", TypeList<int64_t>(), "For each row, the iteration of its last update.");
  op.Input("counter", TypeList<double>(), "One for each row.");
  DescribeIndices(op);
  DescribeIteration(op);
  op.Output("new_prev_iter", "Those iterations.").InPlace({0});
  op.Output("new_counter", "The counters.").InPlace({1});
  op.Arg(
      "counter_halflife", update.halflife,
      "An update counts half after this many iterations. Unless it is positive, nothing changes.");
}

PerRowOperator::Params RowWiseCounter::Infer(Specs& io) const {
  using enum RuleInput;
  return InferRule(io, update, 4, {kPerRow, kPerRow, kRowIndices, kOneNumber});
}

void Ftrl::Describe(Schema& op) { DescribeFtrl(op, /*sparse=*/false, update, alpha); }

PerRowOperator::Params Ftrl::Infer(Specs& io) const {
  using enum RuleInput;
  return InferRule(io, FtrlRule(io, update, alpha, 2), 15,
                   {kPerElement, kPairs, kGradient, kOneNumber});
}

void SparseFtrl::Describe(Schema& op) { DescribeFtrl(op, /*sparse=*/true, update, alpha); }

PerRowOperator::Params SparseFtrl::Infer(Specs& io) const {
  using enum RuleInput;
  return InferRule(io, FtrlRule(io, update, alpha, 3), 15,
                   {kPerElement, kPairs, kRowIndices, kGradient, kOneNumber});
}

void SparseNormalize::Describe(Schema& op) {
  DescribeRegularizedRows(op);
  op.Arg("use_max_norm", update.only_down, "Leaves the rows alone whose norm is smaller.");
  op.Arg("norm", update.norm, "Not negative.");
}

PerRowOperator::Params SparseNormalize::Infer(Specs& io) const {
  using enum RuleInput;
  Require(update.norm >= 0, "norm is {}, but must not be negative", update.norm);
  return InferRule(io, update, 3, {kPerElement, kRowIndices, kUnread});
}

void SparseLpRegularizer::Describe(Schema& op) {
  DescribeRegularizedRows(op);
  op.Arg("p", update.p, "1 or 2.");
  op.Arg("reg_lambda", update.lambda, "Above 0 and below 1.");
}

PerRowOperator::Params SparseLpRegularizer::Infer(Specs& io) const {
  using enum RuleInput;
  Require(update.p == 1 || update.p == 2, "p is {}, but must be 1 or 2", update.p);
  Require(update.lambda > 0 && update.lambda < 1, "reg_lambda is {}, but must be between 0 and 1",
          update.lambda);
  return InferRule(io, update, 1, {kPerElement, kRowIndices, kUnread});
}

void EnsureClipped::Describe(Schema& op) {
  DescribeRowParameter(op);
  op.OptionalInput("indices", kIndices, "The rows to clip, if not all.");
  op.OptionalInput("grad", kFloat32, "It is not read.").ShapeOnly();
  op.Arg("min", update.min, "The least value.");
  op.Arg("max", update.max, "The greatest.");
}

PerRowOperator::Params EnsureClipped::Infer(Specs& io) const {
  using enum RuleInput;
  return InferRule(io, update, 2, {kPerElement, kRowIndices, kUnread});
}

}  // namespace doppio::ops
