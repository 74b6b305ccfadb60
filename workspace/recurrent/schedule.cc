#include "doppio/workspace/recurrent/schedule.h"

#include <map>

#include "doppio/runtime/op/arguments.h"
#include "doppio/workspace/recurrent/step_operators.h"

namespace doppio::internal {
namespace {

int64_t IntegerArgument(const OperatorDef& def, const std::string& name, int64_t otherwise) {
  const auto arg = std::ranges::find(def.arg(), name, &Argument::name);
  return arg != def.arg().end() ? arg->i() : otherwise;
}

bool IsWeightGradient(const OperatorDef& def) {
  return def.type() == "FCGradient" || def.type() == "FCTransposedGradient";
}

StepOp AsStepProduct(StepOp op) {
  OperatorDef& def = op.def;
  ResetArgument(def, "transposed").set_i(def.type().starts_with("FCTransposed") ? 1 : 0);
  ResetArgument(def, "gradient").set_i(IsWeightGradient(def) ? 1 : 0);
  ResetArgument(def, "adds").set_i(0);
  def.set_type(std::string(kStepProduct));
  return op;
}

// Packs invariant weights, and parts the gradient of a product's input from those of its weights.
void UsePackedProducts(StepProgram& program) {
  const NameSet<> varying = program.VaryingValues();
  std::vector<StepOp> ops;
  for (StepOp& op : program.ops) {
    OperatorDef& def = op.def;
    const bool is_product = def.type() == "FC" || def.type() == "FCTransposed";
    const bool packs = (is_product || IsWeightGradient(def)) && !varying.contains(def.input(1)) &&
                       varying.contains(def.output(0));
    if (packs && is_product) op = AsStepProduct(std::move(op));
    const int dx = IntegerArgument(def, "no_bias", 0) != 0 ? 1 : 2;
    if (packs && !is_product && def.output_size() == dx + 1) {
      ops.push_back(AsStepProduct(op));
      ops.back().def.mutable_output()->DeleteSubrange(0, dx);
      def.mutable_output()->RemoveLast();
    }
    ops.push_back(std::move(op));
  }
  program.ops = std::move(ops);
  program.DropUnused();
}

// Which operator needs the results of which, in the same step or through a buffer in a later one.
class StepGraph {
 public:
  struct Reader {
    size_t op;
    bool through_buffer;
  };

  explicit StepGraph(const StepProgram& program) : readers_(program.ops.size()) {
    NameMap<const StepLink*> links;
    for (const StepLink& link : program.links) links[link.value] = &link;
    NameMap<size_t> writers;
    std::map<size_t, std::vector<size_t>> buffer_writers;
    std::vector<std::pair<size_t, size_t>> buffer_readers;
    for (size_t i = 0; i < program.ops.size(); ++i) {
      for (const std::string& value : program.ops[i].def.input()) {
        if (writers.contains(value)) {
          readers_[writers.at(value)].push_back({i, false});
        } else if (links.contains(value) && links.at(value)->use == StepLink::kRead) {
          buffer_readers.emplace_back(links.at(value)->buffer, i);
        }
      }
      for (const std::string& value : program.ops[i].def.output()) {
        writers[value] = i;
        if (links.contains(value)) buffer_writers[links.at(value)->buffer].push_back(i);
      }
    }
    for (const auto& [buffer, reader] : buffer_readers) {
      for (const size_t writer : buffer_writers[buffer]) readers_[writer].push_back({reader, true});
    }
  }

  // An operator is listed once for each input that it takes from `op`.
  const std::vector<Reader>& ReadersOf(size_t op) const { return readers_[op]; }

  bool IsOnCycle(size_t op) const {
    std::vector<bool> seen(readers_.size());
    for (std::vector<size_t> pending = {op}; !pending.empty() && !seen[op];) {
      const size_t next = pending.back();
      pending.pop_back();
      for (const Reader& reader : readers_[next]) {
        if (!seen[reader.op]) pending.push_back(reader.op);
        seen[reader.op] = true;
      }
    }
    return seen[op];
  }

 private:
  std::vector<std::vector<Reader>> readers_;
};

class StepScheduler {
 public:
  explicit StepScheduler(StepProgram& program)
      : ops_(program.ops),
        graph_(program),
        varying_(program.VaryingValues()),
        wanted_(program.kept),
        batched_(ops_.size()),
        fused_(ops_.size()) {
    for (const StepLink& link : program.links) {
      wanted_.insert(link.value);
      if (link.window == StepLink::kWhole) totals_.insert(link.value);
    }
  }

  std::vector<StepStage> Stages() {
    constexpr size_t kMaxOperators = 1000;  // The search for cycles takes quadratic time.
    if (ops_.size() <= kMaxOperators && std::ranges::none_of(ops_, &StepOp::has_effects))
      FindBatched();
    const std::vector<int> levels = Levels();
    FuseSums(levels);
    std::map<int, StepStage> stages;
    for (size_t i = 0; i < ops_.size(); ++i) {
      if (fused_[i]) continue;
      const bool invariant = ops_[i].pure && !varying_.contains(ops_[i].def.output(0));
      StepStage& stage = stages[invariant ? -1 : levels[i]];
      if (!invariant) stage.kind = batched_[i] ? StepStage::kBatched : StepStage::kLoop;
      stage.ops.push_back(std::move(ops_[i]));
    }
    std::vector<StepStage> in_order;
    in_order.reserve(stages.size());
    for (auto& [level, stage] : stages) in_order.push_back(std::move(stage));
    return in_order;
  }

 private:
  // Whether joining the values of all steps just gives the product more rows.
  bool MultipliesVaryingRows(const OperatorDef& def) const {
    const bool takes_dy = IsWeightGradient(def) || IntegerArgument(def, "gradient", 0) != 0;
    return IntegerArgument(def, "axis", 1) >= 1 && varying_.contains(def.input(0)) &&
           !varying_.contains(def.input(1)) &&
           (def.input_size() < 3 || varying_.contains(def.input(2)) == takes_dy);
  }

  bool IsOnlySummedOverSteps(size_t op) const {
    const auto adds_to_total = [&](const StepGraph::Reader& reader) {
      return totals_.contains(ops_[reader.op].def.input(0));
    };
    const auto is_wanted = [&](const std::string& value) { return wanted_.contains(value); };
    return std::ranges::all_of(graph_.ReadersOf(op), adds_to_total) &&
           std::ranges::none_of(ops_[op].def.output(), is_wanted);
  }

  void FindBatched() {
    for (size_t i = 0; i < ops_.size(); ++i) {
      const OperatorDef& def = ops_[i].def;
      if (def.type() == kStepProduct) {
        batched_[i] = MultipliesVaryingRows(def) && !graph_.IsOnCycle(i);
      } else if (IsWeightGradient(def) && MultipliesVaryingRows(def) && IsOnlySummedOverSteps(i)) {
        batched_[i] = true;
        for (const StepGraph::Reader& reader : graph_.ReadersOf(i)) batched_[reader.op] = true;
      }
    }
  }

  // The earliest stage of each operator. Loops are even and batched stages odd. This ends because
  // no batched operator is on a cycle.
  std::vector<int> Levels() const {
    std::vector<int> levels(batched_.begin(), batched_.end());
    for (bool changed = true; std::exchange(changed, false);) {
      for (size_t i = 0; i < ops_.size(); ++i) {
        for (const auto& [reader, through_buffer] : graph_.ReadersOf(i)) {
          int level = levels[i] + (through_buffer && batched_[i] ? 1 : 0);
          if ((level % 2 == 1) != batched_[reader]) ++level;
          changed |= level > levels[reader];
          levels[reader] = std::max(levels[reader], level);
        }
      }
    }
    return levels;
  }

  // A product in a loop takes the place of the Sum that alone reads it, and adds as it stores.
  void FuseSums(const std::vector<int>& levels) {
    std::vector<bool> adds(ops_.size());
    for (size_t i = 0; i < ops_.size(); ++i) {
      const std::vector<StepGraph::Reader>& readers = graph_.ReadersOf(i);
      if (ops_[i].def.type() != kStepProduct || batched_[i] || adds[i] || readers.size() != 1 ||
          wanted_.contains(ops_[i].def.output(0)))
        continue;
      const size_t reader = readers[0].op;
      const OperatorDef& sum = ops_[reader].def;
      if (sum.type() != "Sum" || sum.input_size() != 2 || levels[reader] != levels[i]) continue;
      StepOp product = ops_[i];
      product.def.add_input(sum.input(sum.input(0) == product.def.output(0) ? 1 : 0));
      product.def.set_output(0, sum.output(0));
      ResetArgument(product.def, "adds").set_i(1);
      product.label += "+Sum";
      ops_[reader] = std::move(product);
      fused_[i] = adds[reader] = true;
    }
  }

  std::vector<StepOp>& ops_;
  StepGraph graph_;
  NameSet<> varying_;
  NameSet<> wanted_;  // The values that are kept or linked.
  NameSet<> totals_;
  std::vector<bool> batched_;
  std::vector<bool> fused_;
};

}  // namespace

std::vector<StepStage> ScheduleSteps(StepProgram program) {
  UsePackedProducts(program);
  return StepScheduler(program).Stages();
}

}  // namespace doppio::internal
