// Internal: the types and shapes that a run would give, without running.
#pragma once

#include <map>
#include <string>

#include "doppio/proto/doppio.pb.h"
#include "doppio/runtime/net/blob_table.h"
#include "doppio/runtime/op/registry.h"

namespace doppio::internal {

// The contract is that of Workspace::InferShapes.
std::map<std::string, TensorSpec> InferShapes(const NetDef& net,
                                              const std::map<std::string, TensorSpec>& given,
                                              BlobTable& blobs, const Registry& registry);

}  // namespace doppio::internal
