# Builds into the library, as text, the sources that generated code is made with. See engines/emit/paste.h.
set(pasted_files
    engines/emit/cpu/routine_code.h engines/emit/cpu/routines.h engines/emit/cpu/support.h
    engines/emit/cuda/call_kernels.h engines/emit/cuda/call_sizes.h engines/emit/cuda/support.h
    engines/library/lines.h engines/library/product.h engines/library/product_core.h
    engines/simd/vector.h engines/simd/vector_copy.h engines/simd/vector_math.h engines/simd/vector_memory.h
    engines/simd/vector_reduce.h
    graph/scalar_meaning.h graph/slice_core.h)

list(TRANSFORM pasted_files PREPEND ${PROJECT_SOURCE_DIR}/src/ OUTPUT_VARIABLE pasted_paths)
set(pasted_source ${PROJECT_BINARY_DIR}/pasted_files.c)
add_custom_command(
  OUTPUT ${pasted_source}
  COMMAND ${CMAKE_COMMAND} -DROOT=${PROJECT_SOURCE_DIR}/src "-DFILES=${pasted_files}" -DOUTPUT=${pasted_source}
          -P ${PROJECT_SOURCE_DIR}/cmake/embed.cmake
  DEPENDS ${pasted_paths} ${PROJECT_SOURCE_DIR}/cmake/embed.cmake
  COMMENT "Embedding the sources that generated code pastes"
  VERBATIM)
target_sources(fusel_internal PRIVATE ${pasted_source})

# Generated code is built with the same flags as the library's own code for each instruction set (isa.cmake).
set(flag_strings "")
foreach(isa ${isa_names})
  list(JOIN isa_flags_${isa} " " flags)
  string(APPEND flag_strings "\"${flags}\",")
endforeach()
set_source_files_properties(src/engines/native/native.c PROPERTIES COMPILE_DEFINITIONS "ISA_FLAGS=${flag_strings}")
