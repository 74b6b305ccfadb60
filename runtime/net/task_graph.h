// Internal: which of a net's steps must wait for which.
#pragma once

#include <span>
#include <vector>

#include "doppio/runtime/net/step.h"

namespace doppio::internal {

// Running the steps in any order that respects the edges gives the results of the net's own. Every
// edge leads to a later step. A workspace op may touch any blob, so it is a barrier.
class TaskGraph {
 public:
  struct Node {
    std::vector<int> before;
    std::vector<int> after;
    // A step's level is the length of the longest path to it. Steps of one level are independent.
    int index_in_level = 0;
    bool shares_level = false;
  };

  TaskGraph(const NetDef& def, std::span<const Step> steps, BlobTable& blobs);

  std::span<const Node> nodes() const { return nodes_; }

  // Whether any two steps are independent.
  bool branches() const;

  // The chain of steps that takes longest, given the time of each.
  std::vector<int> CriticalPath(std::span<const double> times) const;

 private:
  void AssignLevels();

  std::vector<Node> nodes_;
};

}  // namespace doppio::internal
