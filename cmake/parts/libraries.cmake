# libfusel.so and libfusel.a. Both are made of the objects of fusel_internal, and show only fusel_* names.
set(library_objects $<TARGET_OBJECTS:fusel_internal>)
get_target_property(system_libraries fusel_internal LINK_LIBRARIES)

add_library(fusel_shared SHARED ${library_objects})
set(exports ${PROJECT_SOURCE_DIR}/packaging/exports.map)
set_target_properties(fusel_shared PROPERTIES VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR}
                                              OUTPUT_NAME fusel EXPORT_NAME fusel LINKER_LANGUAGE C LINK_DEPENDS ${exports})
# nodelete: the pool's threads outlive a dlclose.
target_link_options(fusel_shared PRIVATE LINKER:--version-script=${exports}
                                         LINKER:-z,nodelete LINKER:--gc-sections)
target_link_libraries(fusel_shared PRIVATE ${system_libraries})
add_dependencies(fusel_shared fusel_internal)

# Visibility means nothing within an archive. So the objects are linked into one, whose hidden names are then
# made local: a program may have a `map_get` of its own.
set(merged_object ${PROJECT_BINARY_DIR}/fusel.o)
add_custom_command(
  OUTPUT ${merged_object}
  COMMAND ${CMAKE_C_COMPILER} -r -nostdlib -o ${merged_object} ${library_objects}
  COMMAND ${CMAKE_OBJCOPY} --localize-hidden ${merged_object}
  DEPENDS fusel_internal
  COMMENT "Merging the objects of libfusel.a"
  COMMAND_EXPAND_LISTS VERBATIM)
add_library(fusel_static STATIC ${merged_object})
set_target_properties(fusel_static PROPERTIES OUTPUT_NAME fusel LINKER_LANGUAGE C)
target_link_libraries(fusel_static INTERFACE ${system_libraries})

foreach(library fusel_shared fusel_static)
  target_include_directories(${library} INTERFACE $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
endforeach()
