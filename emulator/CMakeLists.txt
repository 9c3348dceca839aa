find_package(spdlog REQUIRED)
find_package(tomlplusplus REQUIRED)
find_package(nlohmann_json REQUIRED)
find_package(CLI11 REQUIRED)
pkg_check_modules(mnl REQUIRED IMPORTED_TARGET libmnl)

uroce_library(emulator uroce_verbs uroce_dpdk spdlog::spdlog tomlplusplus::tomlplusplus
              nlohmann_json::nlohmann_json CLI11::CLI11 PkgConfig::mnl Threads::Threads)
target_compile_definitions(uroce_emulator PUBLIC UROCE_VERSION="${PROJECT_VERSION}"
                           UROCE_LIBDIR="${CMAKE_INSTALL_LIBDIR}")
add_subdirectory(explain)

# The control server needs no DPDK, so the unit tests and a fuzzer link it on its own.
add_library(uroce_server STATIC EXCLUDE_FROM_ALL control/descriptors.cpp control/event_loop.cpp
            control/server.cpp control/service_manager.cpp control/sockets.cpp
            control/spare_memory.cpp diagnostics/log.cpp)
target_link_libraries(uroce_server PUBLIC uroce_common PRIVATE spdlog::spdlog)
uroce_unity(uroce_server)

add_library(uroce_main OBJECT cli/main.cpp)
target_link_libraries(uroce_main PUBLIC uroce_emulator)
add_executable(uroce $<TARGET_OBJECTS:uroce_main>)
target_link_libraries(uroce PRIVATE uroce_emulator)
add_dependencies(uroce uroce-shim)
install(TARGETS uroce)
