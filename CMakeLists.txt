cmake_minimum_required(VERSION 3.25)
project(doppio VERSION 0.1.0 LANGUAGES CXX)

option(DOPPIO_BUILD_TESTS "Build the tests (needs GoogleTest)" ${PROJECT_IS_TOP_LEVEL})
option(DOPPIO_BUILD_PROGRAMS "Build benchmark_net (needs gflags and glog)" ON)
option(DOPPIO_BUILD_PYTHON "Build the Python package (needs nanobind)" OFF)
option(DOPPIO_WARNINGS_AS_ERRORS "Fail on a compiler warning" OFF)
set(DOPPIO_SANITIZERS "" CACHE STRING "Value for -fsanitize, such as address,undefined")
set(DOPPIO_SIMD_TARGETS "AVX3;AVX2;SSE4;NEON" CACHE STRING
    "Highway targets to compile beside the portable one")

include(cmake/settings.cmake)
include(cmake/dependencies.cmake)

add_library(doppio)
add_library(doppio::doppio ALIAS doppio)
doppio_configure_library(doppio)

# Each part includes only those above it.
add_subdirectory(base)
add_subdirectory(proto)
add_subdirectory(runtime)
add_subdirectory(operators)
add_subdirectory(workspace)

if(DOPPIO_BUILD_PROGRAMS)
  add_subdirectory(benchmarks)
endif()
if(DOPPIO_BUILD_PYTHON)
  add_subdirectory(python)
endif()
if(DOPPIO_BUILD_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
