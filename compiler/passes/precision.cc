#include "doppio/compiler/passes/precision.h"

#include <fnmatch.h>

#include "doppio/base/lists.h"
#include "doppio/base/text.h"
#include "doppio/operators/synonyms.h"
#include "doppio/runtime/net/placement.h"

namespace doppio::internal {
namespace {

bool NamesOperator(const std::string& entry, const OperatorDef& op) {
  return MatchesWildcards(entry, op.name()) || MatchesWildcards(entry, op.type()) ||
         (op.output_size() > 0 && MatchesWildcards(entry, op.output(0)));
}

bool IsKeptOperator(const PrecisionOptions& options, const OperatorDef& op) {
  return std::ranges::any_of(options.keep_float32,
                             [&](const std::string& entry) { return NamesOperator(entry, op); });
}

using OperatorList = std::vector<const OperatorDef*>;

void ListOperators(const NetDef& net, OperatorList& ops);

void ListNestedOperators(const OperatorDef& op, OperatorList& ops) {
  for (const Argument& arg : op.arg()) ListOperators(arg.n(), ops);
}

// With those of the nets that they hold.
void ListOperators(const NetDef& net, OperatorList& ops) {
  for (const OperatorDef& op : net.op()) {
    ops.push_back(&op);
    ListNestedOperators(op, ops);
  }
}

bool UsesAGpu(const NetDef& net) {
  return std::ranges::any_of(net.op(), [&](const OperatorDef& op) {
    return DeviceOf(op, net).is_cuda() ||
           std::ranges::any_of(op.arg(), [](const Argument& arg) { return UsesAGpu(arg.n()); });
  });
}

void RequireNamesAnOperator(const std::string& entry, const OperatorList& ops) {
  const auto is_named = [&](const OperatorDef* op) { return NamesOperator(entry, *op); };
  const auto is_a_type = [&](const std::string& part) {
    return std::ranges::any_of(ops, [&](const OperatorDef* op) { return op->type() == part; });
  };
  if (std::ranges::any_of(ops, is_named)) return;
  const Names parts = SplitList(entry, '+');
  if (parts.size() > 1 && std::ranges::all_of(parts, is_a_type)) return;
  std::vector<std::string_view> known;
  for (const OperatorDef* op : ops) {
    known.insert(known.end(), {op->type(), op->name()});
    if (op->output_size() > 0) known.push_back(op->output(0));
  }
  Fail("keep_float32 has '{}', but no operator has that name, first output or type{}", entry,
       Suggestion(entry, known));
}

}  // namespace

bool MatchesWildcards(const std::string& pattern, const std::string& name) {
  if (pattern.find('*') == std::string::npos) return !name.empty() && pattern == name;
  std::string escaped;
  for (const char c : pattern) {
    if (c == '[' || c == '?' || c == '\\') escaped += '\\';
    escaped += c;
  }
  return fnmatch(escaped.c_str(), name.c_str(), 0) == 0;
}

Precision ParsePrecision(std::string_view name) {
  if (name == "float32") return Precision::kFloat32;
  if (name == "float16") return Precision::kFloat16;
  Require(name == "bfloat16", "the precision is '{}', but must be float32, bfloat16 or float16",
          name);
  return Precision::kBFloat16;
}

void SetPrecision(Environment& host, const NetDef& net, PrecisionOptions options) {
  Require(options.precision != Precision::kFloat16 || UsesAGpu(net),
          "the precision float16 is only for a GPU, but the net runs on the CPU; use bfloat16");
  OperatorList ops;
  ListOperators(net, ops);
  for (const std::string& entry : options.keep_float32) RequireNamesAnOperator(entry, ops);
  // Naming an If or a Loop names all that is in it.
  OperatorList nested;
  for (const OperatorDef* op : ops) {
    if (IsKeptOperator(options, *op)) ListNestedOperators(*op, nested);
  }
  for (const OperatorDef* op : nested) {
    if (op->output_size() > 0) options.keep_float32.push_back(op->output(0));
  }
  host.precision = std::move(options);
}

bool KeepsFloat32(const Graph& graph, const Node& node) {
  const PrecisionOptions& options = graph.host().precision;
  if (options.keep_float32.empty()) return false;
  Names types;
  for (const SourceOp& source : node.sources()) {
    const OperatorDef& op = graph.original().op(source.index);
    if (IsKeptOperator(options, op)) return true;
    types.push_back(op.type());
  }
  return Contains(options.keep_float32, Join(types, "+"));
}

Names WeightsNeededInBothPrecisions(const NetDef& net, const PrecisionOptions& options) {
  if (options.precision == Precision::kFloat32) return {};
  constexpr std::string_view kMayRound[] = {"BatchMatMul", "Conv",   "FC",       "FCTransposed",
                                            "Gather",      "MatMul", "Transpose"};
  OperatorList ops;
  ListOperators(net, ops);
  std::array<NameSet<std::string_view>, 2> read;  // Exactly, and perhaps rounded.
  for (const OperatorDef* op : ops) {
    // An If lists what its branches read.
    if (op->type() == "If" || op->type() == "Shape") continue;
    const bool may_round = Contains(kMayRound, doppio::ops::WithoutSynonym(op->type())) &&
                           !IsKeptOperator(options, *op);
    read[may_round ? 1 : 0].insert(op->input().begin(), op->input().end());
  }
  Names both;
  for (const std::string_view name : read[0]) {
    if (read[1].contains(name)) both.emplace_back(name);
  }
  return both;
}

}  // namespace doppio::internal
