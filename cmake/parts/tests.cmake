# Each tests/STAGE/test_NAME.c is a cmocka program, built as test_NAME.
if(NOT FUSEL_TESTS)
  return()
endif()
enable_testing()
find_library(CMOCKA_LIBRARY cmocka REQUIRED)

file(GLOB support_sources CONFIGURE_DEPENDS tests/support/*.c)
add_library(test_support STATIC ${support_sources})
target_include_directories(test_support PUBLIC tests)
target_compile_definitions(test_support PUBLIC SOURCE_DIR="${PROJECT_SOURCE_DIR}"
                                               BUILD_DIR="${PROJECT_BINARY_DIR}")
target_link_libraries(test_support PUBLIC fusel_internal ${CMOCKA_LIBRARY})

# Up to GCC 13, LeakSanitizer misjudges a loaded library's thread-local block if it happens to lie 16 bytes into a
# page, and crashes. Without the interceptor it still scans those blocks, as allocations of the dynamic linker.
set(test_environment FUSEL_CACHE_DIR=${PROJECT_BINARY_DIR}/cache ASAN_OPTIONS=intercept_tls_get_addr=0)

file(GLOB_RECURSE test_sources CONFIGURE_DEPENDS tests/test_*.c)
foreach(source ${test_sources})
  get_filename_component(name ${source} NAME_WE)
  add_executable(${name} ${source})
  set_target_properties(${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY tests)
  target_link_libraries(${name} PRIVATE test_support)
  add_test(NAME ${name} COMMAND ${name})
  set_tests_properties(${name} PROPERTIES ENVIRONMENT "${test_environment}" TIMEOUT 900)
endforeach()
# The vm's own tests go through every instruction set by themselves.
list(GET isa_names 0 oldest_isa)
add_test(NAME test_vm_on_${oldest_isa} COMMAND test_random_graphs vm 1001 500)
set_tests_properties(test_vm_on_${oldest_isa} PROPERTIES ENVIRONMENT FUSEL_ISA=${oldest_isa})
add_dependencies(test_command fusel_cli)
add_dependencies(test_limits fusel_cli)
add_dependencies(test_compile fusel_cli)
