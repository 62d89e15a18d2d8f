# The Debian packages that `cpack` builds: somd, and libsomd-dev with the client library.

set(debian_directory ${PROJECT_SOURCE_DIR}/deploy/debian)

# These files have absolute destinations, so only the packages install them.
install(FILES ${debian_directory}/somd.service DESTINATION /lib/systemd/system
  COMPONENT service EXCLUDE_FROM_ALL)
install(FILES ${debian_directory}/somd.env DESTINATION /etc/somd
  COMPONENT service EXCLUDE_FROM_ALL)

set(CPACK_GENERATOR DEB)
set(CPACK_PACKAGE_CONTACT "The somd project" CACHE STRING "The maintainer of the packages")
set(CPACK_STRIP_FILES ON)
set(CPACK_VERBATIM_VARIABLES ON)
set(CPACK_INSTALL_DEFAULT_DIRECTORY_PERMISSIONS
  OWNER_READ OWNER_WRITE OWNER_EXECUTE GROUP_READ GROUP_EXECUTE WORLD_READ WORLD_EXECUTE)
set(CPACK_COMPONENTS_ALL programs service library)
set(CPACK_DEB_COMPONENT_INSTALL ON)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_CONTROL_STRICT_PERMISSION ON)

set(CPACK_DEBIAN_SOMD_PACKAGE_NAME somd)
set(CPACK_DEBIAN_SOMD_PACKAGE_SECTION science)
set(CPACK_DEBIAN_SOMD_DESCRIPTION "The server, its systemd unit, the som command and the .proto files.")
set(CPACK_DEBIAN_SOMD_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_SOMD_PACKAGE_DEPENDS passwd)
set(CPACK_DEBIAN_SOMD_PACKAGE_RECOMMENDS "bash-completion, ca-certificates")
set(CPACK_DEBIAN_SOMD_PACKAGE_CONTROL_EXTRA
  ${debian_directory}/conffiles ${debian_directory}/postinst
  ${debian_directory}/prerm ${debian_directory}/postrm)

set(CPACK_DEBIAN_LIBRARY_PACKAGE_NAME libsomd-dev)
set(CPACK_DEBIAN_LIBRARY_PACKAGE_SECTION libdevel)
set(CPACK_DEBIAN_LIBRARY_DESCRIPTION "The C++ client library, for find_package(somd). Requires GCC 16.")
set(CPACK_DEBIAN_LIBRARY_PACKAGE_DEPENDS
  "libabsl-dev, libgrpc++-dev, libprotobuf-dev, protobuf-compiler-grpc")

include(CPack)
cpack_add_component(programs GROUP somd)
cpack_add_component(service GROUP somd)
