# The Python package. pip builds it through scikit-build-core, which sets SKBUILD. For work on fusel itself,
# -DFUSEL_PYTHON=ON lays the package out in the build folder, to be used with PYTHONPATH=build/python.
option(FUSEL_PYTHON "Build the Python package in the build folder" OFF)
if(NOT FUSEL_PYTHON AND NOT SKBUILD)
  return()
endif()
find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module NumPy)

file(GLOB extension_sources CONFIGURE_DEPENDS python/native/*.c)
Python_add_library(fusel_python MODULE WITH_SOABI ${extension_sources})
set_target_properties(fusel_python PROPERTIES OUTPUT_NAME _native)
target_include_directories(fusel_python PRIVATE src) # for the table of dtypes
target_include_directories(fusel_python SYSTEM PRIVATE third_party)
target_link_libraries(fusel_python PRIVATE fusel_static Python::NumPy)
# The module keeps its copy of fusel to itself, beside any libfusel.so in the process.
target_link_options(fusel_python PRIVATE LINKER:--exclude-libs,ALL)

# scikit-build-core names no stable ABI for an interpreter that has none, such as a free-threaded one.
if(NOT SKBUILD OR SKBUILD_SABI_COMPONENT)
  target_compile_definitions(fusel_python PRIVATE Py_LIMITED_API=0x030A0000)
endif()
if(SKBUILD_SABI_COMPONENT)
  set_target_properties(fusel_python PROPERTIES SUFFIX .abi3.so)
endif()

if(SKBUILD)
  install(TARGETS fusel_python DESTINATION fusel)
  install(TARGETS fusel_cli DESTINATION ${SKBUILD_SCRIPTS_DIR})
  return()
endif()

set(site ${PROJECT_BINARY_DIR}/python)
set_target_properties(fusel_python PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${site}/fusel)
file(MAKE_DIRECTORY ${site}/fusel)
file(GLOB package_files CONFIGURE_DEPENDS python/fusel/*.py* python/fusel/onnxruntime python/fusel/torch)
foreach(path ${package_files})
  get_filename_component(name ${path} NAME)
  file(CREATE_LINK ${path} ${site}/fusel/${name} SYMBOLIC)
endforeach()
file(WRITE ${site}/fusel.dist-info/METADATA "Metadata-Version: 2.1\nName: fusel\nVersion: ${PROJECT_VERSION}\n")
file(WRITE ${site}/fusel.dist-info/entry_points.txt "[torch_dynamo_backends]\nfusel = fusel.torch:backend\n")
