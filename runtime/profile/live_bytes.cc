#include "doppio/runtime/profile/live_bytes.h"

#include <numeric>
#include <unordered_map>
#include <unordered_set>

namespace doppio::internal {
namespace {

// Memory that holds a value, with its views and whatever is computed over it in place.
struct Lifetime {
  size_t bytes;
  size_t first_step;
  size_t last_step;
};

// The input whose memory `output` uses, if any.
const Blob* SharedInput(const Step& step, const Blob& output) {
  const void* data = output.tensor().data();
  for (const Blob* input : step.inputs()) {
    if (data != nullptr && input->tensor().data() == data) return input;
  }
  return nullptr;
}

std::vector<Lifetime> LifetimesOf(Net& net, std::span<const std::string> outputs) {
  std::vector<Lifetime> lifetimes;
  // Each blob's current value. Nothing for a weight or an input, or a view of one.
  std::unordered_map<const Blob*, std::optional<size_t>> current;
  std::unordered_set<const Blob*> unread;
  const auto extend = [&](const Blob* blob, size_t step) {
    if (const std::optional<size_t> index = current[blob]) lifetimes[*index].last_step = step;
  };
  for (size_t position = 0; position < net.steps().size(); ++position) {
    const Step& step = net.steps()[position];
    for (const Blob* input : step.inputs()) {
      extend(input, position);
      unread.erase(input);
    }
    const std::vector<TensorSpec> specs = step.OutputSpecs();
    for (size_t i = 0; i < specs.size(); ++i) {
      const Blob* output = step.outputs()[i];
      unread.insert(output);
      const Blob* input = SharedInput(step, *output);
      const bool resized =
          input == output && current[input] && lifetimes[*current[input]].bytes != specs[i].bytes();
      if (input != nullptr && !resized) {
        current[output] = current[input];
      } else {
        current[output] = lifetimes.size();
        lifetimes.push_back({specs[i].bytes(), position, position});
      }
    }
  }
  const size_t end = net.steps().size() - 1;
  for (const std::string& name : outputs) extend(net.environment().blobs->Find(name), end);
  if (const bool compiled = net.LabelOf(0).source_positions.has_value(); !compiled) {
    for (const Blob* blob : unread) extend(blob, end);
  }
  return lifetimes;
}

}  // namespace

std::vector<size_t> LiveBytes(Net& net, std::span<const std::string> outputs) {
  if (net.steps().empty()) return {};
  std::vector<int64_t> changes(net.steps().size() + 1);
  for (const auto& [bytes, first_step, last_step] : LifetimesOf(net, outputs)) {
    changes[first_step] += static_cast<int64_t>(bytes);
    changes[last_step + 1] -= static_cast<int64_t>(bytes);
  }
  std::vector<size_t> live(net.steps().size());
  std::partial_sum(changes.begin(), changes.end() - 1, live.begin());
  return live;
}

}  // namespace doppio::internal
