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
set(UROCE_SANITIZE "" CACHE STRING "Sanitizers, as for -fsanitize=")

include(GNUInstallDirs)
find_package(PkgConfig REQUIRED)
find_package(Threads REQUIRED)
find_package(Boost 1.74 REQUIRED)

include_directories(${PROJECT_SOURCE_DIR})
add_compile_options(-Wall -Wextra -Wshadow -Wconversion -Wno-sign-conversion
                    -Wno-missing-field-initializers)
# GCC 12 reports these wrongly inside std::string and std::optional.
add_compile_options("$<$<CXX_COMPILER_ID:GNU>:-Wno-maybe-uninitialized;-Wno-restrict>")
if(UROCE_WERROR)
  add_compile_options(-Werror)
endif()
if(UROCE_SANITIZE)
  add_compile_options(-O1 -UNDEBUG -fsanitize=${UROCE_SANITIZE} -fno-sanitize-recover=all
                      -fno-omit-frame-pointer)
  add_link_options(-fsanitize=${UROCE_SANITIZE})
endif()

# One static library for a folder, from every source in it and below.
function(uroce_library folder)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
  list(FILTER sources EXCLUDE REGEX "/verbs/shim/|/main\\.cpp$")
  add_library(uroce_${folder} STATIC ${sources})
  target_link_libraries(uroce_${folder} PUBLIC ${ARGN})
endfunction()

foreach(folder common mr qp transport verbs dpdk emulator)
  add_subdirectory(${folder})
endforeach()

# A packet's path crosses these folders, and is optimized as one piece at link time. The rest would
# gain nothing, and be compiled again in every link.
if(CMAKE_CXX_COMPILER_ID STREQUAL GNU AND CMAKE_BUILD_TYPE STREQUAL Release AND NOT UROCE_SANITIZE)
  set(UROCE_LTO -flto=auto)
  file(GLOB data_path mr/*.cpp qp/*.cpp transport/*.cpp transport/re*/*.cpp transport/wire/*.cpp
       emulator/lcore/lcore.cpp emulator/lcore/receive.cpp emulator/lcore/transmit.cpp)
  set_source_files_properties(${data_path} DIRECTORY mr qp transport emulator
                              PROPERTIES COMPILE_OPTIONS ${UROCE_LTO})
endif()

foreach(target uroce uroce-shim)
  target_link_options(${target} PRIVATE -Wl,-z,relro,-z,now)
endforeach()
add_subdirectory(packaging)
if(UROCE_TESTS)
  add_subdirectory(tests)
  add_subdirectory(bench)
endif()
