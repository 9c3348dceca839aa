file(GLOB sources CONFIGURE_DEPENDS rig/*.cpp)
add_library(uroce_rig STATIC ${sources})
target_link_libraries(uroce_rig PUBLIC uroce_transport)

find_package(fmt REQUIRED)
file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_executable(uroce-sim ${sources})
target_link_libraries(uroce-sim PRIVATE uroce_rig fmt::fmt)
