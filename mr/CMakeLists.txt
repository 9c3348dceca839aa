uroce_library(mr uroce_common)
