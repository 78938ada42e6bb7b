# The fuzzers, which need clang and FUSEL_SANITIZE with fuzzer-no-link; and their part in the tests.
if(FUSEL_SANITIZE MATCHES fuzzer)
  # Coverage of the vector loops guides nothing, and is slow to build and to run.
  get_target_property(vector_loops fusel_internal SOURCES)
  list(FILTER vector_loops INCLUDE REGEX "/per_isa/")
  set_property(SOURCE ${vector_loops} APPEND PROPERTY COMPILE_OPTIONS -fno-sanitize=fuzzer-no-link)
  target_compile_definitions(fusel_internal PRIVATE FUZZING_BUILD_MODE_UNSAFE_FOR_PRODUCTION)
  foreach(target npy text checkpoint example model)
    add_executable(fuzz_${target} tests/fuzz/entry.c tests/fuzz/targets.c)
    target_include_directories(fuzz_${target} PRIVATE tests)
    target_compile_definitions(fuzz_${target} PRIVATE FUZZ_TARGET=fuzz_${target})
    target_link_libraries(fuzz_${target} PRIVATE fusel_internal -fsanitize=fuzzer)
  endforeach()
  target_sources(fuzz_model PRIVATE tests/fuzz/wire_mutator.c)
  set_source_files_properties(tests/fuzz/wire_mutator.c PROPERTIES COMPILE_OPTIONS -fno-sanitize=fuzzer-no-link)
endif()

if(FUSEL_TESTS)
  target_sources(test_fuzz_replay PRIVATE tests/fuzz/targets.c)
  target_sources(test_support PRIVATE tests/fuzz/keep_seeds.c)
  target_link_options(test_support INTERFACE
                      LINKER:--wrap=import_bytes,--wrap=npy_parse,--wrap=sorted_table_read
                      LINKER:--undefined=__wrap_import_bytes)
endif()
