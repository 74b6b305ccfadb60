execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir
                OUTPUT_VARIABLE nanobind_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE)
find_package(nanobind CONFIG REQUIRED)

# The package is put together in the build tree, where the tests import it, and installed from there.
set(package ${PROJECT_BINARY_DIR}/python/doppio)

nanobind_add_module(_native NB_STATIC NOMINSIZE NB_SUPPRESS_WARNINGS
  native/arrays.cc native/checkpoint.cc native/db.cc
  native/eager.cc native/file_policy.cc native/function.cc
  native/gpu_array.cc native/module.cc native/onnx.cc native/predictor.cc native/profile.cc
  native/python_op.cc native/signals.cc native/torch.cc native/workspace.cc)
target_link_libraries(_native PRIVATE doppio Python::NumPy)
doppio_unite(_native)
target_compile_definitions(_native PRIVATE DOPPIO_VERSION="${PROJECT_VERSION}")
# Keeps the library's symbols from meeting those of another module, such as PyTorch's.
target_link_options(_native PRIVATE -Wl,--exclude-libs,ALL)
set_target_properties(_native PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${package})
include(other_pythons.cmake)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}/doppio
     doppio/*.py doppio/*.pyi doppio/py.typed)
foreach(source ${sources})
  add_custom_command(OUTPUT ${package}/${source} DEPENDS doppio/${source}
    COMMAND ${CMAKE_COMMAND} -E copy ${CMAKE_CURRENT_SOURCE_DIR}/doppio/${source} ${package}/${source})
  list(APPEND staged ${package}/${source})
endforeach()
foreach(schema doppio metanet)
  add_custom_command(OUTPUT ${package}/proto/${schema}_pb2.py DEPENDS ../proto/${schema}.proto
    COMMAND protobuf::protoc --proto_path=${DOPPIO_INCLUDE_DIR} --python_out=${package}/..
            --pyi_out=${package}/.. doppio/proto/${schema}.proto)
  list(APPEND staged ${package}/proto/${schema}_pb2.py)
endforeach()
add_custom_target(doppio_python_sources ALL DEPENDS ${staged})

if(TARGET doppio_cuda OR TARGET doppio_mpi)
  file(MAKE_DIRECTORY ${package})
  file(CREATE_LINK ../../lib ${package}/lib SYMBOLIC)
endif()

if(SKBUILD)
  install(DIRECTORY ${package} DESTINATION .
          PATTERN *.so EXCLUDE PATTERN lib EXCLUDE PATTERN __pycache__ EXCLUDE)
  if(TARGET doppio_cuda)
    # cuBLAS and cuDNN may be the system's, or those that pip installed for PyTorch.
    set_target_properties(doppio_cuda PROPERTIES
      INSTALL_RPATH "$ORIGIN/../../nvidia/cu13/lib;$ORIGIN/../../nvidia/cudnn/lib")
    install(TARGETS doppio_cuda DESTINATION doppio/lib)
  endif()
  if(TARGET doppio_mpi)
    install(TARGETS doppio_mpi DESTINATION doppio/lib)
  endif()
  install(TARGETS _native DESTINATION doppio)
  install(TARGETS benchmark_net DESTINATION doppio/bin)
endif()
