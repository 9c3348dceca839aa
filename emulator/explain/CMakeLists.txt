find_package(ZLIB REQUIRED)
pkg_check_modules(pcap REQUIRED IMPORTED_TARGET GLOBAL libpcap)
target_link_libraries(uroce_emulator PUBLIC PkgConfig::pcap ${ZLIB_LIBRARIES})

# The page's files, each as a string literal.
foreach(name page.html page.css page.js)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS page/${name})
  file(READ page/${name} text)
  file(CONFIGURE OUTPUT ${PROJECT_BINARY_DIR}/embedded/emulator/explain/page/${name}.inc
       CONTENT "R\"embedded(@text@)embedded\"\n" @ONLY)
endforeach()
target_include_directories(uroce_emulator PRIVATE ${PROJECT_BINARY_DIR}/embedded)
