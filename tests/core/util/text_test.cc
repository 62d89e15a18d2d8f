#include "core/util/text.h"

#include <gtest/gtest.h>

namespace som {
namespace {

TEST(TextTest, EscapesControlCharactersAndInvalidUtf8) {
  EXPECT_EQ(EscapeControlCharacters("café 日本 😀"), "café 日本 😀");
  EXPECT_EQ(EscapeControlCharacters("\a\n\xC2\x9B\x9B"), "\\x07\\x0a\\xc2\\x9b\\x9b");
  EXPECT_EQ(EscapeControlCharacters("\xC0\x9B\xED\xA0\x80\xE2\x80"),
            "\\xc0\\x9b\\xed\\xa0\\x80\\xe2\\x80");
}

TEST(TextTest, EscapeUnprintableEscapesControlsAndNoncharactersButNotPunctuation) {
  EXPECT_EQ(EscapeUnprintable("\x1b[2J\n\x7f\xc2\x9b\xff\xef\xbf\xbf"),
            R"(\u{1b}[2J\n\u{7f}\u{9b}\x{ff}\u{ffff})");
  EXPECT_EQ(EscapeUnprintable(R"(größe 温度 a,"b" c:\x)"), R"(größe 温度 a,"b" c:\x)");
}

}  // namespace
}  // namespace som
