# Finds the sources of the library and of the CUDA plugin. A file's name says where it belongs.

set(DOPPIO_CUDA_HOST_FILES "/cuda/[^/]*\\.cc$|(_cuda|/cublas|/cudnn)\\.cc$")

# Whether Highway includes the file again for each of its targets.
function(doppio_dispatches path result)
  file(STRINGS ${path} line REGEX "foreach_target.h" LIMIT_COUNT 1)
  set(${result} ${line} PARENT_SCOPE)
endfunction()

# The sanitizers' presets use -Og, which compiles fastest. SIMD kernels need -O1 to run in time.
function(doppio_sanitize_kernel source)
  set(options -O1)
  if(source MATCHES "/(entmax/row_pass|winograd/transforms)_cpu")
    # Inlined whole and with a sanitizer's checks, each of these takes minutes to compile.
    list(APPEND options -fno-inline)
  elseif(source MATCHES "/formulas_cpu")
    # These are thousands of short loops. They compile twice as fast if ASan's checks are calls.
    list(APPEND options $<$<CXX_COMPILER_ID:GNU>:--param=asan-instrumentation-with-call-threshold=0>)
  endif()
  set_property(SOURCE ${source} APPEND PROPERTY COMPILE_OPTIONS ${options})
endfunction()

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
  if(DOPPIO_SANITIZERS)
    foreach(source ${sources})
      doppio_dispatches(${source} dispatches)
      if(dispatches)
        doppio_sanitize_kernel(${source})
      endif()
    endforeach()
  endif()
endfunction()
