// Internal: the types and shapes that a run would give, without running.
#pragma once

#include <map>
#include <string>

#include "doppio/proto/doppio.pb.h"
#include "doppio/runtime/net/blob_table.h"
#include "doppio/runtime/op/parsed_op.h"

namespace doppio::internal {

// What is not known is missing, or has the dtype kUndefined.
using SpecsByName = NameMap<TensorSpec>;

// The contract is that of Workspace::InferShapes.
SpecsByName InferShapes(const NetDef& net, const std::map<std::string, TensorSpec>& given,
                        BlobTable& blobs, const Registry& registry);

// For a compiled net, whose operators have been parsed. It does not look into nested nets, since
// those still use the user's names for the blobs.
SpecsByName InferShapes(const NetDef& net, std::span<const ParsedOp> ops,
                        const std::map<std::string, TensorSpec>& given, BlobTable& blobs);

}  // namespace doppio::internal
