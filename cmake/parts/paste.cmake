# Builds into the library, as text, the sources that generated code is made with. See engines/emit/paste.h.
set(pasted_files
    graph/scalar_meaning.h)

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
