# Install rules, in three components: programs, library and mpi.

include(CMakePackageConfigHelpers)
include(GNUInstallDirs)

# Older systems lack the GCC 16 runtime libraries, so they are bundled in a private directory.
set(SOMD_RUNTIME_DIR lib/somd)

function(somd_install_program target component)
  set_target_properties(${target} PROPERTIES
    INSTALL_RPATH $ORIGIN/../${SOMD_RUNTIME_DIR}
    INSTALL_RPATH_USE_LINK_PATH ON
    # Otherwise CMake pads the build RPATH with empty entries, which mean the working directory.
    BUILD_WITH_INSTALL_RPATH ON)
  install(TARGETS ${target} COMPONENT ${component} ${ARGN})
endfunction()

function(somd_install_runtime_library name)
  execute_process(COMMAND ${CMAKE_CXX_COMPILER} -print-file-name=${name}
    OUTPUT_VARIABLE path OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
  set(stripped_path ${PROJECT_BINARY_DIR}/CMakeFiles/${name})
  install(CODE "execute_process(COMMAND_ERROR_IS_FATAL ANY
    COMMAND \"${CMAKE_STRIP}\" --strip-unneeded -o \"${stripped_path}\" \"${path}\")" COMPONENT programs)
  install(FILES ${stripped_path} DESTINATION ${SOMD_RUNTIME_DIR} COMPONENT programs)
endfunction()

block()
  set(CMAKE_INSTALL_DEFAULT_COMPONENT_NAME programs)
  foreach(program som somd)
    if(TARGET ${program})
      somd_install_program(${program} programs)
      install(FILES deploy/completion.bash
        DESTINATION ${CMAKE_INSTALL_DATADIR}/bash-completion/completions RENAME ${program})
    endif()
  endforeach()
  somd_install_runtime_library(libstdc++.so.6)
  somd_install_runtime_library(libgcc_s.so.1)
  install(DIRECTORY proto DESTINATION ${CMAKE_INSTALL_DATADIR}/somd FILES_MATCHING PATTERN *.proto)
  install(FILES deploy/debian/copyright TYPE DOC)
endblock()

if(SOMD_MPI)
  somd_install_program(som-mpi mpi OPTIONAL)
endif()

block()
  set(CMAKE_INSTALL_DEFAULT_COMPONENT_NAME library)
  foreach(name client messages service util)
    set_target_properties(som_${name} PROPERTIES EXPORT_NAME ${name})
    install(TARGETS som_${name} EXPORT somd FILE_SET HEADERS)
  endforeach()

  get_target_property(headers som_messages SOURCES)
  list(FILTER headers INCLUDE REGEX [[\.h$]])
  install(FILES ${headers} DESTINATION ${CMAKE_INSTALL_INCLUDEDIR}/som/v1)

  set(config_directory ${CMAKE_INSTALL_LIBDIR}/cmake/somd)
  set(version_file ${PROJECT_BINARY_DIR}/somd-config-version.cmake)
  configure_file(cmake/somd-config.cmake.in somd-config.cmake @ONLY)
  write_basic_package_version_file(${version_file} COMPATIBILITY SameMinorVersion)
  install(EXPORT somd NAMESPACE som:: DESTINATION ${config_directory} FILE somd-targets.cmake)
  install(FILES ${PROJECT_BINARY_DIR}/somd-config.cmake ${version_file}
    DESTINATION ${config_directory})
endblock()
