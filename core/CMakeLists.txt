# A directory may include only those added before it. scripts/check_includes.py reads this order.

add_subdirectory(util)
if(NOT SOMD_SERVER)
  return() # The client needs nothing else.
endif()

find_package(Eigen3 CONFIG REQUIRED GLOBAL)
find_package(hwy CONFIG REQUIRED GLOBAL)
find_package(TBB CONFIG REQUIRED GLOBAL)

# These let the compiler vectorize loops with square roots and selects. No result changes.
add_compile_options(-fno-math-errno -fno-trapping-math $<$<CONFIG:Release>:-O3>)

if(SOMD_SANITIZE MATCHES address) # The statistical tests run far longer than this takes to compile.
  add_compile_options(-O2)
endif()

# The kernels keep arrays of vectors, which requires vectors of a fixed size.
add_library(som_highway INTERFACE)
target_link_libraries(som_highway INTERFACE hwy::hwy)
target_compile_definitions(som_highway INTERFACE
  "HWY_DISABLED_TARGETS=(HWY_SSSE3|HWY_SVE|HWY_SVE2|HWY_SVE_256|HWY_SVE2_128|HWY_RVV)")

add_subdirectory(base)
add_subdirectory(simd)
add_subdirectory(features)
add_subdirectory(search)
add_subdirectory(model)
add_subdirectory(inference)
add_subdirectory(io)
add_subdirectory(dataset)
add_subdirectory(training)
add_subdirectory(monitoring)
add_subdirectory(clustering)
add_subdirectory(visualization)
