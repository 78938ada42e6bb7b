# Each bench/NAME.c is built as bench_NAME, and each examples/NAME.c as example_NAME. They come with the
# tests, so that they cannot go stale.
if(NOT FUSEL_TESTS)
  return()
endif()

function(add_programs folder prefix)
  file(GLOB sources CONFIGURE_DEPENDS ${folder}/*.c)
  foreach(source ${sources})
    get_filename_component(name ${source} NAME_WE)
    add_executable(${prefix}_${name} ${source})
    target_link_libraries(${prefix}_${name} PRIVATE fusel_internal)
  endforeach()
endfunction()

add_programs(bench bench)
add_programs(examples example)

enable_testing()
add_test(NAME example_kv_cache COMMAND example_kv_cache)
