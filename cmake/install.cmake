# cmake --install, find_package(doppio), pkg-config and CPack. No file holds the prefix, so the tree
# can be moved. The folder is always lib, where the plugins are looked for.
include(CMakePackageConfigHelpers)
set(CMAKE_INSTALL_DEFAULT_COMPONENT_NAME library)

# The public headers, and those that they include.
foreach(header
    base/error base/log compiler/onnx/model proto/io runtime/cpu/threads runtime/gradient/seed
    runtime/mpi/rank_time runtime/net/precision runtime/net/random_seed
    runtime/op/backward runtime/kernel/kernel runtime/op/operator runtime/op/schema runtime/op/specs
    runtime/profile/findings runtime/profile/observer runtime/profile/profile
    runtime/tensor/device runtime/tensor/dtype runtime/tensor/half runtime/tensor/memory
    runtime/tensor/memory_limit runtime/tensor/object runtime/tensor/quantization
    runtime/tensor/shape runtime/tensor/tensor runtime/tensor/view
    workspace/bitmask_tensor workspace/c_api workspace/checkpoint workspace/data_parallel
    workspace/gradients workspace/operators workspace/predictor workspace/roofline
    workspace/weights workspace/workspace)
  cmake_path(GET header PARENT_PATH folder)
  install(FILES ${header}.h DESTINATION include/doppio/${folder})
endforeach()
install(FILES proto/doppio.proto ${DOPPIO_GENERATED_DIR}/doppio/proto/doppio.pb.h
        DESTINATION include/doppio/proto)
install(FILES LICENSE DESTINATION share/doc/doppio RENAME copyright)

install(TARGETS doppio doppio_plugin EXPORT static DESTINATION lib INCLUDES DESTINATION include)
install(TARGETS doppio_shared EXPORT shared DESTINATION lib INCLUDES DESTINATION include)
set(linked doppio_shared)
if(TARGET benchmark_net)
  install(TARGETS benchmark_net DESTINATION bin)
  list(APPEND linked benchmark_net)
endif()
set(CPACK_COMPONENTS_ALL library)
foreach(plugin cuda mpi)
  if(TARGET doppio_${plugin})
    install(TARGETS doppio_${plugin} DESTINATION lib COMPONENT ${plugin})
    list(APPEND linked doppio_${plugin})
    list(APPEND CPACK_COMPONENTS_ALL ${plugin})
  endif()
endforeach()
# Dependencies that are not where the loader looks, as CUDA's and conda's, stay where they are.
set_target_properties(${linked} PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON)

foreach(kind static shared)
  install(EXPORT ${kind} NAMESPACE doppio:: FILE doppio-${kind}.cmake DESTINATION lib/cmake/doppio)
endforeach()
get_target_property(default_target doppio::doppio ALIASED_TARGET)
get_target_property(default_kind ${default_target} EXPORT_NAME)
configure_file(cmake/doppio-config.cmake.in doppio-config.cmake @ONLY)
write_basic_package_version_file(doppio-config-version.cmake COMPATIBILITY AnyNewerVersion)
configure_file(cmake/doppio.pc.in doppio.pc @ONLY)
install(FILES ${PROJECT_BINARY_DIR}/doppio-config.cmake
              ${PROJECT_BINARY_DIR}/doppio-config-version.cmake DESTINATION lib/cmake/doppio)
install(FILES ${PROJECT_BINARY_DIR}/doppio.pc DESTINATION lib/pkgconfig)

if(NOT PROJECT_IS_TOP_LEVEL)
  return()
endif()
# The plugins are packages of their own, so that the library needs neither CUDA nor MPI.
set(CPACK_GENERATOR DEB)
set(CPACK_DEB_COMPONENT_INSTALL ON)
set(CPACK_STRIP_FILES ON)
set(CPACK_PACKAGE_CONTACT doppio)
set(CPACK_PACKAGE_DESCRIPTION_SUMMARY "Runs and profiles Caffe2 nets")
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_LIBRARY_PACKAGE_NAME doppio)
set(CPACK_DEBIAN_LIBRARY_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_LIBRARY_PACKAGE_DEPENDS
    "libprotobuf-dev, libfmt-dev, libhwy-dev, libdnnl-dev, ocl-icd-opencl-dev, zlib1g-dev, libcpuinfo-dev${DOPPIO_DATA_PACKAGES}")
set(CPACK_DEBIAN_MPI_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_PACKAGE_DEPENDS "doppio (= ${PROJECT_VERSION})")
include(CPack)
