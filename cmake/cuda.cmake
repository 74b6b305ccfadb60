# Finds the CUDA toolkit, and sets DOPPIO_HAS_CUDA if the plugin is to be built.

set(DOPPIO_HAS_CUDA OFF)
if(NOT DOPPIO_BUILD_CUDA)
  return()
endif()

find_package(CUDAToolkit 13 QUIET)
if(CUDAToolkit_FOUND)
  find_library(DOPPIO_CUDNN_LIBRARY cudnn HINTS ${CUDAToolkit_LIBRARY_DIR})
  find_path(DOPPIO_CUDNN_INCLUDE_DIR cudnn.h HINTS ${CUDAToolkit_INCLUDE_DIRS})
endif()
if(NOT (CUDAToolkit_FOUND AND TARGET CUDA::cublas AND DOPPIO_CUDNN_LIBRARY AND DOPPIO_CUDNN_INCLUDE_DIR))
  set(missing "The CUDA plugin needs the CUDA 13 toolkit with cuBLAS, and cuDNN 9")
  if(DOPPIO_BUILD_CUDA STREQUAL AUTO)
    message(STATUS "${missing}, so it is not built")
    return()
  endif()
  message(FATAL_ERROR ${missing})
endif()
set(DOPPIO_HAS_CUDA ON)

add_library(doppio_cuda_headers INTERFACE)
target_include_directories(doppio_cuda_headers SYSTEM INTERFACE
  ${CUDAToolkit_INCLUDE_DIRS} ${DOPPIO_CUDNN_INCLUDE_DIR})
target_include_directories(doppio_cuda_headers INTERFACE ${DOPPIO_INCLUDE_DIR})
target_compile_definitions(doppio_cuda_headers INTERFACE DOPPIO_USES_CUDA_TOOLKIT)

# A plugin is the host code, kernels and whatever stands for CUDA. It takes what it needs from the
# library for itself, and exports only its entry.
function(doppio_add_cuda_plugin target)
  set(exports ${PROJECT_SOURCE_DIR}/cmake/cuda_plugin.map)
  add_library(${target} MODULE ${ARGN})
  target_link_libraries(${target} PRIVATE doppio_cuda_host doppio_plugin ${DOPPIO_CUDNN_LIBRARY})
  target_link_options(${target} PRIVATE
    LINKER:--version-script=${exports},--no-undefined)
  set_target_properties(${target} PROPERTIES LINK_DEPENDS ${exports} LINKER_LANGUAGE CXX)
endfunction()

# The sanitizers and clang-tidy see the kernels as the emulator does, so nvcc has nothing to do.
if(DOPPIO_SANITIZERS OR DOPPIO_CUDA_EMULATED_ONLY)
  return()
endif()

# Code for a GPU also runs on the later ones of its major version. The last leaves PTX for the rest.
set(CMAKE_CUDA_ARCHITECTURES "75-real;80-real;90-real;100-real;120" CACHE STRING "GPUs to compile for")
if(NOT CMAKE_CUDA_COMPILER)
  set(CMAKE_CUDA_COMPILER ${CUDAToolkit_NVCC_EXECUTABLE})
endif()
set(CMAKE_CUDA_COMPILER_LAUNCHER ${CMAKE_CXX_COMPILER_LAUNCHER})
enable_language(CUDA)
set(DOPPIO_HAS_NVCC ON)
# CMake 3.25.1 does not know that nvcc has C++20.
set(CMAKE_CUDA20_STANDARD_COMPILE_OPTION -std=c++20)
set(CMAKE_CUDA20_EXTENSION_COMPILE_OPTION -std=c++20)
set(CMAKE_CUDA_STANDARD 20)
