# Compiles every src/**/per_isa/*.c once for each instruction set that src/kernels/vectors/isa.h lists.
if(CMAKE_SYSTEM_PROCESSOR MATCHES "^(x86_64|AMD64)$")
  set(isa_names baseline avx2 avx512)
elseif(CMAKE_SYSTEM_PROCESSOR MATCHES "^(aarch64|arm64)$")
  set(isa_names neon)
else()
  set(isa_names baseline)
endif()
set(isa_flags_avx2 -mavx2 -mfma -mf16c)
set(isa_flags_avx512 ${isa_flags_avx2} -mavx512f -mavx512bw -mavx512dq -mavx512vl)

# Plain loops are left to the compiler. Nothing reads the floating-point flags, so it may drop branches.
set(vectorize -ftree-vectorize -fno-trapping-math)
set_source_files_properties(src/engines/vm/casts.c PROPERTIES COMPILE_OPTIONS "${vectorize}")

file(GLOB_RECURSE per_isa_sources CONFIGURE_DEPENDS src/*.c)
list(FILTER per_isa_sources INCLUDE REGEX "/per_isa/")
foreach(source ${per_isa_sources})
  file(RELATIVE_PATH relative ${PROJECT_SOURCE_DIR}/src ${source})
  string(REPLACE "/per_isa/" "/" stem ${relative})
  foreach(isa ${isa_names})
    # A source can have only one set of flags, so each build of it is a file that includes it.
    set(variant ${PROJECT_BINARY_DIR}/per_isa/${isa}/${stem})
    file(CONFIGURE OUTPUT ${variant} CONTENT "#define ISA_NAME ${isa}\n#include \"${relative}\" // NOLINT\n")
    set_source_files_properties(${variant} PROPERTIES COMPILE_OPTIONS "-Wno-psabi;-falign-functions=64;${vectorize};${isa_flags_${isa}}")
    target_sources(fusel_internal PRIVATE ${variant})
  endforeach()
endforeach()
