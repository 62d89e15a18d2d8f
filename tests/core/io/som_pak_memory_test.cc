#include "core/io/som_pak_memory.h"

#include <gtest/gtest.h>

#include <format>
#include <string>

#include "core/io/som_pak.h"
#include "core/model/model.h"

namespace som {
namespace {

TEST(SomPakMemoryTest, ExportEstimateIsAtLeastTwiceTextSize) {
  for (const std::string& label : {std::string(), std::string(256, '=')}) {
    std::string text = "2 rect 10 10\n";
    for (int cell = 0; cell < 100; ++cell) {
      text += std::format("-{0}.123456789e-7 -{0}.987654321e-7 {1}\n", cell, label);
    }
    const Model model = ImportCod(text).value();
    EXPECT_GE(EstimateCodExportBytes(model), 2 * ExportCod(model).text.size());
  }
}

}  // namespace
}  // namespace som
