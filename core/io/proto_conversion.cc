#include "core/io/proto_conversion.h"

namespace som {

v1::Grid ToProto(const Grid& grid) {
  v1::Grid message;
  message.set_width(grid.width);
  message.set_height(grid.height);
  message.set_lattice(ToProto(grid.lattice));
  message.set_wrap_x(grid.wrap_x);
  message.set_wrap_y(grid.wrap_y);
  return message;
}

v1::Schedule ToProto(const Schedule& schedule) {
  v1::Schedule message;
  message.set_start(schedule.start);
  message.set_end(schedule.end);
  message.set_decay(ToProto(schedule.decay));
  return message;
}

v1::Lattice ToProto(Lattice value) {
  switch (value) {
    case Lattice::kRect:
      return v1::LATTICE_RECT;
    case Lattice::kHex:
      return v1::LATTICE_HEX;
  }
  return {};
}

v1::Algorithm ToProto(Algorithm value) {
  switch (value) {
    case Algorithm::kBatch:
      return v1::ALGORITHM_BATCH;
    case Algorithm::kOnline:
      return v1::ALGORITHM_ONLINE;
    case Algorithm::kCompetitive:
      return v1::ALGORITHM_COMPETITIVE;
  }
  return {};
}

v1::Metric ToProto(Metric value) {
  switch (value) {
    case Metric::kEuclidean:
      return v1::METRIC_EUCLIDEAN;
    case Metric::kCosine:
      return v1::METRIC_COSINE;
    case Metric::kManhattan:
      return v1::METRIC_MANHATTAN;
  }
  return {};
}

v1::Scaling ToProto(Scaling value) {
  switch (value) {
    case Scaling::kZScore:
      return v1::SCALING_ZSCORE;
    case Scaling::kNone:
      return v1::SCALING_NONE;
    case Scaling::kMinMax:
      return v1::SCALING_MINMAX;
    case Scaling::kRobust:
      return v1::SCALING_ROBUST;
  }
  return {};
}

v1::Neighbourhood ToProto(NeighbourhoodShape value) {
  switch (value) {
    case NeighbourhoodShape::kGaussian:
      return v1::NEIGHBOURHOOD_GAUSSIAN;
    case NeighbourhoodShape::kCutGaussian:
      return v1::NEIGHBOURHOOD_CUT_GAUSSIAN;
    case NeighbourhoodShape::kBubble:
      return v1::NEIGHBOURHOOD_BUBBLE;
  }
  return {};
}

v1::Decay ToProto(Decay value) {
  switch (value) {
    case Decay::kLinear:
      return v1::DECAY_LINEAR;
    case Decay::kExponential:
      return v1::DECAY_EXPONENTIAL;
    case Decay::kInverse:
      return v1::DECAY_INVERSE;
    case Decay::kConstant:
      return v1::DECAY_CONSTANT;
  }
  return {};
}

v1::Start ToProto(Initialization value) {
  switch (value) {
    case Initialization::kPrincipalPlane:
      return v1::START_PRINCIPAL_PLANE;
    case Initialization::kSampledRows:
      return v1::START_SAMPLED_ROWS;
    case Initialization::kRandomValues:
      return v1::START_RANDOM_VALUES;
    case Initialization::kInitialCodebook:
      return v1::START_GIVEN_CELLS;
    case Initialization::kModel:
      return v1::START_MODEL;
  }
  return {};
}

v1::RowOrder ToProto(RowOrder value) {
  switch (value) {
    case RowOrder::kRandom:
      return v1::ROW_ORDER_RANDOM;
    case RowOrder::kSequential:
      return v1::ROW_ORDER_SEQUENTIAL;
  }
  return {};
}

v1::ScoreMethod ToProto(ScoreMethod value) {
  switch (value) {
    case ScoreMethod::kCombined:
      return v1::SCORE_METHOD_COMBINED;
    case ScoreMethod::kDistance:
      return v1::SCORE_METHOD_DISTANCE;
    case ScoreMethod::kRarity:
      return v1::SCORE_METHOD_RARITY;
    case ScoreMethod::kLocal:
      return v1::SCORE_METHOD_LOCAL;
  }
  return {};
}

v1::Transform ToProto(Transform value) {
  switch (value) {
    case Transform::kNone:
      return v1::TRANSFORM_NONE;
    case Transform::kLog:
      return v1::TRANSFORM_LOG;
  }
  return {};
}

}  // namespace som
