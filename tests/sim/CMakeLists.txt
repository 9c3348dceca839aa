file(GLOB sources CONFIGURE_DEPENDS rig/*.cpp)
add_library(uroce_rig STATIC ${sources})
target_link_libraries(uroce_rig PUBLIC uroce_nic)
uroce_unity(uroce_rig)

find_package(fmt REQUIRED)
file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_executable(uroce-sim ${sources})
target_link_libraries(uroce-sim PRIVATE uroce_rig uroce_explain fmt::fmt)
uroce_unity(uroce-sim)

file(GLOB sources CONFIGURE_DEPENDS incast/*.cpp)
add_executable(uroce-incast ${sources})
target_link_libraries(uroce-incast PRIVATE uroce_rig fmt::fmt)
