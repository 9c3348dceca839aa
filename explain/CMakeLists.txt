find_package(ZLIB REQUIRED)
pkg_check_modules(pcap REQUIRED IMPORTED_TARGET GLOBAL libpcap)
find_package(fmt REQUIRED)
find_package(nlohmann_json REQUIRED)
uroce_library(explain uroce_transport fmt::fmt nlohmann_json::nlohmann_json PkgConfig::pcap
              ${ZLIB_LIBRARIES})

# embed_page(NAME FILE...): those files of the page, joined, as one string literal.
function(embed_page name)
  foreach(part ${ARGN})
    set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS page/${part})
    file(READ page/${part} more)
    string(APPEND text "${more}")
  endforeach()
  file(CONFIGURE OUTPUT ${PROJECT_BINARY_DIR}/embedded/explain/page/${name}.inc
       CONTENT "R\"embedded(@text@)embedded\"\n" @ONLY)
endfunction()
embed_page(page.html page.html)
embed_page(page.css page.css)
embed_page(page.js dom.js headers.js plots.js page.js)
target_include_directories(uroce_explain PRIVATE ${PROJECT_BINARY_DIR}/embedded)
