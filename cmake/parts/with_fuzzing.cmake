# The fuzzers, which need clang and FUSEL_SANITIZE with fuzzer-no-link; and their part in the tests.
if(FUSEL_SANITIZE MATCHES fuzzer)
  foreach(target npy text model)
    add_executable(fuzz_${target} tests/fuzz/entry.c tests/fuzz/targets.c)
    target_include_directories(fuzz_${target} PRIVATE tests)
    target_compile_definitions(fuzz_${target} PRIVATE FUZZ_TARGET=fuzz_${target})
    target_link_libraries(fuzz_${target} PRIVATE fusel_internal -fsanitize=fuzzer)
  endforeach()
endif()

if(FUSEL_TESTS)
  target_sources(test_fuzz_replay PRIVATE tests/fuzz/targets.c)
  target_sources(test_support PRIVATE tests/fuzz/keep_seeds.c)
  target_link_options(test_support INTERFACE
                      LINKER:--wrap=import_bytes,--wrap=npy_parse,--undefined=__wrap_import_bytes)
endif()
