cmake_minimum_required(VERSION 3.18)
project(fusel VERSION 0.1.0 LANGUAGES C)

option(FUSEL_TESTS "Build the tests" OFF)
option(FUSEL_WERROR "Treat warnings as errors" OFF)
set(FUSEL_SANITIZE "" CACHE STRING "Sanitizers to build with, such as address,undefined")
if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release)
endif()

set(CMAKE_C_STANDARD 11)
set(CMAKE_C_FLAGS_RELEASE "-O2")
set(CMAKE_C_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
# Separate operators must not be contracted into an FMA: that would change their results.
add_compile_options(-Wall -Wextra -Wshadow -Wstrict-prototypes -Wmissing-prototypes -Wswitch-enum
                    -ffp-contract=off -fno-math-errno)
add_compile_definitions(_GNU_SOURCE)
if(FUSEL_WERROR)
  add_compile_options(-Werror)
endif()
if(FUSEL_SANITIZE)
  add_compile_options(-fsanitize=${FUSEL_SANITIZE} -fno-sanitize-recover=all -fno-omit-frame-pointer -O1 -g1)
  add_link_options(-fsanitize=${FUSEL_SANITIZE})
endif()

find_package(Threads REQUIRED)

# Everything but the command, with its internal names visible: the command and the tests link this.
file(GLOB_RECURSE library_sources CONFIGURE_DEPENDS src/*.c)
list(FILTER library_sources EXCLUDE REGEX "/src/cli/|/per_isa/")
add_library(fusel_internal STATIC ${library_sources})
target_include_directories(fusel_internal PUBLIC include src)
target_compile_definitions(fusel_internal PUBLIC FUSEL_VERSION_TEXT="${PROJECT_VERSION}")
target_link_libraries(fusel_internal PUBLIC Threads::Threads m ${CMAKE_DL_LIBS})

# One file for each further job: schemas, instruction sets, the libraries, the command, the tests.
file(GLOB build_parts CONFIGURE_DEPENDS cmake/parts/*.cmake)
foreach(part ${build_parts})
  include(${part})
endforeach()
