# The flags, table input and progress reports that som and som-mpi share.

find_package(CLI11 CONFIG REQUIRED GLOBAL)

somd_add_library(som_cli_common PUBLIC som_messages som_table PRIVATE CLI11::CLI11)
target_include_directories(som_cli_common PUBLIC ../include)

# Optimizing CLI11 takes long to compile and saves no measurable run time.
set_source_files_properties(flags.cc training_flags.cc PROPERTIES COMPILE_OPTIONS -O0)
