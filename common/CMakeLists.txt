uroce_library(common)
