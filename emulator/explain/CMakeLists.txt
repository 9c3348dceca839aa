find_package(ZLIB REQUIRED)
pkg_check_modules(pcap REQUIRED IMPORTED_TARGET GLOBAL libpcap)
target_link_libraries(uroce_emulator PUBLIC PkgConfig::pcap ${ZLIB_LIBRARIES})
