# Programs that judge a device through stock libibverbs and librdmacm alone, so that they run on
# Linux's rxe as well.
pkg_check_modules(IBVERBS REQUIRED IMPORTED_TARGET libibverbs)
pkg_check_modules(RDMACM REQUIRED IMPORTED_TARGET librdmacm)

file(GLOB shared_sources CONFIGURE_DEPENDS *.cpp)
file(GLOB check_sources CONFIGURE_DEPENDS check/*.cpp)
file(GLOB cm_sources CONFIGURE_DEPENDS cm/*.cpp)

add_library(verbs_harness OBJECT ${shared_sources})
target_link_libraries(verbs_harness PUBLIC PkgConfig::IBVERBS Threads::Threads)
add_executable(verbs-check ${check_sources})
target_link_libraries(verbs-check PRIVATE verbs_harness)
add_executable(cm-check ${cm_sources})
target_link_libraries(cm-check PRIVATE verbs_harness PkgConfig::RDMACM)
add_executable(verbs-puppet puppet/main.cpp puppet/mischief.cpp check/link.cpp)
target_link_libraries(verbs-puppet PRIVATE verbs_harness)
foreach(target verbs_harness verbs-check cm-check verbs-puppet)
  uroce_unity(${target})
endforeach()

function(sanitized_verbs_check suffix sanitizer)
  set(target verbs-check-${suffix})
  add_executable(${target} ${shared_sources} ${check_sources})
  set_target_properties(${target} PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)
  target_compile_options(${target} PRIVATE -O0 -U_FORTIFY_SOURCE -fsanitize=${sanitizer})
  target_link_options(${target} PRIVATE -fsanitize=${sanitizer})
  target_link_libraries(${target} PRIVATE PkgConfig::IBVERBS Threads::Threads)
endfunction()

# The two cannot be combined, so a build that is sanitized as a whole has neither.
if(NOT UROCE_SANITIZE)
  sanitized_verbs_check(asan address)
  sanitized_verbs_check(tsan thread)
endif()
