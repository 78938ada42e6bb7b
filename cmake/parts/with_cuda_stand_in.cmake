# The stand-in for NVIDIA's libraries (tests/engines/cuda/stand_in), and the tests that run on it.
if(NOT FUSEL_TESTS)
  return()
endif()

find_library(NVRTC_LIBRARY NAMES libnvrtc.so.13 libnvrtc.so.12 HINTS ENV CUDA_HOME /usr/local/cuda PATH_SUFFIXES lib64)
find_path(CUDA_HEADERS cublas_v2.h HINTS ENV CUDA_HOME /usr/local/cuda PATH_SUFFIXES include)
find_program(ANY_CXX NAMES c++ clang++)

file(GLOB stand_in_sources CONFIGURE_DEPENDS tests/engines/cuda/stand_in/*.c)
set(stand_in_folder ${PROJECT_BINARY_DIR}/stand_in)
add_library(cuda_stand_in SHARED ${stand_in_sources})
target_include_directories(cuda_stand_in PUBLIC src)
# Its NVRTC's version changes with the shim, and so do the keys of what it has built.
set(shim ${PROJECT_SOURCE_DIR}/tests/engines/cuda/stand_in/shim.h)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${shim})
file(MD5 ${shim} shim_digest)
string(SUBSTRING ${shim_digest} 0 7 shim_digest)
math(EXPR shim_number "0x${shim_digest}")
target_compile_definitions(
  cuda_stand_in PRIVATE HOST_COMPILER="${CMAKE_C_COMPILER}" SHIM="${shim}" SHIM_NUMBER=${shim_number}
                        REAL_NVRTC="$<$<BOOL:${NVRTC_LIBRARY}>:${NVRTC_LIBRARY}>")
# The sanitizers cannot follow its coroutines from stack to stack.
target_compile_options(cuda_stand_in PRIVATE -fno-sanitize=all)
target_link_libraries(cuda_stand_in PRIVATE Threads::Threads ${CMAKE_DL_LIBS})
file(MAKE_DIRECTORY ${stand_in_folder})
foreach(name libcuda.so.1 libnvrtc.so.13 libcublas.so.13 libcudnn.so.9)
  file(CREATE_LINK libcuda_stand_in.so ${stand_in_folder}/${name} SYMBOLIC)
endforeach()

add_library(stand_in_nvrtc_12 MODULE tests/engines/cuda/stand_in/nvrtc_12/architectures.c)
target_link_libraries(stand_in_nvrtc_12 PRIVATE -Wl,--no-as-needed cuda_stand_in)
file(CREATE_LINK libstand_in_nvrtc_12.so ${stand_in_folder}/libnvrtc.so.12 SYMBOLIC)
add_library(stand_in_builtins MODULE tests/engines/cuda/stand_in/nvrtc_12/architectures.c)
target_include_directories(stand_in_builtins PRIVATE src)
add_dependencies(cuda_stand_in stand_in_builtins)
foreach(major 0 1)
  file(CREATE_LINK libstand_in_builtins.so ${stand_in_folder}/libnvrtc-builtins.so.${major}.${shim_number} SYMBOLIC)
endforeach()
set_target_properties(cuda_stand_in stand_in_nvrtc_12 stand_in_builtins PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${stand_in_folder})

# The tests themselves use a real GPU, and skip without one.
function(add_test_on_stand_in program)
  add_dependencies(${program} stand_in_nvrtc_12)
  add_test(NAME ${program}_on_stand_in COMMAND ${program} ${ARGN})
  set_tests_properties(${program}_on_stand_in PROPERTIES ENVIRONMENT
                       "${test_environment};LD_LIBRARY_PATH=${stand_in_folder}")
endfunction()
add_test_on_stand_in(test_cuda_kernels)
add_test_on_stand_in(test_cuda_runs)
add_test_on_stand_in(test_cuda_machines)
add_dependencies(test_cuda_machines fusel_cli)
add_test_on_stand_in(test_random_graphs cuda 1 20)

if(EXISTS ${CUDA_HEADERS}/cudnn.h AND ANY_CXX)
  add_test(NAME cuda_declarations
           COMMAND ${ANY_CXX} -std=c++17 -fsyntax-only -isystem ${CUDA_HEADERS} -I${PROJECT_SOURCE_DIR}/src
                   ${PROJECT_SOURCE_DIR}/tests/engines/cuda/declarations.cpp)
endif()
