# The MPI plugin. It uses MPI's C interface.

set(MPI_CXX_SKIP_MPICXX ON)
if(DOPPIO_BUILD_MPI STREQUAL AUTO)
  find_package(MPI COMPONENTS CXX QUIET)
else()
  find_package(MPI COMPONENTS CXX REQUIRED)
endif()
if(NOT MPI_CXX_FOUND)
  return()
endif()

add_library(doppio_mpi MODULE calls.cc exchange.cc heartbeat.cc plugin.cc sums.cc)
target_compile_definitions(doppio_mpi PRIVATE DOPPIO_VERSION="${PROJECT_VERSION}")
target_link_libraries(doppio_mpi PRIVATE doppio::plugin MPI::MPI_CXX)
set_target_properties(doppio_mpi PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
doppio_unite(doppio_mpi)
