somd_add_library(somd_dashboard)

# ccache does not track #embed dependencies, and would return stale objects.
set_target_properties(somd_dashboard PROPERTIES CXX_COMPILER_LAUNCHER "")
