// Internal: which of a net's steps must wait for which.
#pragma once

#include <span>
#include <vector>

#include "doppio/runtime/net/step.h"

namespace doppio::internal {

// Any order that keeps its edges reads and leaves the values that the net's own order does. Every
// edge leads to a later step. An action may touch any blob, so all else comes before it or after.
class TaskGraph {
 public:
  struct Node {
    std::vector<int> before;
    std::vector<int> after;
    // Its number among the steps that are as far from the start, and whether there are others.
    int seat = 0;
    bool has_peers = false;
  };

  TaskGraph(const NetDef& def, std::span<const Step> steps, BlobTable& blobs);

  std::span<const Node> nodes() const { return nodes_; }

  // Whether any two steps are independent.
  bool branches() const;

  // The chain of steps that takes longest, given the time of each.
  std::vector<int> CriticalPath(std::span<const double> times) const;

 private:
  void Seat();

  std::vector<Node> nodes_;
};

}  // namespace doppio::internal
