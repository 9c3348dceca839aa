# The portable archive's program and shim. They are the same objects, linked a second time so that
# they ask nothing of a system but glibc 2.34.

add_library(uroce_old_libc OBJECT EXCLUDE_FROM_ALL old_libc.cpp)
set_target_properties(uroce_old_libc PROPERTIES POSITION_INDEPENDENT_CODE ON)
target_compile_options(uroce_old_libc PRIVATE -fno-exceptions -ffunction-sections -U_FORTIFY_SOURCE)

# It has the headers and definitions of these libraries, and the program does not link them.
add_library(uroce_bundled OBJECT EXCLUDE_FROM_ALL drivers.cpp shared_only.cpp
            ${PROJECT_SOURCE_DIR}/dpdk/linked_in.cpp)
find_package(spdlog REQUIRED)
find_package(tomlplusplus REQUIRED)
target_link_libraries(uroce_bundled PRIVATE spdlog::spdlog tomlplusplus::tomlplusplus PkgConfig::dpdk)
target_compile_options(uroce_bundled PRIVATE -ffunction-sections)

add_library(uroce-portable-shim MODULE EXCLUDE_FROM_ALL $<TARGET_OBJECTS:uroce-shim>
            $<TARGET_OBJECTS:uroce_old_libc>)
target_link_options(uroce-portable-shim PRIVATE $<TARGET_PROPERTY:uroce-shim,LINK_OPTIONS>
                    -Wl,--gc-sections)
set_target_properties(uroce-portable-shim PROPERTIES OUTPUT_NAME uroce-shim
                      LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})

add_executable(uroce-portable EXCLUDE_FROM_ALL $<TARGET_OBJECTS:uroce_main>
               $<TARGET_OBJECTS:uroce_bundled> $<TARGET_OBJECTS:uroce_old_libc>)
add_dependencies(uroce-portable uroce-portable-shim)
set(lib ${CMAKE_INSTALL_LIBDIR}/uroce)
set_target_properties(uroce-portable PROPERTIES OUTPUT_NAME uroce
                      RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}
                      BUILD_WITH_INSTALL_RPATH ON INSTALL_RPATH $ORIGIN/../${lib})
# The old kind of tag is searched before LD_LIBRARY_PATH, which is set for the user's programs.
target_link_options(uroce-portable PRIVATE $<TARGET_PROPERTY:uroce,LINK_OPTIONS>
                    -static-libstdc++ -static-libgcc -Wl,--gc-sections,--disable-new-dtags
                    -Wl,--wrap=rte_intr_callback_unregister
                    -Wl,-Map=${CMAKE_CURRENT_BINARY_DIR}/uroce.map)
target_link_directories(uroce-portable PRIVATE ${dpdk_LIBRARY_DIRS})

# As files, since the targets would bring their shared libraries.
set(own cli emulator explain dpdk verbs nic transport qp mr common)
list(TRANSFORM own PREPEND uroce_)
add_dependencies(uroce-portable ${own})
list(TRANSFORM own REPLACE .+ $<TARGET_FILE:\\0>)

# Nothing calls a driver: its constructor registers it.
set(drivers mempool_ring bus_vdev net_af_packet net_af_xdp net_memif net_null net_pcap net_ring
            net_tap)
list(TRANSFORM drivers REPLACE .+ -l:librte_\\0.a)

# The linker takes from these only what is called.
set(static ${dpdk_LIBRARIES})
list(FILTER static INCLUDE REGEX ^rte_)
list(APPEND static numa pcap xdp bpf elf z)
find_library(UROCE_STATIC_ZSTD libzstd.a DOC "What newer versions of libelf need")
if(UROCE_STATIC_ZSTD)
  list(APPEND static zstd)
endif()
list(TRANSFORM static REPLACE .+ -l:lib\\0.a)

# Debian has no static library of these two, so they travel beside the shim.
pkg_check_modules(beside REQUIRED libisal libmnl)
set(shared ${beside_LINK_LIBRARIES})

target_link_libraries(uroce-portable PRIVATE -Wl,--whole-archive ${drivers} -Wl,--no-whole-archive
                      -Wl,--start-group ${own} ${static} -Wl,--end-group ${shared})

set(archive COMPONENT archive EXCLUDE_FROM_ALL)
install(TARGETS uroce-portable RUNTIME DESTINATION bin ${archive})
install(TARGETS uroce-portable-shim LIBRARY DESTINATION ${lib} ${archive})
uroce_install_documents(share/uroce share/doc/uroce ${archive})

# What archive.py must know of this build.
set(name uroce-${PROJECT_VERSION}-linux-${CMAKE_SYSTEM_PROCESSOR})
file(CONFIGURE OUTPUT settings.ini CONTENT "[archive]
name = ${name}
lib = ${lib}
shared = ${shared}
cmake = ${CMAKE_COMMAND}
readelf = ${CMAKE_READELF}
")
