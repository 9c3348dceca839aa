find_package(CLI11 REQUIRED)
uroce_library(cli uroce_emulator uroce_conform CLI11::CLI11)

add_library(uroce_main OBJECT main.cpp)
target_link_libraries(uroce_main PUBLIC uroce_cli)
add_executable(uroce $<TARGET_OBJECTS:uroce_main>)
target_link_libraries(uroce PRIVATE uroce_cli)
add_dependencies(uroce uroce-shim)
install(TARGETS uroce)
