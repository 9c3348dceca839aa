cmake_minimum_required(VERSION 3.22)
project(uroce VERSION 0.1.0 LANGUAGES CXX)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${CMAKE_BINARY_DIR}/bin)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${CMAKE_BINARY_DIR}/lib)
if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release)
endif()
set(CMAKE_CXX_FLAGS_RELEASE "-O2 -g1 -DNDEBUG")

option(UROCE_TESTS "Build the tests and benchmarks" ON)
option(UROCE_WERROR "Treat warnings as errors" OFF)
option(UROCE_UNITY "Compile the sources of a folder as one, so that its headers are parsed once" ON)
option(UROCE_HARDEN "Build with the stack protector, fortified libc calls and PIE" ON)
set(UROCE_SANITIZE "" CACHE STRING "Sanitizers, as for -fsanitize=")

include(GNUInstallDirs)
find_package(PkgConfig REQUIRED)
find_package(Threads REQUIRED)
find_package(Boost 1.74 REQUIRED CONFIG)

include_directories(${PROJECT_SOURCE_DIR})
add_compile_options(-Wall -Wextra -Wshadow -Wconversion -Wno-sign-conversion
                    -Wno-missing-field-initializers)
# GCC 12 reports these wrongly inside std::string and std::optional.
add_compile_options("$<$<CXX_COMPILER_ID:GNU>:-Wno-maybe-uninitialized;-Wno-restrict>")
if(UROCE_UNITY)
  # GCC takes a source that is included for a header.
  add_compile_options($<$<CXX_COMPILER_ID:GNU>:-Wno-subobject-linkage>)
endif()
if(UROCE_WERROR)
  add_compile_options(-Werror)
endif()
if(UROCE_HARDEN)
  set(CMAKE_POSITION_INDEPENDENT_CODE ON)
  add_compile_options(-fstack-protector-strong -fstack-clash-protection)
  add_link_options(-Wl,-z,relro,-z,now)
  include(CheckPIESupported)
  check_pie_supported()
  # Fortified calls need the optimizer, and go round the sanitizers' own.
  if(NOT UROCE_SANITIZE AND NOT CMAKE_BUILD_TYPE STREQUAL Debug)
    add_compile_options("SHELL:-U_FORTIFY_SOURCE -D_FORTIFY_SOURCE=2")
  endif()
endif()
if(UROCE_SANITIZE)
  add_compile_options(-O1 -UNDEBUG -fsanitize=${UROCE_SANITIZE} -fno-sanitize-recover=all
                      -fno-omit-frame-pointer)
  add_link_options(-fsanitize=${UROCE_SANITIZE})
endif()

# Has the target's sources compiled a folder at a time. So the private names in one folder's sources
# must differ.
function(uroce_unity target)
  set_target_properties(${target} PROPERTIES UNITY_BUILD ${UROCE_UNITY} UNITY_BUILD_MODE GROUP)
  get_target_property(sources ${target} SOURCES)
  foreach(source ${sources})
    get_filename_component(source ${source} ABSOLUTE)
    get_filename_component(folder ${source} DIRECTORY)
    file(RELATIVE_PATH folder ${PROJECT_SOURCE_DIR} ${folder})
    string(MAKE_C_IDENTIFIER ${folder} group)
    set_source_files_properties(${source} PROPERTIES UNITY_GROUP ${group})
  endforeach()
endfunction()

# One static library for a folder, from every source in it and below.
function(uroce_library folder)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
  list(FILTER sources EXCLUDE REGEX "/verbs/shim/|/main\\.cpp$")
  add_library(uroce_${folder} STATIC ${sources})
  target_link_libraries(uroce_${folder} PUBLIC ${ARGN})
  uroce_unity(uroce_${folder})
endfunction()

foreach(folder common mr qp transport nic verbs dpdk explain conform embed emulator cli)
  add_subdirectory(${folder})
endforeach()

# A packet's path crosses these folders, and is optimized as one piece at link time. The rest would
# gain nothing, and be compiled again in every link.
if(CMAKE_CXX_COMPILER_ID STREQUAL GNU AND CMAKE_BUILD_TYPE STREQUAL Release AND NOT UROCE_SANITIZE)
  set(UROCE_LTO -flto=auto)
  file(GLOB data_path mr/*.cpp qp/*.cpp transport/*.cpp transport/re*/*.cpp transport/wire/*.cpp
       transport/flow/*.cpp nic/pipeline.cpp nic/*gress.cpp nic/transmitter.cpp)
  set_source_files_properties(${data_path} DIRECTORY mr qp transport nic
                              PROPERTIES COMPILE_OPTIONS ${UROCE_LTO})
endif()

add_subdirectory(packaging)
if(UROCE_TESTS)
  add_subdirectory(tests)
  add_subdirectory(bench)
endif()
