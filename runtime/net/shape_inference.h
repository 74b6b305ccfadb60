// Internal: the types and shapes that a run would give, without running.
#pragma once

#include <map>
#include <string>
#include <unordered_map>

#include "doppio/proto/doppio.pb.h"
#include "doppio/runtime/net/blob_table.h"
#include "doppio/runtime/op/parsed_op.h"

namespace doppio::internal {

using SpecsByName = std::unordered_map<std::string, TensorSpec>;

// The contract is that of Workspace::InferShapes.
SpecsByName InferShapes(const NetDef& net, const std::map<std::string, TensorSpec>& given,
                        BlobTable& blobs, const Registry& registry);

// For a net whose operators have been parsed.
SpecsByName InferShapes(const NetDef& net, std::span<const ParsedOp* const> ops, BlobTable& blobs);

}  // namespace doppio::internal
