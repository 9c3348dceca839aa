option(UROCE_FUZZ "Build the libFuzzer targets, which need clang" OFF)

file(GLOB sources CONFIGURE_DEPENDS *.cpp)
if(UROCE_FUZZ AND CMAKE_CXX_COMPILER_ID MATCHES Clang)
  foreach(source ${sources})
    get_filename_component(name ${source} NAME_WE)
    add_executable(fuzz_${name} ${source})
    target_link_libraries(fuzz_${name} PRIVATE uroce_rig)
    target_link_options(fuzz_${name} PRIVATE -fsanitize=fuzzer)
  endforeach()
  # Clang 14 cannot compile a coroutine with this check.
  target_compile_options(uroce_verbs PRIVATE -fno-sanitize=function)
  target_link_libraries(fuzz_verbs PRIVATE uroce_verbs)
  # These take only the sources they test, as the rest of the emulator would bring DPDK with it.
  foreach(part control/request faults/rule faults/matcher config/values)
    target_sources(fuzz_control PRIVATE ${PROJECT_SOURCE_DIR}/emulator/${part}.cpp)
  endforeach()
  target_link_libraries(fuzz_control PRIVATE uroce_server)
  file(GLOB explain CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/emulator/explain/*.cpp)
  target_sources(fuzz_capture PRIVATE ${explain}
                                      ${PROJECT_SOURCE_DIR}/emulator/diagnostics/sentences.cpp)
  target_include_directories(fuzz_capture PRIVATE ${PROJECT_BINARY_DIR}/embedded)
  target_link_libraries(fuzz_capture PRIVATE fmt pcap z)
  uroce_unity(fuzz_capture)
else()
  # Never built: it only gives clang-tidy their compile commands.
  add_library(fuzz_sources OBJECT EXCLUDE_FROM_ALL ${sources})
  target_link_libraries(fuzz_sources PRIVATE uroce_rig)
endif()
