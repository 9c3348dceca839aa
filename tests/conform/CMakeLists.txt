find_package(ZLIB REQUIRED)
pkg_check_modules(IBVERBS REQUIRED IMPORTED_TARGET libibverbs)
pkg_check_modules(RDMACM REQUIRED IMPORTED_TARGET librdmacm)

add_executable(conform-planted planted.cpp responder.cpp)
target_link_libraries(conform-planted PRIVATE uroce_conform ${ZLIB_LIBRARIES})
target_compile_options(conform-planted PRIVATE $<$<CONFIG:Release>:-O1>)
uroce_unity(conform-planted)

add_executable(conform-target target.cpp)
target_link_libraries(conform-target PRIVATE verbs_harness PkgConfig::RDMACM)
