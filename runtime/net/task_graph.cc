#include "doppio/runtime/net/task_graph.h"

#include <numeric>
#include <unordered_map>

namespace doppio::internal {

TaskGraph::TaskGraph(const NetDef& def, std::span<const Step> steps, BlobTable& blobs)
    : nodes_(steps.size()) {
  struct Uses {
    int writer = -1;
    std::vector<int> readers;  // Since then.
  };
  std::unordered_map<const Blob*, Uses> uses;
  int last_barrier = -1;
  for (int step = 0; step < std::ssize(steps); ++step) {
    std::vector<int>& before = nodes_[step].before;
    const auto read = [&](const Blob* blob) {
      before.push_back(uses[blob].writer);
      uses[blob].readers.push_back(step);
    };
    for (const Blob* blob : steps[step].inputs()) read(blob);
    for (const std::string& name : def.op(step).control_input()) {
      if (const Blob* blob = blobs.Find(name)) read(blob);
    }
    for (const Blob* blob : steps[step].outputs()) {
      const Uses earlier = std::exchange(uses[blob], {step});
      before.push_back(earlier.writer);
      before.insert(before.end(), earlier.readers.begin(), earlier.readers.end());
    }

    std::erase_if(before, [&](int other) { return other <= last_barrier || other == step; });
    if (steps[step].op().is_workspace_op()) {
      before.resize(step - last_barrier - 1);
      std::iota(before.begin(), before.end(), last_barrier + 1);
    }
    if (before.empty() && last_barrier >= 0) before = {last_barrier};
    if (steps[step].op().is_workspace_op()) last_barrier = step;

    std::ranges::sort(before);
    before.erase(std::unique(before.begin(), before.end()), before.end());
    for (const int other : before) nodes_[other].after.push_back(step);
  }
  AssignLevels();
}

void TaskGraph::AssignLevels() {
  std::vector<int> levels(nodes_.size());
  std::vector<int> widths(nodes_.size());
  for (size_t i = 0; i < nodes_.size(); ++i) {
    for (const int other : nodes_[i].before) levels[i] = std::max(levels[i], levels[other] + 1);
    nodes_[i].index_in_level = widths[levels[i]]++;
  }
  for (size_t i = 0; i < nodes_.size(); ++i) nodes_[i].shares_level = widths[levels[i]] > 1;
}

bool TaskGraph::branches() const { return std::ranges::any_of(nodes_, &Node::shares_level); }

std::vector<int> TaskGraph::CriticalPath(std::span<const double> times) const {
  std::vector<double> ends(nodes_.size());
  std::vector<int> previous(nodes_.size(), -1);
  int last = -1;
  const auto later = [&](int a, int b) { return a < 0 || ends[b] >= ends[a] ? b : a; };
  for (int i = 0; i < std::ssize(nodes_); ++i) {
    for (const int other : nodes_[i].before) previous[i] = later(previous[i], other);
    ends[i] = times[i] + (previous[i] < 0 ? 0 : ends[previous[i]]);
    last = later(last, i);
  }
  std::vector<int> path;
  for (; last >= 0; last = previous[last]) path.push_back(last);
  return {path.rbegin(), path.rend()};
}

}  // namespace doppio::internal
