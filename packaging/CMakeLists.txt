# What is installed beside the program and the shim.
find_program(UROCE_PYTHON python3 HINTS /usr/bin DOC "The Python that the module is installed for")

# Further arguments are those of install().
function(uroce_install_documents data doc)
  set(top ${PROJECT_SOURCE_DIR})
  # Not among the docs, which slim images leave out.
  install(DIRECTORY ${top}/configs DESTINATION ${data} ${ARGN}
          FILES_MATCHING PATTERN *.toml PATTERN rdma_metadata EXCLUDE)
  install(DIRECTORY ${top}/examples DESTINATION ${data} ${ARGN}
          PATTERN __pycache__ EXCLUDE PATTERN .pytest_cache EXCLUDE
          PATTERN *.sh PERMISSIONS OWNER_WRITE OWNER_READ OWNER_EXECUTE GROUP_READ GROUP_EXECUTE
                                   WORLD_READ WORLD_EXECUTE)
  install(FILES ${top}/README.md ${top}/CHANGELOG.md DESTINATION ${doc} ${ARGN})
  install(DIRECTORY ${top}/docs DESTINATION ${doc} ${ARGN})
  install(FILES ${top}/bench/README.md DESTINATION ${doc}/bench ${ARGN})
endfunction()

uroce_install_documents(${CMAKE_INSTALL_DATADIR}/uroce ${CMAKE_INSTALL_DOCDIR})
install(FILES systemd/uroce.socket DESTINATION lib/systemd/system)
install(FILES systemd/sysusers.conf DESTINATION lib/sysusers.d RENAME uroce.conf)

# The rest depends on the built program or on the prefix, which `cmake --install` may change.
configure_file(install.cmake.in install.cmake @ONLY)
install(SCRIPT ${CMAKE_CURRENT_BINARY_DIR}/install.cmake)

add_subdirectory(portable)
