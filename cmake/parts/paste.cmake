# Builds into the library, as text, the sources that generated code is made with. See codegen/paste.h.
set(pasted_files
    codegen/ascend/host.h
    codegen/c/routine_code.h codegen/c/routines.h codegen/c/support.h
    codegen/cuda/call_sizes.h codegen/cuda/call_support.h codegen/cuda/device_support.h codegen/cuda/line_kernels.h
    codegen/cuda/product_kernels.h codegen/cuda/support.h
    fuse/product.h kernels/lines/lines.h
    kernels/products/byte_arithmetic.h kernels/products/byte_rows.h kernels/products/byte_winograd.h
    kernels/products/amx.h kernels/products/byte_amx.h kernels/products/byte_depthwise.h kernels/products/byte_strips.h
    kernels/products/byte_lines.h
    kernels/products/bytes.h kernels/products/coded_columns.h kernels/products/coded_dots.h
    kernels/products/coded_rows.h kernels/products/quads.h
    kernels/products/blocks.h kernels/products/multiply.h kernels/products/product.h kernels/products/registers.h
    kernels/products/tile.h kernels/products/winograd.h kernels/products/bfloat16.h
    kernels/products/bfloat16_units.h kernels/products/depthwise.h kernels/products/grouped.h
    kernels/products/broad_strips.h
    kernels/vectors/vector.h kernels/vectors/vector_copy.h kernels/vectors/vector_math.h kernels/vectors/vector_memory.h
    kernels/vectors/polynomials.h kernels/vectors/vector_math_wide.h kernels/vectors/vector_reduce.h
    base/dtype_table.h base/float_mode.h graph/scalar_meaning.h bind/slice_core.h kernels/products/masked.h)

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
