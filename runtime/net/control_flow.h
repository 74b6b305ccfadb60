// Internal: the structure of While and Do, for those who analyse a net without running it.
#pragma once

#include <array>
#include <span>
#include <string_view>

#include "doppio/runtime/net/dataflow.h"

namespace doppio::internal {

inline bool IsWhile(const OperatorDef& op) { return op.type() == "While"; }
inline bool IsDo(const OperatorDef& op) { return op.type() == "Do"; }

// The arguments of a While, in the order in which they first run.
inline constexpr std::array<const char*, 3> kWhileNets = {"init_net", "cond_net", "loop_net"};

// An absent net is empty.
const NetDef& NetArgument(const OperatorDef& op, std::string_view name);
// Adds it if it is absent.
Argument& MutableArgument(OperatorDef& op, std::string_view name);

// A blob outside a Do, and what the Do's net calls it. All the net's other blobs are its own.
struct Binding {
  std::string inner;
  std::string outer;
  bool is_output;
};

// `positions` count the inputs and then the outputs, both without the scope. Those out of range are
// left out.
std::vector<Binding> BindingsOf(const BlobNames& blobs, std::span<const std::string> inner,
                                std::span<const int64_t> positions);
std::vector<Binding> BindingsOf(const OperatorDef& op);

// Binds one more blob of a Do, under its own name.
void AddBinding(OperatorDef& op, const std::string& blob, bool is_output);

}  // namespace doppio::internal
