#pragma once

#include <google/protobuf/text_format.h>
#include <gtest/gtest.h>

#include <cstddef>
#include <string>

namespace som {

inline constexpr std::size_t kMaxColumnCount = 4;

template <typename Message>
Message ParseTextProto(const std::string& text) {
  Message message;
  EXPECT_TRUE(google::protobuf::TextFormat::ParseFromString(text, &message));
  return message;
}

}  // namespace som
