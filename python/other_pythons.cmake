# The native module again, for other versions of Python. scripts/gpu_check carries them to a machine
# whose Python it does not know. nanobind's own function serves only the Python that was found.

set(DOPPIO_OTHER_PYTHONS "" CACHE STRING "Folders of headers, such as /usr/include/python3.12")
mark_as_advanced(DOPPIO_OTHER_PYTHONS)

add_custom_target(doppio_other_pythons)
get_target_property(native_sources _native SOURCES)
set(nanobind_source ${NB_DIR}/src/nb_combined.cpp)
set_source_files_properties(${nanobind_source} PROPERTIES COMPILE_OPTIONS "-w;-fno-strict-aliasing")
foreach(headers ${DOPPIO_OTHER_PYTHONS})
  string(REGEX REPLACE ".*/python3\\.([0-9]+)$" "3\\1" version ${headers})
  string(REGEX REPLACE "^cpython-[0-9]+" cpython-${version} abi ${Python_SOABI})
  set(module _native_${version})
  add_library(${module} MODULE EXCLUDE_FROM_ALL ${native_sources} ${nanobind_source})
  target_include_directories(${module} SYSTEM PRIVATE
    ${headers} ${Python_NumPy_INCLUDE_DIRS} ${NB_DIR}/include ${NB_DIR}/ext/robin_map/include)
  target_compile_definitions(${module} PRIVATE $<TARGET_PROPERTY:_native,COMPILE_DEFINITIONS>)
  target_link_libraries(${module} PRIVATE doppio)
  target_link_options(${module} PRIVATE LINKER:--exclude-libs,ALL,--gc-sections)
  doppio_unite(${module})
  set_target_properties(${module} PROPERTIES CXX_VISIBILITY_PRESET hidden
    PREFIX "" OUTPUT_NAME _native SUFFIX .${abi}.so LIBRARY_OUTPUT_DIRECTORY other_pythons)
  add_dependencies(doppio_other_pythons ${module})
endforeach()
