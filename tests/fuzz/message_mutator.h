#pragma once

#include <google/protobuf/message.h>

#include "tests/fuzz/fuzzer.h"

namespace som {

// Sets, clears, adds or removes one value of `message`, at any depth. Unlike a byte-level mutation,
// the result still parses, so it reaches the validation after the parser.
void MutateRandomField(Fuzzer& fuzzer, google::protobuf::Message& message);

}  // namespace som
