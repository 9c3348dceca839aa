find_package(Catch2 REQUIRED)
find_library(rapidcheck_library rapidcheck REQUIRED)
pkg_check_modules(pcap REQUIRED IMPORTED_TARGET libpcap)

file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_executable(unit_tests ${sources})
target_compile_definitions(unit_tests PRIVATE UROCE_SOURCE_DIR="${PROJECT_SOURCE_DIR}")
target_link_libraries(unit_tests PRIVATE uroce_rig uroce_verbs uroce_server Catch2::Catch2WithMain
                                         PkgConfig::pcap ${rapidcheck_library})
# Optimising Catch2's macros costs far more time than it saves.
target_compile_options(unit_tests PRIVATE -O0 -U_FORTIFY_SOURCE)
uroce_unity(unit_tests)
