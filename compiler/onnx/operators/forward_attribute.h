// Internal: for operators whose arguments mean the same as ONNX's attributes.
#pragma once

#include "doppio/compiler/onnx/node.h"

namespace doppio::onnx {

// Adds the attribute to `args` if the node has it, by default under its own name.
template <class T>
void ForwardAttribute(Node& node, std::string_view attribute, Args& args,
                      std::string_view argument = {}) {
  std::optional<T> value = node.FindAttribute<T>(attribute);
  if (!value) return;
  Arg& arg = args.emplace_back();
  arg.name = argument.empty() ? attribute : argument;
  arg.value.emplace<T>(std::move(*value));
}

}  // namespace doppio::onnx
