#include "doppio/compiler/arena.h"

#include <set>
#include <unordered_map>

namespace doppio::internal {
namespace {

// Hands out the tightest gap, and grows only if none is wide enough.
class FreeList {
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

// The operator may read the memory of `owner` under several names, and must allow it for each.
bool MayOverwrite(const CompiledGraph& graph, const SpecsByName& specs, const ParsedOp& op,
                  int output, const std::string& owner) {
  for (int i = 0; i < std::ssize(op.inputs()); ++i) {
    const std::string& input = op.inputs()[i];
    if (graph.OwnerOf(input) != owner) continue;
    if (!op.signature().RunsInPlace(output, i) || specs.at(input) != specs.at(op.outputs()[output]))
      return false;
  }
  return true;
}

}  // namespace

ArenaLayout LayOutArena(const CompiledGraph& graph, const SpecsByName& specs) {
  NameMap<const ParsedOp*, std::string_view> last_use;
  for (const ParsedOp& op : graph.ops) {
    for (const std::string& value : op.inputs()) last_use[graph.OwnerOf(value)] = &op;
    for (const std::string& value : op.outputs()) last_use[graph.OwnerOf(value)] = &op;
  }
  for (const std::string& value : graph.outputs) last_use[graph.OwnerOf(value)] = nullptr;

  ArenaLayout layout;
  FreeList free;
  std::unordered_map<std::string_view, size_t> live;  // With their bytes.
  for (size_t index = 0; const ParsedOp& op : graph.ops) {
    const bool outlasts_run = graph.is_shape_arithmetic[index++];
    const auto dies = [&](const std::string& owner) {
      return last_use[owner] == &op && live.contains(owner);
    };
    for (int i = IsView(op) ? 1 : 0; i < std::ssize(op.outputs()); ++i) {
      const std::string& value = op.outputs()[i];
      if (outlasts_run || !NeedsPlace(specs.at(value))) continue;
      const auto donor = std::ranges::find_if(op.inputs(), [&](const std::string& input) {
        return dies(graph.OwnerOf(input)) &&
               MayOverwrite(graph, specs, op, i, graph.OwnerOf(input));
      });
      live[value] = AlignUp(specs.at(value).bytes());
      const bool in_place = donor != op.inputs().end();
      const size_t offset =
          in_place ? layout.offsets.at(graph.OwnerOf(*donor)) : free.Take(live[value]);
      layout.offsets[value] = offset;
      if (in_place) live.erase(graph.OwnerOf(*donor));
    }
    for (const auto* values : {&op.inputs(), &op.outputs()}) {
      for (const std::string& value : *values) {
        const std::string& owner = graph.OwnerOf(value);
        if (dies(owner)) free.Give(layout.offsets.at(owner), live.extract(owner).mapped());
      }
    }
  }
  layout.bytes = free.end();
  return layout;
}

}  // namespace doppio::internal
