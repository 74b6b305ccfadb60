#include "doppio/compiler/arena.h"

#include <set>
#include <utility>

namespace doppio::internal {
namespace {

// Hands out the tightest gap, and grows only if none is wide enough.
class FreeList {
 public:
  explicit FreeList(Device device) : on_host_(!device.is_cuda()) {}

  size_t end() const { return end_; }

  size_t Take(size_t bytes) {
    if (const auto tightest = by_width_.lower_bound({bytes, 0}); tightest != by_width_.end()) {
      const size_t offset = tightest->second;
      if (const size_t width = Remove(offset); width > bytes) Add(offset + bytes, width - bytes);
      return offset;
    }
    const size_t offset = RemoveEndingAt(end_);
    Require(!__builtin_add_overflow(offset, bytes, &end_),
            "out of memory: the values are too large");
    if (on_host_) RequireWithinMemoryCap(end_);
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
  bool on_host_;
};

bool NeedsPlace(const TensorSpec& spec) {
  return spec.dtype != DType::kUndefined && spec.dtype != DType::kString && spec.bytes() > 0;
}

// The operator may read the memory of `owner` under several names, and must allow it for each.
bool MayOverwrite(const ParsedOp& op, const NumberedValues::Ports& ports,
                  const NumberedValues& values, std::span<const TensorSpec> specs, int output,
                  int owner) {
  for (int i = 0; i < std::ssize(ports.inputs); ++i) {
    if (values.values[ports.inputs[i]].owner != owner) continue;
    const TensorSpec& from = specs[ports.inputs[i]];
    const TensorSpec& to = specs[ports.outputs[output]];
    if (!op.signature().RunsInPlace(output, i) || from.dtype != to.dtype || from.shape != to.shape)
      return false;
  }
  return true;
}

}  // namespace

ArenaLayout LayOutArena(const CompiledGraph& graph, const NumberedValues& values,
                        std::span<const TensorSpec> specs) {
  ArenaLayout layout;
  layout.offsets.resize(specs.size());
  FreeList free(graph.device);
  std::vector<size_t> live_bytes(specs.size());
  const auto owner_of = [&](int value) { return values.values[value].owner; };
  for (int index = 0; index < std::ssize(values.ops); ++index) {
    const NumberedValues::Ports& ports = values.ops[index];
    const auto dies = [&](int value) {
      return values.values[owner_of(value)].last_use == index && live_bytes[owner_of(value)] > 0;
    };
    for (int i = 0; i < std::ssize(ports.outputs) && !graph.is_shape_arithmetic[index]; ++i) {
      const int value = ports.outputs[i];
      if (owner_of(value) != value || !NeedsPlace(specs[value])) continue;
      const auto donor = std::ranges::find_if(ports.inputs, [&](int input) {
        return dies(input) &&
               MayOverwrite(graph.ops[index], ports, values, specs, i, owner_of(input));
      });
      live_bytes[value] = AlignUp(specs[value].bytes());
      if (donor == ports.inputs.end()) {
        layout.offsets[value] = free.Take(live_bytes[value]);
      } else {
        layout.offsets[value] = layout.offsets[owner_of(*donor)];
        live_bytes[owner_of(*donor)] = 0;
      }
    }
    for (const std::vector<int>* touched : {&ports.inputs, &ports.outputs}) {
      for (const int value : *touched) {
        const int owner = owner_of(value);
        if (dies(value)) free.Give(*layout.offsets[owner], std::exchange(live_bytes[owner], 0));
      }
    }
  }
  layout.bytes = free.end();
  return layout;
}

}  // namespace doppio::internal
