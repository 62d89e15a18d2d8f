#pragma once

#include <array>
#include <string_view>

// Keywords shared by the SOM_PAK reader and writer. Each array is indexed by the corresponding
// enum, except kWrapKeywords, which is indexed by `wrap_x + 2 * wrap_y`.
namespace som::som_pak {

inline constexpr std::string_view kNamesPrefix = "#n";
inline constexpr std::string_view kExtensionPrefix = "#somd";

inline constexpr std::array<std::string_view, 2> kLatticeKeywords = {"rect", "hexa"};
inline constexpr std::array<std::string_view, 3> kNeighbourhoodKeywords = {"gaussian", "cutgauss",
                                                                           "bubble"};
inline constexpr std::array<std::string_view, 3> kMetricKeywords = {"euclidean", "cosine",
                                                                    "manhattan"};
inline constexpr std::array<std::string_view, 4> kScalingKeywords = {"zscore", "none", "minmax",
                                                                     "robust"};
inline constexpr std::array<std::string_view, 4> kWrapKeywords = {"none", "x", "y", "xy"};

}  // namespace som::som_pak
