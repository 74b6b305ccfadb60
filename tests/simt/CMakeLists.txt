# The emulator, and the plugin that runs the real kernel sources in it. Neither is ever installed.

find_package(Boost REQUIRED COMPONENTS context)

add_library(doppio_simt OBJECT
  abort.cc devices.cc fiber.cc graphs.cc grid.cc launch.cc memory.cc memory_api.cc streams.cc)
target_link_libraries(doppio_simt PUBLIC doppio_cuda_headers Boost::context)
doppio_unite(doppio_simt)

add_library(doppio_simt_kernels OBJECT ${DOPPIO_CUDA_KERNELS})
set_source_files_properties(${DOPPIO_CUDA_KERNELS} PROPERTIES LANGUAGE CXX)
target_link_libraries(doppio_simt_kernels PRIVATE doppio_cuda_headers)
target_compile_definitions(doppio_simt_kernels PRIVATE DOPPIO_GPU_CODE)
target_compile_options(doppio_simt_kernels PRIVATE -O1 -fno-strict-aliasing -Wno-unknown-pragmas
  "SHELL:-include ${CMAKE_CURRENT_SOURCE_DIR}/intrinsics.h")

add_library(doppio_simt_libraries OBJECT cublas.cc cudnn.cc cudnn_algorithms.cc cudnn_problem.cc)
target_link_libraries(doppio_simt_libraries PRIVATE doppio_cuda_headers)
doppio_unite(doppio_simt_libraries)

doppio_add_cuda_plugin(doppio_cuda_emulated $<TARGET_OBJECTS:doppio_simt_libraries>)
target_link_libraries(doppio_cuda_emulated PRIVATE doppio_simt doppio_simt_kernels)

add_executable(doppio_simt_tests emulator_test.cc layers_test.cc stand_ins_test.cc)
target_link_libraries(doppio_simt_tests PRIVATE doppio_simt doppio_simt_kernels doppio_simt_libraries
  doppio_cuda_host doppio_plugin ${DOPPIO_CUDNN_LIBRARY} GTest::gtest_main)
target_compile_options(doppio_simt_tests PRIVATE -Og)
gtest_discover_tests(doppio_simt_tests DISCOVERY_MODE PRE_TEST PROPERTIES LABELS cuda-emulated)
