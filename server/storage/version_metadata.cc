#include "server/storage/version_metadata.h"

namespace som::server {

v1::Origin ToProto(Origin value) {
  switch (value) {
    case Origin::kTrained:
      return v1::ORIGIN_TRAINED;
    case Origin::kImported:
      return v1::ORIGIN_IMPORTED;
    case Origin::kLearned:
      return v1::ORIGIN_LEARNED;
    case Origin::kRecalibrated:
      return v1::ORIGIN_RECALIBRATED;
  }
  return {};
}

}  // namespace som::server
