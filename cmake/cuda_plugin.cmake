# The CUDA plugin. The tests link the same host code and kernels against an emulator.

add_library(doppio_cuda_host OBJECT ${DOPPIO_CUDA_HOST})
target_compile_definitions(doppio_cuda_host PRIVATE DOPPIO_CUDA_PLUGIN DOPPIO_VERSION="${PROJECT_VERSION}")
target_compile_options(doppio_cuda_host PRIVATE -fopenmp-simd)
target_link_libraries(doppio_cuda_host PUBLIC doppio_cuda_headers fmt::fmt)
if(DOPPIO_UNITY)
  set_target_properties(doppio_cuda_host PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)
endif()

if(NOT DOPPIO_HAS_NVCC)
  return()
endif()

add_library(doppio_cuda_kernels OBJECT ${DOPPIO_CUDA_KERNELS})
target_link_libraries(doppio_cuda_kernels PRIVATE doppio_cuda_headers)
target_compile_definitions(doppio_cuda_kernels PRIVATE DOPPIO_GPU_CODE)
target_compile_options(doppio_cuda_kernels PRIVATE --expt-relaxed-constexpr --extended-lambda)
if(DOPPIO_WARNINGS_AS_ERRORS)
  target_compile_options(doppio_cuda_kernels PRIVATE
    --Werror=all-warnings -Xptxas=--warn-on-spills,--warn-on-local-memory-usage,--warning-as-error)
endif()

doppio_add_cuda_plugin(doppio_cuda $<TARGET_OBJECTS:doppio_cuda_kernels>)
target_link_libraries(doppio_cuda PRIVATE CUDA::cudart_static CUDA::cublas)
# Programs look for it in the lib folder beside their own, and then ask the dynamic loader.
set_target_properties(doppio_cuda PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
