#include "doppio/base/text.h"

#include <gtest/gtest.h>

namespace doppio::internal {
namespace {

TEST(Text, SuggestsOnlyWhatIsNear) {
  const std::vector<std::string_view> known = {"Conv", "ConvGradient", "FC", "Relu"};
  EXPECT_EQ(Suggestion("Cnov", known), "; did you mean 'Conv'?");
  EXPECT_EQ(Suggestion("ReLU", known), "; did you mean 'Relu'?");
  EXPECT_EQ(Suggestion("Transpose", known), "");
  EXPECT_EQ(Suggestion("x", known), "");
  EXPECT_EQ(Suggestion("Conv", {}), "");
}

TEST(Text, SplitListTrimsAndKeepsEmptyPieces) {
  EXPECT_EQ(SplitList(" a, b ,,c,", ','), (std::vector<std::string>{"a", "b", "", "c", ""}));
  EXPECT_TRUE(SplitList(" ", ',').empty());
}

TEST(Text, PrintableEscapesControlCharactersOnly) {
  EXPECT_EQ(Printable("caf\xc3\xa9\n\x1b[2J"), "caf\xc3\xa9\\x0a\\x1b[2J");
}

}  // namespace
}  // namespace doppio::internal
