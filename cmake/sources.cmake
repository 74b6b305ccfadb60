# Finds the sources of the library and of the CUDA plugin. A file's name says where it belongs.

set(DOPPIO_CUDA_HOST_FILES "/cuda/[^/]*\\.cc$|(_cuda|/cublas|/cudnn)\\.cc$")

# Adds the folders' sources to the library, and sets DOPPIO_CUDA_HOST and DOPPIO_CUDA_KERNELS.
function(doppio_add_sources)
  foreach(folder ${ARGN})
    file(GLOB_RECURSE found CONFIGURE_DEPENDS RELATIVE ${PROJECT_SOURCE_DIR}
         ${folder}/*.cc ${folder}/*.cu)
    list(APPEND sources ${found})
  endforeach()
  foreach(source ${sources})
    if(source MATCHES "\\.cu$")
      list(APPEND cuda_kernels ${PROJECT_SOURCE_DIR}/${source})
    elseif(source MATCHES ${DOPPIO_CUDA_HOST_FILES})
      list(APPEND cuda_host ${source})
    elseif(NOT source MATCHES "^runtime/mpi/plugin/")
      target_sources(doppio PRIVATE ${source})
    endif()
    # The tables of operators go into both.
    if(source MATCHES "^(operators/(builtin|.*/table)|compiler/fused/table)\\.cc$")
      list(APPEND cuda_host ${source})
    endif()
  endforeach()
  set(DOPPIO_CUDA_HOST ${cuda_host} PARENT_SCOPE)
  set(DOPPIO_CUDA_KERNELS ${cuda_kernels} PARENT_SCOPE)

  # Padding a row must not change its bits, so the compiler may not fuse a product with a sum in one
  # loop and leave them apart in another. Integer layers give the same bits on every processor.
  set_source_files_properties(kernels/entmax/row_pass_cpu.cc kernels/gemm/integer_epilogue_cpu.cc
    PROPERTIES COMPILE_OPTIONS -ffp-contract=off)
  # Nor may a quantised result depend on whether the processor can fuse them.
  set_property(SOURCE kernels/quantize/quantize_cpu.cc
               APPEND PROPERTY COMPILE_OPTIONS -ffp-contract=off)
  # Inlined whole and with a sanitizer's checks, each of these takes minutes to compile.
  if(DOPPIO_SANITIZERS)
    set_property(SOURCE kernels/entmax/row_pass_cpu.cc kernels/winograd/transforms_cpu.cc
                 APPEND PROPERTY COMPILE_OPTIONS -fno-inline)
  endif()
endfunction()
