include(CMakePackageConfigHelpers)
find_package(fmt REQUIRED)

file(GLOB sources CONFIGURE_DEPENDS *.cpp)
# The rest of explain/ would bring libpcap.
add_library(liburoce SHARED ${sources} ../explain/sentences.cpp)
uroce_unity(liburoce)
set(parts conform nic transport qp mr common)
list(TRANSFORM parts PREPEND uroce_)
set_target_properties(${parts} PROPERTIES POSITION_INDEPENDENT_CODE ON)
target_link_libraries(liburoce PRIVATE ${parts} fmt::fmt)
target_compile_definitions(liburoce PRIVATE UROCE_LIBRARY_VERSION="${PROJECT_VERSION}")
target_include_directories(liburoce INTERFACE $<BUILD_INTERFACE:${PROJECT_BINARY_DIR}/include>)
set(exports ${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
target_link_options(liburoce PRIVATE -Wl,--version-script=${exports},--gc-sections,--as-needed)
set_target_properties(liburoce PROPERTIES OUTPUT_NAME uroce EXPORT_NAME uroce SOVERSION 0
                      VERSION ${PROJECT_VERSION} LINK_DEPENDS ${exports})

# The pkg-config file names its neighbours by relative paths, so that a prefix can be moved.
function(uroce_pkg_config file pkgconfig include hdl)
  file(RELATIVE_PATH pc_to_include ${pkgconfig} ${include})
  file(RELATIVE_PATH pc_to_hdl ${pkgconfig} ${hdl})
  configure_file(uroce.pc.in ${file} @ONLY)
endfunction()

# With PKG_CONFIG_PATH=build/lib/pkgconfig, the build folder serves as it is.
set(top ${PROJECT_BINARY_DIR})
set(hdl_sources hdl/uroce_pkg.sv hdl/uroce_nic.sv)
configure_file(uroce.h ${top}/include/uroce.h COPYONLY)
foreach(source ${hdl_sources})
  configure_file(${source} ${top}/share/uroce/${source} COPYONLY)
endforeach()
uroce_pkg_config(${top}/lib/pkgconfig/uroce.pc ${top}/lib/pkgconfig ${top}/include
                 ${top}/share/uroce/hdl)

set(hdl ${CMAKE_INSTALL_DATADIR}/uroce/hdl)
set(package ${CMAKE_INSTALL_LIBDIR}/cmake/uroce)
set(here ${CMAKE_CURRENT_BINARY_DIR})
uroce_pkg_config(${here}/uroce.pc ${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig
                 ${CMAKE_INSTALL_FULL_INCLUDEDIR} ${CMAKE_INSTALL_FULL_DATADIR}/uroce/hdl)
configure_package_config_file(uroce-config.cmake.in uroce-config.cmake
                              INSTALL_DESTINATION ${package} PATH_VARS hdl)
write_basic_package_version_file(uroce-config-version.cmake COMPATIBILITY SameMajorVersion)

install(TARGETS liburoce EXPORT uroce-targets INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(EXPORT uroce-targets NAMESPACE uroce:: DESTINATION ${package})
install(FILES ${here}/uroce-config.cmake ${here}/uroce-config-version.cmake DESTINATION ${package})
install(FILES ${here}/uroce.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
install(FILES uroce.h TYPE INCLUDE)
install(FILES ${hdl_sources} DESTINATION ${hdl})
