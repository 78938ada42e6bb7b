# The `fusel` command. It carries the library, so it needs no other file to run.
file(GLOB command_sources CONFIGURE_DEPENDS src/cli/*.c)
add_executable(fusel_cli ${command_sources})
set_target_properties(fusel_cli PROPERTIES OUTPUT_NAME fusel)
target_link_libraries(fusel_cli PRIVATE fusel_internal)
