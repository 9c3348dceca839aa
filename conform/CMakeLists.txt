find_package(fmt REQUIRED)
find_package(nlohmann_json REQUIRED)
uroce_library(conform uroce_nic fmt::fmt nlohmann_json::nlohmann_json)
# The cases spend their time waiting, and coroutines are slow to optimize.
target_compile_options(uroce_conform PRIVATE $<$<CONFIG:Release>:-O1>)
