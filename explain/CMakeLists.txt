find_package(ZLIB REQUIRED)
pkg_check_modules(pcap REQUIRED IMPORTED_TARGET GLOBAL libpcap)
find_package(fmt REQUIRED)
find_package(nlohmann_json REQUIRED)
uroce_library(explain uroce_transport fmt::fmt nlohmann_json::nlohmann_json PkgConfig::pcap
              ${ZLIB_LIBRARIES})

# The page's files, each as a string literal.
foreach(name page.html page.css dom.js headers.js plots.js page.js)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS page/${name})
  file(READ page/${name} text)
  file(CONFIGURE OUTPUT ${PROJECT_BINARY_DIR}/embedded/explain/page/${name}.inc
       CONTENT "R\"embedded(@text@)embedded\"\n" @ONLY)
endforeach()
target_include_directories(uroce_explain PRIVATE ${PROJECT_BINARY_DIR}/embedded)
