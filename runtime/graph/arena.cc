#include "doppio/runtime/graph/arena.h"

#include <unordered_map>

namespace doppio::internal {
namespace {

// Hands out the tightest gap, and grows only if none is wide enough.
class Gaps {
 public:
  size_t end() const { return end_; }

  size_t Take(size_t bytes) {
    auto best = gaps_.end();
    for (auto gap = gaps_.begin(); gap != gaps_.end(); ++gap) {
      if (gap->second >= bytes && (best == gaps_.end() || gap->second < best->second)) best = gap;
    }
    if (best == gaps_.end()) {
      const bool ends_in_a_gap =
          !gaps_.empty() && gaps_.rbegin()->first + gaps_.rbegin()->second == end_;
      const size_t offset = ends_in_a_gap ? gaps_.extract(std::prev(gaps_.end())).key() : end_;
      end_ = offset + bytes;
      RequireWithinMemoryCap(end_);
      return offset;
    }
    const auto [offset, width] = *best;
    gaps_.erase(best);
    if (width > bytes) gaps_[offset + bytes] = width - bytes;
    return offset;
  }

  void Give(size_t offset, size_t bytes) {
    if (const auto next = gaps_.extract(offset + bytes)) bytes += next.mapped();
    auto previous = gaps_.lower_bound(offset);
    if (previous != gaps_.begin() && (--previous)->first + previous->second == offset) {
      previous->second += bytes;
    } else {
      gaps_[offset] = bytes;
    }
  }

 private:
  std::map<size_t, size_t> gaps_;  // From offset to width.
  size_t end_ = 0;
};

bool MayOverwrite(const ParsedOp& op, int output, const std::string& value) {
  for (int i = 0; i < std::ssize(op.inputs()); ++i) {
    if (op.inputs()[i] == value && !op.signature().RunsInPlace(output, i)) return false;
  }
  return true;
}

}  // namespace

ArenaPlan PlanArena(std::span<const ParsedOp* const> ops,
                    const std::map<std::string, TensorSpec>& specs,
                    std::span<const std::string> outputs) {
  std::unordered_map<std::string_view, const ParsedOp*> last_use;
  for (const ParsedOp* op : ops) {
    for (const std::string& value : op->inputs()) last_use[value] = op;
    for (const std::string& value : op->outputs()) last_use[value] = op;
  }
  for (const std::string& value : outputs) last_use[value] = nullptr;

  ArenaPlan plan;
  Gaps gaps;
  std::unordered_map<std::string_view, size_t> live;  // With their bytes.
  for (const ParsedOp* op : ops) {
    const auto dies = [&](const std::string& value) {
      return last_use[value] == op && live.contains(value);
    };
    for (int i = 0; i < std::ssize(op->outputs()); ++i) {
      const std::string& value = op->outputs()[i];
      const auto spec = specs.find(value);
      if (spec == specs.end() || spec->second.dtype == DType::kString || spec->second.bytes() == 0)
        continue;
      const auto donor =
          std::find_if(op->inputs().begin(), op->inputs().end(), [&](const std::string& input) {
            return dies(input) && specs.at(input) == spec->second && MayOverwrite(*op, i, input);
          });
      live[value] = AlignUp(spec->second.bytes());
      plan.offsets[value] =
          donor != op->inputs().end() ? plan.offsets.at(*donor) : gaps.Take(live[value]);
      if (donor != op->inputs().end()) live.erase(*donor);
    }
    for (const auto* values : {&op->inputs(), &op->outputs()}) {
      for (const std::string& value : *values) {
        if (dies(value)) gaps.Give(plan.offsets.at(value), live.extract(value).mapped());
      }
    }
  }
  plan.bytes = gaps.end();
  return plan;
}

}  // namespace doppio::internal
