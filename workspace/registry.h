// Internal: the one registry of the process.
#pragma once

#include "doppio/runtime/op/registry.h"

namespace doppio::internal {

// Starts with the built-in operators, on first use, so nothing runs before main.
Registry& GlobalRegistry();

// The built-in operators of this layer. Most are workspace ops; see runtime/net/workspace_op.h.
std::span<const OpEntry> FileOps();
std::span<const OpEntry> InputOps();
std::span<const OpEntry> ControlOps();
std::span<const OpEntry> BlockOps();
std::span<const OpEntry> LoopOps();
std::span<const OpEntry> RecurrentOps();
std::span<const OpEntry> TapeOps();
std::span<const OpEntry> QueueOps();
std::span<const OpEntry> CounterOps();
std::span<const OpEntry> IndexOps();
std::span<const OpEntry> CollectiveOps();

}  // namespace doppio::internal
