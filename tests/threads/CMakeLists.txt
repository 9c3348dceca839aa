# uroce-tsan: the daemon under ThreadSanitizer. Only the folders that two threads can reach are
# compiled again; the config, the CLI, the CM and the rest come from the plain libraries.
set(patterns mr qp transport transport/re* transport/flow nic nic/faults verbs/uverbs dpdk emulator/lcore
             emulator/capture emulator/host emulator/faults emulator/clients emulator/targets)
list(TRANSFORM patterns APPEND /*.cpp)
list(TRANSFORM patterns PREPEND ${PROJECT_SOURCE_DIR}/)
file(GLOB sources CONFIGURE_DEPENDS ${patterns})
list(FILTER sources EXCLUDE REGEX /linked_in.cpp$)

add_executable(uroce-tsan EXCLUDE_FROM_ALL ${sources})
set_target_properties(uroce-tsan PROPERTIES EXPORT_COMPILE_COMMANDS OFF)
uroce_unity(uroce-tsan)
# main comes after the sources, so that the linker keeps their copy of each inline function.
target_link_libraries(uroce-tsan PRIVATE $<TARGET_OBJECTS:uroce_main> uroce_cli PkgConfig::dpdk
                                         PkgConfig::pcap)
target_compile_definitions(uroce-tsan PRIVATE ALLOW_EXPERIMENTAL_API)
# GCC warns that TSan ignores fences. Ours order wake-ups, and guard no data.
target_compile_options(uroce-tsan PRIVATE -O1 -U_FORTIFY_SOURCE -fsanitize=thread
                       $<$<CXX_COMPILER_ID:GNU>:-Wno-tsan>)
target_link_options(uroce-tsan PRIVATE -fsanitize=thread -Wl,--export-dynamic-symbol=setsockopt)
add_dependencies(uroce-tsan uroce_main uroce-shim)
