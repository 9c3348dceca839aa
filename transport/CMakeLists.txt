pkg_check_modules(isal REQUIRED IMPORTED_TARGET GLOBAL libisal)
uroce_library(transport uroce_qp Boost::headers PkgConfig::isal)
