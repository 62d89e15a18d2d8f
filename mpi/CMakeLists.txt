set(MPI_CXX_SKIP_MPICXX ON)
find_package(MPI REQUIRED COMPONENTS CXX)

file(GLOB sources CONFIGURE_DEPENDS *.cc)
add_executable(som-mpi ${sources})
target_compile_definitions(som-mpi PRIVATE SOMD_VERSION="${PROJECT_VERSION}")
target_include_directories(som-mpi PRIVATE ${PROJECT_SOURCE_DIR})
target_link_libraries(som-mpi PRIVATE som_cli_common som_training MPI::MPI_CXX)
target_link_options(som-mpi PRIVATE LINKER:--as-needed)
