# What an application links to. The shared library is the static one's code, with only the public
# names exported.

set(exports ${PROJECT_SOURCE_DIR}/cmake/exports.map)
add_library(doppio_shared SHARED $<TARGET_OBJECTS:doppio>)
add_dependencies(doppio_shared doppio)
doppio_configure_library(doppio_shared)
# The helper threads never end, so their code must never be unloaded.
target_link_options(doppio_shared PRIVATE LINKER:--version-script=${exports},-z,nodelete)
set_target_properties(doppio_shared PROPERTIES
  OUTPUT_NAME doppio EXPORT_NAME shared LINK_DEPENDS ${exports} LINKER_LANGUAGE CXX
  VERSION ${PROJECT_VERSION} SOVERSION ${DOPPIO_ABI_VERSION}
  LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
if(NOT DOPPIO_INSTALL OR SKBUILD)
  set_target_properties(doppio_shared PROPERTIES EXCLUDE_FROM_ALL ON)
endif()
set_target_properties(doppio PROPERTIES EXPORT_NAME static)

# For a library of operators. It carries the little that it needs, so that any host can load it.
add_library(doppio_plugin INTERFACE)
# fmt comes first. Otherwise the linker may take one of its templates from any object of the library,
# and with that object a second copy of the schema.
target_link_libraries(doppio_plugin INTERFACE $<TARGET_LINKER_FILE:fmt::fmt> doppio)
target_link_options(doppio_plugin INTERFACE LINKER:--exclude-libs,ALL,--as-needed,--gc-sections)
set_target_properties(doppio_plugin PROPERTIES EXPORT_NAME plugin)

add_library(doppio::static ALIAS doppio)
add_library(doppio::shared ALIAS doppio_shared)
add_library(doppio::plugin ALIAS doppio_plugin)
if(BUILD_SHARED_LIBS)
  add_library(doppio::doppio ALIAS doppio_shared)
else()
  add_library(doppio::doppio ALIAS doppio)
endif()

# A program that has the static library asks the dynamic loader for doppio's own plugins.
target_link_options(doppio INTERFACE $<INSTALL_INTERFACE:LINKER:-rpath,$<INSTALL_PREFIX>/lib>)
if(NOT PROJECT_IS_TOP_LEVEL)
  target_link_options(doppio INTERFACE $<BUILD_INTERFACE:LINKER:-rpath,${PROJECT_BINARY_DIR}/lib>)
endif()
