// What a report says of weights that were made up.
#include "doppio/base/text.h"
#include "doppio/runtime/profile/report.h"
#include "doppio/runtime/profile/text_table.h"

namespace doppio::internal {
namespace {

std::string Counted(size_t count, std::string_view noun) {
  return fmt::format("{} {}{}", count, noun, count == 1 ? "" : "s");
}

// Breaks the text between words, and indents the lines after the first as far as the title.
std::string TitledParagraph(std::string_view title, const std::string& text) {
  constexpr size_t kIndent = 9;
  std::string lines;
  std::string line = fmt::format("{:<{}}", title, kIndent);
  for (const std::string& word : SplitList(Printable(text), ' ')) {
    if (line.size() > kIndent && line.size() + 1 + word.size() > kLineWidth) {
      lines += line + "\n";
      line.assign(kIndent, ' ');
    }
    line += " " + word;
  }
  return lines + line + "\n";
}

}  // namespace

std::string RandomWeightsNotice(const Profile::RandomWeights& weights) {
  std::string notice =
      fmt::format("The weights are random: {} with {}.", Counted(weights.tensors, "tensor"),
                  Counted(weights.elements, "element"));
  if (!weights.assumed_sizes.empty()) {
    notice += fmt::format(
        " The net does not state the layers' widths: {} had to be assumed, so these are NOT the "
        "times of the trained model. Give its weights, or its widths with --dim.",
        Counted(weights.assumed_sizes.size(), "size"));
  }
  for (const OperatorProfile::Blob& input : weights.assumed_inputs)
    notice += fmt::format(" '{}' was assumed to be {}; --input_dims sets it.", input.name,
                          ShapesText({input}, 1));
  return notice;
}

std::string RandomWeightsText(const Profile& profile) {
  if (!profile.random_weights) return "";
  const Profile::RandomWeights& weights = *profile.random_weights;
  const bool assumes = !weights.assumed_sizes.empty() || !weights.assumed_inputs.empty();
  return TitledParagraph(assumes ? "warning" : "weights", RandomWeightsNotice(weights)) +
         (weights.assumed_sizes.empty()
              ? ""
              : TitledParagraph("assumed", SizesText(weights.assumed_sizes)));
}

}  // namespace doppio::internal
