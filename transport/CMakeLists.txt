pkg_check_modules(isal REQUIRED IMPORTED_TARGET GLOBAL libisal)
find_package(ZLIB REQUIRED)
uroce_library(transport uroce_qp Boost::headers PkgConfig::isal ${ZLIB_LIBRARIES})
