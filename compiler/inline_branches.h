// Internal: replaces an If by the branch that it is sure to take, before a net is compiled. The
// passes, the arena and the profile then treat those operators like any others.
#pragma once

#include "doppio/runtime/net/net.h"

namespace doppio::internal {

// An input that is itself the condition of an If, such as a decoder's use_cache_branch. A net is
// worth compiling for each of its two values.
struct BranchFlag {
  std::string name;
  bool value;
};

// Nothing unless `view` is one bool in the CPU's memory.
std::optional<bool> FlagValue(const TensorView& view);

// The first such among `inputs`, which have been fed to `blobs`.
std::optional<BranchFlag> FindBranchFlag(const NetDef& net, const Names& inputs, BlobTable& blobs);

// Inlines each If whose condition follows from the weights, from ranks and from `flag`. Returns
// nothing if there is none. `net` has passed CheckNet, and so has the result.
std::optional<NetDef> InlineBranches(const NetDef& net, Names inputs,
                                     const std::optional<BranchFlag>& flag, Environment& host);

}  // namespace doppio::internal
