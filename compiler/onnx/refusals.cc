#include "doppio/compiler/onnx/refusals.h"

#include "doppio/base/error.h"
#include "doppio/base/text.h"

namespace doppio::onnx {

void Refusals::Add(const std::string& what, const std::string& name, const std::string& reason) {
  ++refused_.try_emplace({what, reason}, Group{name}).first->second.count;
}

void Refusals::ThrowIfAny() const {
  constexpr size_t kMaxReasons = 20;
  std::vector<std::string> lines;
  std::vector<std::string> types;
  types.reserve(missing_.size());
  for (const auto& [type, count] : missing_) types.push_back(fmt::format("{} ({})", type, count));
  if (!types.empty()) lines.push_back("missing operators: " + internal::Join(types, ", "));
  for (const auto& [key, group] : refused_) {
    const auto& [what, reason] = key;
    const std::string others = group.count > 1 ? fmt::format(" and {} more", group.count - 1) : "";
    lines.push_back(fmt::format("{} '{}'{}: {}", what, group.first, others, reason));
  }
  if (lines.size() > kMaxReasons) {
    lines[kMaxReasons] = fmt::format("and {} other reasons", lines.size() - kMaxReasons);
    lines.resize(kMaxReasons + 1);
  }
  for (std::string& line : lines) line = internal::Printable(line);
  Require(lines.empty(), "the model cannot run:{}{}", lines.size() > 1 ? "\n  " : " ",
          internal::Join(lines, "\n  "));
}

}  // namespace doppio::onnx
