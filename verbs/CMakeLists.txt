uroce_library(verbs uroce_transport)

# Loaded into every process under `uroce run`, so it needs nothing but libc.
file(GLOB shim_sources CONFIGURE_DEPENDS shim/*.cpp shim/provider/*.cpp)
add_library(uroce-shim SHARED ${shim_sources})
target_compile_options(uroce-shim PRIVATE -fno-exceptions -fno-rtti -fno-threadsafe-statics
                       -fno-sanitize=all -fvisibility=hidden -fasynchronous-unwind-tables
                       -U_FORTIFY_SOURCE)
target_link_options(uroce-shim PRIVATE -fno-sanitize=all -static-libstdc++ -static-libgcc
                    -Wl,--as-needed,--no-undefined)
install(TARGETS uroce-shim LIBRARY DESTINATION ${CMAKE_INSTALL_LIBDIR}/uroce)
