find_package(spdlog REQUIRED)
find_package(tomlplusplus REQUIRED)
pkg_check_modules(mnl REQUIRED IMPORTED_TARGET GLOBAL libmnl)

uroce_library(emulator uroce_verbs uroce_nic uroce_dpdk uroce_explain spdlog::spdlog
              tomlplusplus::tomlplusplus PkgConfig::mnl Threads::Threads)
target_compile_definitions(uroce_emulator PUBLIC UROCE_VERSION="${PROJECT_VERSION}"
                           UROCE_LIBDIR="${CMAKE_INSTALL_LIBDIR}")

# The control server needs no DPDK, so the unit tests and a fuzzer link it on its own.
file(GLOB sources CONFIGURE_DEPENDS runtime/*.cpp server/*.cpp)
add_library(uroce_server STATIC EXCLUDE_FROM_ALL ${sources})
target_link_libraries(uroce_server PUBLIC uroce_common PRIVATE spdlog::spdlog)
uroce_unity(uroce_server)
