# The CUDA plugin. The tests link the same host code and kernels against an emulator.

set(host_sources
  bitmask/bitmask_cuda.cc common/bytes_cuda.cc conv/conv_cuda.cc conv/cudnn.cc cuda/limits.cc
  cuda/plugin.cc elementwise/binary_cuda.cc elementwise/pointwise_cuda.cc entmax/entmax_cuda.cc
  fill/fill_cuda.cc linear/cublas.cc linear/gemm_cuda.cc movement/movement_cuda.cc norm/norm_cuda.cc
  pool/pool_cuda.cc reduce/fold_plan.cc reduce/reduction_cuda.cc toolkit/toolkit_cuda.cc
  ../runtime/cuda/gpu.cc ../runtime/cuda/gpus.cc ../runtime/cuda/stream.cc)
set(kernels
  bitmask/bitmask_fc_kernels.cu bitmask/bitmask_kernels.cu conv/conv_kernels.cu
  cuda/limits_kernels.cu
  elementwise/elementwise_kernels.cu entmax/backward_kernels.cu entmax/forward_kernels.cu
  fill/fill_kernels.cu movement/concat_kernels.cu norm/norm_kernels.cu norm/softmax_kernels.cu
  pool/pool_kernels.cu reduce/reduce_kernels.cu toolkit/formula_kernels.cu toolkit/loop_kernels.cu)
list(TRANSFORM host_sources PREPEND ${PROJECT_SOURCE_DIR}/operators/)
list(TRANSFORM kernels PREPEND ${PROJECT_SOURCE_DIR}/operators/)
set(DOPPIO_CUDA_KERNELS ${kernels} PARENT_SCOPE)

add_library(doppio_cuda_host OBJECT ${host_sources})
target_compile_definitions(doppio_cuda_host PRIVATE DOPPIO_VERSION="${PROJECT_VERSION}")
target_link_libraries(doppio_cuda_host PUBLIC doppio_cuda_headers fmt::fmt)
doppio_unite(doppio_cuda_host)

if(NOT DOPPIO_HAS_NVCC)
  return()
endif()

add_library(doppio_cuda_kernels OBJECT ${kernels})
target_link_libraries(doppio_cuda_kernels PRIVATE doppio_cuda_headers)
target_compile_options(doppio_cuda_kernels PRIVATE --expt-relaxed-constexpr --extended-lambda)
if(DOPPIO_WARNINGS_AS_ERRORS)
  target_compile_options(doppio_cuda_kernels PRIVATE
    --Werror=all-warnings -Xptxas=--warn-on-spills,--warn-on-local-memory-usage,--warning-as-error)
endif()

doppio_add_cuda_plugin(doppio_cuda $<TARGET_OBJECTS:doppio_cuda_kernels>)
target_link_libraries(doppio_cuda PRIVATE CUDA::cudart_static CUDA::cublas)
# Programs look for it in the lib folder beside their own, and then ask the dynamic loader.
set_target_properties(doppio_cuda PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
