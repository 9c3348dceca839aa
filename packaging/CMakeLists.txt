# What is installed beside the program and the shim.
find_program(UROCE_PYTHON python3 HINTS /usr/bin DOC "The Python that the module is installed for")

# Not among the docs, which slim images leave out.
install(DIRECTORY ../configs DESTINATION ${CMAKE_INSTALL_DATADIR}/uroce
        FILES_MATCHING PATTERN *.toml PATTERN rdma_metadata EXCLUDE)
install(DIRECTORY ../examples DESTINATION ${CMAKE_INSTALL_DATADIR}/uroce
        PATTERN __pycache__ EXCLUDE PATTERN .pytest_cache EXCLUDE
        PATTERN *.sh PERMISSIONS OWNER_WRITE OWNER_READ OWNER_EXECUTE GROUP_READ GROUP_EXECUTE
                                 WORLD_READ WORLD_EXECUTE)
install(FILES ../README.md ../CHANGELOG.md TYPE DOC)
install(DIRECTORY ../docs TYPE DOC)
install(FILES ../bench/README.md DESTINATION ${CMAKE_INSTALL_DOCDIR}/bench)
install(FILES systemd/uroce.socket DESTINATION lib/systemd/system)
install(FILES systemd/sysusers.conf DESTINATION lib/sysusers.d RENAME uroce.conf)

# The rest depends on the built program or on the prefix, which `cmake --install` may change.
configure_file(install.cmake.in install.cmake @ONLY)
install(SCRIPT ${CMAKE_CURRENT_BINARY_DIR}/install.cmake)
