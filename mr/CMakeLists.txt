find_package(tsl-robin-map REQUIRED)
uroce_library(mr uroce_common tsl::robin_map)
