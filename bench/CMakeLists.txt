pkg_check_modules(ibverbs REQUIRED IMPORTED_TARGET libibverbs)

add_library(uroce_bench STATIC native/tool.cpp native/requests.cpp)
target_link_libraries(uroce_bench PUBLIC uroce_transport)

function(uroce_port_tool name)
  add_executable(${name} native/station.cpp ${ARGN})
  target_link_libraries(${name} PRIVATE uroce_bench uroce_dpdk Threads::Threads)
endfunction()

uroce_port_tool(uroce-echo native/echo.cpp)
uroce_port_tool(uroce-gen native/gen.cpp native/generator.cpp)

add_executable(uroce-copy native/copy.cpp)
target_link_libraries(uroce-copy PRIVATE uroce_bench)
add_executable(uroce-relay native/relay.cpp)
target_link_libraries(uroce-relay PRIVATE uroce_bench uroce_dpdk)
add_executable(uroce-count native/count.cpp)
target_link_libraries(uroce-count PRIVATE uroce_bench)
target_compile_options(uroce-count PRIVATE ${UROCE_LTO})
add_executable(uroce-heap native/heap.cpp native/verbs_device.cpp)
target_link_libraries(uroce-heap PRIVATE uroce_bench PkgConfig::ibverbs Threads::Threads)
add_executable(uroce-scale native/scale.cpp native/verbs_device.cpp)
target_link_libraries(uroce-scale PRIVATE uroce_bench PkgConfig::ibverbs)
