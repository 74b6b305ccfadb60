include(GoogleTest)

file(GLOB sources CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} */*_test.cc support/*.cc)
list(FILTER sources EXCLUDE REGEX "^simt/")
add_executable(doppio_tests ${sources} fuzz/data_targets.cc fuzz/net_from_choices.cc fuzz/targets.cc)
target_compile_definitions(doppio_tests PRIVATE ${DOPPIO_SIMD_DEFINITION})
# Optimising the tests' macros takes longer than it ever saves.
target_compile_options(doppio_tests PRIVATE -Og)
target_link_libraries(doppio_tests PRIVATE
  doppio GTest::gtest hwy::hwy nlohmann_json::nlohmann_json OpenMP::OpenMP_CXX)
doppio_unite(doppio_tests ALWAYS)
gtest_discover_tests(doppio_tests DISCOVERY_MODE PRE_TEST DISCOVERY_TIMEOUT 60 TEST_FILTER -Gpu*:Large.*
                     WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})

# Only what has threads, so that TSan's build is short.
add_executable(doppio_thread_tests EXCLUDE_FROM_ALL
  support/array.cc support/main.cc support/nets.cc support/optimized.cc
  runtime/dag_test.cc runtime/load_generator_test.cc runtime/thread_pool_test.cc
  workspace/alias_test.cc workspace/control_test.cc workspace/input_test.cc
  workspace/late_helpers_test.cc workspace/queues_test.cc workspace/threads_test.cc)
target_link_libraries(doppio_thread_tests PRIVATE doppio GTest::gtest nlohmann_json::nlohmann_json)

# scripts/fuzz builds it, with Clang.
add_executable(doppio_fuzzer EXCLUDE_FROM_ALL
  fuzz/fuzzer.cc fuzz/data_targets.cc fuzz/net_from_choices.cc fuzz/targets.cc)
target_link_libraries(doppio_fuzzer PRIVATE doppio)
target_link_options(doppio_fuzzer PRIVATE -fsanitize=fuzzer)

# The tests switch between Highway's targets themselves, but oneDNN fixes its own at start-up.
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64")
  foreach(isa AVX2 SSE41)
    add_test(NAME OneDnn.${isa} COMMAND doppio_tests --gtest_filter=Linear.*:EqualTerms.Matrix*)
    set_tests_properties(OneDnn.${isa} PROPERTIES ENVIRONMENT ONEDNN_MAX_CPU_ISA=${isa})
  endforeach()
endif()

if(DOPPIO_HAS_CUDA)
  add_subdirectory(simt)
  # The operators' tests again: in the emulator, and on a GPU if there is one.
  file(STRINGS gpu/suites.txt suites)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS gpu/suites.txt)
  foreach(suite ${suites})
    add_test(NAME Emulated.${suite} COMMAND doppio_tests --device=cuda --gtest_filter=${suite}*)
    set_tests_properties(Emulated.${suite} PROPERTIES LABELS cuda-emulated
      ENVIRONMENT DOPPIO_CUDA_PLUGIN=$<TARGET_FILE:doppio_cuda_emulated>)
    if(TARGET doppio_cuda)
      add_test(NAME Cuda.${suite} COMMAND doppio_tests --device=cuda --gtest_filter=${suite}*)
      set_tests_properties(Cuda.${suite} PROPERTIES LABELS cuda SKIP_RETURN_CODE 77)
    endif()
  endforeach()
endif()
