#include "doppio/runtime/profile/step_names.h"

#include "doppio/base/error.h"
#include "doppio/base/lists.h"
#include "doppio/base/text.h"
#include "doppio/runtime/profile/text_table.h"

namespace doppio::internal {
namespace {

// Whether a part is found in all kinds of fused step.
bool TellsLittle(std::string_view part) {
  constexpr std::string_view kCommon[] = {"Add",     "Alias",      "Cast",   "Concat", "Div",
                                          "Expand",  "ExpandDims", "Gather", "Mul",    "Scale",
                                          "Reshape", "Shape",      "Slice",  "Split",  "Squeeze",
                                          "Sub",     "Transpose",  "Where"};
  return Contains(kCommon, part) || part.ends_with("QuantizeLinear") || part == "DequantizeLinear";
}

std::string CommonFolder(const std::vector<std::string>& names) {
  std::string_view common = names.size() > 1 ? std::string_view(names[0]) : "";
  for (const std::string& name : names)
    common = common.substr(0, std::ranges::mismatch(common, name).in1 - common.begin());
  return std::string(common.substr(0, common.rfind('/') + 1));
}

}  // namespace

std::string ShortenedType(const std::string& type, size_t max_width) {
  const std::vector<std::string> parts = SplitList(type, '+');
  if (type.size() <= max_width || parts.size() < 2) return Shortened(type, max_width);
  const bool any_tells = !std::ranges::all_of(parts, TellsLittle);
  std::vector<std::string> kept;
  const auto text = [&] {
    const size_t others = parts.size() - kept.size();
    return Join(kept, "+") + (others > 0 ? fmt::format("+{}", others) : "");
  };
  for (const std::string& part : parts) {
    if (Contains(kept, part) || (any_tells && TellsLittle(part))) continue;
    kept.push_back(part);
    if (kept.size() > 1 && text().size() > max_width) kept.pop_back();
  }
  return Shortened(text(), max_width);
}

std::string NamesText(const std::vector<std::string>& names, size_t max_width) {
  const std::string folder = CommonFolder(names);
  std::string list;
  std::string text;
  for (size_t i = 0; i < names.size(); ++i) {
    list += (i > 0 ? ", " : "") + names[i].substr(folder.size());
    const size_t others = names.size() - i - 1;
    std::string longer = others > 0 ? fmt::format("{}, {} more", list, others) : list;
    if (!folder.empty()) longer = fmt::format("{}{{{}}}", folder, longer);
    if (i > 0 && longer.size() > max_width) break;
    text = std::move(longer);
  }
  return Shortened(text, max_width);
}

}  // namespace doppio::internal
