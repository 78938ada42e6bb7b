# What `make install` and the .deb hold. The wheel has rules of its own.
if(SKBUILD)
  return()
endif()
include(GNUInstallDirs)
include(CMakePackageConfigHelpers)

install(TARGETS fusel_cli)
install(TARGETS fusel_shared fusel_static EXPORT fusel-targets INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(FILES include/fusel.h TYPE INCLUDE)
install(FILES packaging/fusel.1 DESTINATION ${CMAKE_INSTALL_MANDIR}/man1)
install(FILES packaging/completion.bash DESTINATION ${CMAKE_INSTALL_DATADIR}/bash-completion/completions
        RENAME fusel)
install(FILES LICENSE DESTINATION ${CMAKE_INSTALL_DOCDIR} RENAME copyright)
install(FILES README.md CHANGELOG.md DESTINATION ${CMAKE_INSTALL_DOCDIR})
install(DIRECTORY docs examples DESTINATION ${CMAKE_INSTALL_DOCDIR})

# Both descriptions find the library from where they lie, so they hold under any PREFIX and DESTDIR.
file(RELATIVE_PATH headers_from_libraries ${CMAKE_INSTALL_FULL_LIBDIR} ${CMAKE_INSTALL_FULL_INCLUDEDIR})
configure_file(packaging/fusel.pc.in fusel.pc @ONLY)
install(FILES ${PROJECT_BINARY_DIR}/fusel.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)

set(cmake_package ${CMAKE_INSTALL_LIBDIR}/cmake/fusel)
write_basic_package_version_file(fusel-config-version.cmake COMPATIBILITY SameMajorVersion)
install(EXPORT fusel-targets NAMESPACE fusel:: DESTINATION ${cmake_package})
install(FILES packaging/fusel-config.cmake ${PROJECT_BINARY_DIR}/fusel-config-version.cmake
        DESTINATION ${cmake_package})

set(CPACK_GENERATOR DEB)
set(CPACK_PACKAGE_CONTACT "The fusel project")
set(CPACK_PACKAGE_DESCRIPTION_SUMMARY "operator-fusion compiler and runtime for tensor graphs")
set(CPACK_DEBIAN_PACKAGE_DESCRIPTION
    "Runs TensorFlow and ONNX graphs with their memory-bound operators fused into\n\
few kernels. Holds the command, the C libraries and their header.")
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION science)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_PACKAGE_GENERATE_SHLIBS ON)
set(CPACK_STRIP_FILES ON)
include(CPack)
