# The compiler, its flags and the layout of the build tree.

if(NOT CMAKE_CXX_COMPILER_ID STREQUAL "GNU" OR CMAKE_CXX_COMPILER_VERSION VERSION_LESS 16)
  message(FATAL_ERROR
    "somd requires GCC >= 16, got ${CMAKE_CXX_COMPILER_ID} ${CMAKE_CXX_COMPILER_VERSION}")
endif()

if(PROJECT_IS_TOP_LEVEL AND NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
endif()

set(CMAKE_CXX_STANDARD 23)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF) # clang-tidy cannot read GCC's module flags.
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)

# Debian's Abseil predates GCC 16: it omits <cstdint> and includes a header that now warns.
# These flags propagate to targets that link the client, which may also have C sources.
set(SOMD_ABSEIL_FLAGS "$<$<COMPILE_LANGUAGE:CXX>:SHELL:-include cstdint>" -Wno-cpp)
add_compile_options(-Wall -Wextra -Wshadow -Wno-missing-field-initializers ${SOMD_ABSEIL_FLAGS})
add_compile_options(-Werror=switch) # A new enumerator must be handled by every switch.

if(SOMD_SANITIZE)
  add_compile_options(-fsanitize=${SOMD_SANITIZE} -fno-sanitize-recover=all -fno-omit-frame-pointer)
  add_link_options(-fsanitize=${SOMD_SANITIZE})
endif()
