#include "doppio/runtime/graph/arena.h"

#include <set>
#include <unordered_map>

namespace doppio::internal {
namespace {

// Hands out the tightest gap, and grows only if none is wide enough.
class Gaps {
 public:
  size_t end() const { return end_; }

  size_t Take(size_t bytes) {
    if (const auto tightest = by_width_.lower_bound({bytes, 0}); tightest != by_width_.end()) {
      const size_t offset = tightest->second;
      if (const size_t width = Remove(offset); width > bytes) Add(offset + bytes, width - bytes);
      return offset;
    }
    const size_t offset = RemoveEndingAt(end_);
    end_ = offset + bytes;
    RequireWithinMemoryCap(end_);
    return offset;
  }

  void Give(size_t offset, size_t bytes) {
    const size_t end = offset + bytes + Remove(offset + bytes);
    const size_t begin = RemoveEndingAt(offset);
    Add(begin, end - begin);
  }

 private:
  void Add(size_t offset, size_t width) {
    widths_[offset] = width;
    by_width_.emplace(width, offset);
  }

  // Returns the width of the gap, or 0 if there is none.
  size_t Remove(size_t offset) {
    const auto gap = widths_.extract(offset);
    if (gap.empty()) return 0;
    by_width_.erase({gap.mapped(), offset});
    return gap.mapped();
  }

  // Returns the start of the gap, or `end` if there is none.
  size_t RemoveEndingAt(size_t end) {
    const auto after = widths_.lower_bound(end);
    if (after == widths_.begin()) return end;
    const auto [offset, width] = *std::prev(after);
    return offset + width == end ? end - Remove(offset) : end;
  }

  std::map<size_t, size_t> widths_;  // By offset.
  std::set<std::pair<size_t, size_t>> by_width_;
  size_t end_ = 0;
};

bool NeedsPlace(const TensorSpec& spec) {
  return spec.dtype != DType::kUndefined && spec.dtype != DType::kString && spec.bytes() > 0;
}

bool MayOverwrite(const ParsedOp& op, int output, const std::string& value) {
  for (int i = 0; i < std::ssize(op.inputs()); ++i) {
    if (op.inputs()[i] == value && !op.signature().RunsInPlace(output, i)) return false;
  }
  return true;
}

}  // namespace

ArenaPlan PlanArena(std::span<const ParsedOp* const> ops, const SpecsByName& specs,
                    std::span<const std::string> outputs) {
  NameMap<const ParsedOp*, std::string_view> last_use;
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
      if (spec == specs.end() || !NeedsPlace(spec->second)) continue;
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
