# A directory may include only those added before it. scripts/check_includes.py reads this order.

add_subdirectory(lib)
if(NOT PROJECT_IS_TOP_LEVEL)
  if(NOT SOMD_SERVER) # The rest of core/util needs utfcpp, which the library does not.
    set_property(TARGET som_util PROPERTY SOURCES ${PROJECT_SOURCE_DIR}/core/util/status.cc)
  endif()
  return() # A project that embeds this one needs only the library.
endif()
add_subdirectory(table)
add_subdirectory(cli_common)
add_subdirectory(cli)
