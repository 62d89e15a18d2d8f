#pragma once

#include <cstddef>
#include <string_view>

#include "core/model/model.h"

namespace som {

// Returns an upper bound on the peak memory use of ExportCod.
std::size_t EstimateCodExportBytes(const Model& model);

// Returns an upper bound on the peak memory use of ImportCod, including `text`.
std::size_t EstimateCodImportBytes(std::string_view text);

}  // namespace som
