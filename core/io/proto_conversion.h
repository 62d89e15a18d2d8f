#pragma once

// Conversions of the value types that both the API and the model file contain.

#include <optional>
#include <type_traits>

#include "core/model/model.h"
#include "som/v1/model.pb.h"
#include "som/v1/settings.pb.h"

namespace som {

v1::Grid ToProto(const Grid& grid);
v1::Schedule ToProto(const Schedule& schedule);

// Each is an exhaustive switch, so a new enumerator does not compile until it has a protobuf value.
// They return the unspecified value, 0, for anything that is not an enumerator.
v1::Lattice ToProto(Lattice value);
v1::Algorithm ToProto(Algorithm value);
v1::Metric ToProto(Metric value);
v1::Scaling ToProto(Scaling value);
v1::Neighbourhood ToProto(NeighbourhoodShape value);
v1::Decay ToProto(Decay value);
v1::Start ToProto(Initialization value);
v1::RowOrder ToProto(RowOrder value);
v1::ScoreMethod ToProto(ScoreMethod value);
v1::Transform ToProto(Transform value);

template <typename Enum>
using ProtoEnum = decltype(ToProto(Enum()));

// Inverts ToProto, for any enum that has an overload and consecutive values from 0. Returns nullopt
// if `value` is unspecified or unknown.
template <typename Enum>
std::optional<Enum> FromProto(ProtoEnum<Enum> value) {
  for (std::underlying_type_t<Enum> i = 0; ToProto(Enum{i}) != 0; ++i) {
    if (ToProto(Enum{i}) == value) return Enum{i};
  }
  return std::nullopt;
}

}  // namespace som
