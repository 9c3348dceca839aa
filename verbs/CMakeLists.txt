uroce_library(verbs uroce_transport)

# Loaded into every process under `uroce run`, so it needs nothing but libc.
file(GLOB_RECURSE shim_sources CONFIGURE_DEPENDS shim/*.cpp)
add_library(uroce-shim SHARED ${shim_sources})
target_compile_options(uroce-shim PRIVATE -fno-exceptions -fno-rtti -fno-threadsafe-statics
                       -fno-sanitize=all -fvisibility=hidden -fasynchronous-unwind-tables)
target_link_options(uroce-shim PRIVATE -fno-sanitize=all -static-libstdc++ -static-libgcc
                    -Wl,--as-needed,--no-undefined)

# That header serves every processor, so a cross build takes this machine's.
find_path(UROCE_VALGRIND_HEADERS valgrind/memcheck.h NO_CMAKE_FIND_ROOT_PATH PATHS /usr/include REQUIRED)
target_compile_options(uroce-shim PRIVATE -idirafter${UROCE_VALGRIND_HEADERS})
# The quiet hooks of shim/libc.hpp have libc's oldest symbol version.
if(CMAKE_SYSTEM_PROCESSOR STREQUAL x86_64)
  set(libc_version GLIBC_2.2.5)
else()
  set(libc_version GLIBC_2.17)
endif()
file(CONFIGURE OUTPUT shim.map CONTENT "${libc_version} { local: uroce_quiet_*; };\n")
target_compile_definitions(uroce-shim PRIVATE UROCE_LIBC_VERSION="${libc_version}")
target_link_options(uroce-shim PRIVATE -Wl,--version-script=${CMAKE_CURRENT_BINARY_DIR}/shim.map)
install(TARGETS uroce-shim LIBRARY DESTINATION ${CMAKE_INSTALL_LIBDIR}/uroce)
