add_library(uroce_conform INTERFACE)
