# find_package(fusel) gives fusel::fusel, the shared library, and fusel::fusel_static.
include(CMakeFindDependencyMacro)
find_dependency(Threads)
include(${CMAKE_CURRENT_LIST_DIR}/fusel-targets.cmake)
