// Internal: checks a net's results against an unoptimised run on the CPU.
#pragma once

#include "doppio/proto/io.h"
#include "doppio/runtime/net/net.h"
#include "doppio/runtime/profile/findings.h"

namespace doppio::internal {

// The relative L2 error of the worst of some outputs, which are on the CPU.
double WorstError(std::span<const Tensor> got, std::span<const Tensor> expected);

class Verifier {
 public:
  // Runs `net` as written on the CPU, over the blobs that `host` has now. It changes none of them.
  Verifier(NetDef net, std::vector<std::string> outputs, Environment& host);

  // Runs `net` once, with any input that it overwrites as it was. `output(i)` then gives a result.
  Accuracy Check(Net& net, const std::function<const Tensor&(size_t)>& output) const;

 private:
  std::vector<std::string> outputs_;
  std::vector<Tensor> expected_;
  std::vector<std::pair<Blob*, Tensor>> overwritten_;
  bool random_ = false;
};

}  // namespace doppio::internal
