# Compiler settings, and the `doppio/` prefix that every include carries.

if(PROJECT_IS_TOP_LEVEL)
  if(NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES)
    set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type" FORCE)
  endif()
  # The kernels are vectorised by hand. -O3 doubles their compile time and their size for nothing.
  string(REPLACE "-O3" "-O2" CMAKE_CXX_FLAGS_RELEASE "${CMAKE_CXX_FLAGS_RELEASE}")
  find_program(CCACHE_PROGRAM ccache)
  if(CCACHE_PROGRAM AND NOT CMAKE_CXX_COMPILER_LAUNCHER)
    # With relative paths, every checkout and build folder shares what has been compiled.
    set(CMAKE_CXX_COMPILER_LAUNCHER
        env CCACHE_BASEDIR=${PROJECT_SOURCE_DIR} CCACHE_NOHASHDIR=1 ${CCACHE_PROGRAM})
  endif()
endif()

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
set(CMAKE_COMPILE_WARNING_AS_ERROR ${DOPPIO_WARNINGS_AS_ERRORS})
set(options -Wall -Wextra -Wno-missing-field-initializers -fno-semantic-interposition
            -ffunction-sections)
add_compile_options("$<$<COMPILE_LANGUAGE:CXX>:${options}>")
# `omp simd` is a hint, which need not work for every type or under a sanitizer.
add_compile_options($<$<COMPILE_LANG_AND_ID:CXX,Clang>:-Wno-pass-failed>)

# Highway's NEON target asks for the crypto extension, and g++ inlines nothing across that difference.
# No kernel uses those instructions.
if(CMAKE_SYSTEM_PROCESSOR STREQUAL aarch64 AND NOT CMAKE_CXX_FLAGS MATCHES "-m(arch|cpu)=")
  add_compile_options("$<$<COMPILE_LANGUAGE:CXX>:-march=armv8-a+crypto;-Wno-psabi>")
endif()

if(DOPPIO_SANITIZERS)
  add_compile_options(-fsanitize=${DOPPIO_SANITIZERS} -fno-sanitize-recover=all
                      -fno-omit-frame-pointer)
  add_compile_definitions(_GLIBCXX_ASSERTIONS)
  add_link_options(-fsanitize=${DOPPIO_SANITIZERS})
endif()

if(DOPPIO_BUILD_FUZZERS)
  add_compile_options(-fsanitize=fuzzer-no-link)
endif()

# Links give the folders their prefix, so that a host's own runtime/ or proto/ cannot collide.
set(DOPPIO_INCLUDE_DIR ${PROJECT_BINARY_DIR}/include)
set(DOPPIO_GENERATED_DIR ${PROJECT_BINARY_DIR}/generated)
file(MAKE_DIRECTORY ${DOPPIO_INCLUDE_DIR}/doppio ${DOPPIO_GENERATED_DIR})
foreach(folder base proto runtime kernels operators compiler workspace benchmarks python tests)
  file(CREATE_LINK ${PROJECT_SOURCE_DIR}/${folder} ${DOPPIO_INCLUDE_DIR}/doppio/${folder} SYMBOLIC)
endforeach()

# Says which targets to keep, because newer Highways have ones that older ones cannot name.
set(kept_targets ${DOPPIO_SIMD_TARGETS} EMU128 SCALAR)
list(JOIN kept_targets "|HWY_" kept_targets)
# The portable one is always SCALAR, since EMU128 makes 0 of a float that is divided by 0.
set(DOPPIO_SIMD_DEFINITION "HWY_DISABLED_TARGETS=(~(HWY_${kept_targets}))" HWY_BROKEN_EMU128=1)

# Programs are built again for a new release: it keeps the interface, but not the layout of structs.
set(DOPPIO_ABI_VERSION ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR})

function(doppio_configure_library target)
  target_compile_features(${target} PUBLIC cxx_std_20)
  target_compile_definitions(${target} PRIVATE ${DOPPIO_SIMD_DEFINITION}
                                               DOPPIO_VERSION="${PROJECT_VERSION}")
  target_include_directories(${target} PUBLIC $<BUILD_INTERFACE:${DOPPIO_INCLUDE_DIR}>)
  target_include_directories(${target} SYSTEM PUBLIC $<BUILD_INTERFACE:${DOPPIO_GENERATED_DIR}>)
  target_include_directories(${target} SYSTEM PRIVATE ${DOPPIO_CPUINFO_INCLUDE_DIR}
                                                      ${DOPPIO_FP16_INCLUDE_DIR})
  target_link_libraries(${target}
    PUBLIC fmt::fmt protobuf::libprotobuf $<BUILD_INTERFACE:tsl::ordered_map>
    PRIVATE DNNL::dnnl hwy::hwy $<BUILD_INTERFACE:nlohmann_json::nlohmann_json> OpenMP::OpenMP_CXX
            ZLIB::ZLIB ${DOPPIO_CPUINFO_LIBRARY} ${DOPPIO_DATA_LIBRARIES} ${CMAKE_DL_LIBS})
endfunction()
