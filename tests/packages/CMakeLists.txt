# A user's project, which test_packages.sh builds against an installed fusel.
cmake_minimum_required(VERSION 3.18)
project(user LANGUAGES C)
find_package(fusel 0.1 REQUIRED)

foreach(library fusel fusel_static)
  add_executable(with_${library} examples/run_model.c)
  target_link_libraries(with_${library} PRIVATE fusel::${library})
endforeach()
