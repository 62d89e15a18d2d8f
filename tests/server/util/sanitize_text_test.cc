#include "server/util/sanitize_text.h"

#include <gtest/gtest.h>

#include <string>

namespace som::server {
namespace {

TEST(SanitizeTextTest, PreservesValidUtf8) {
  EXPECT_EQ(SanitizeText("größe \"温度\" 🌡"), "größe \"温度\" 🌡");
}

TEST(SanitizeTextTest, EscapesControlCharactersAndInvalidUtf8) {
  EXPECT_EQ(SanitizeText("a\n\x1b[0m\xc2\x9b"), R"(a\x0a\x1b[0m\xc2\x9b)");
  EXPECT_EQ(SanitizeText("\xff\xc0\xaf\xed\xa0\x80\xe6\xb8"),
            R"(\xff\xc0\xaf\xed\xa0\x80\xe6\xb8)");
}

TEST(SanitizeTextTest, TruncatesMiddleAtCharacterBoundaries) {
  std::string text = "<";
  for (int i = 0; i < 1000; ++i) text += "温";
  EXPECT_EQ(SanitizeText(text + ">", 16), "<温温...温温温>");
}

}  // namespace
}  // namespace som::server
