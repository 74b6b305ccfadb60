foreach(schema doppio onnx)
  set(stem ${DOPPIO_GENERATED_DIR}/doppio/proto/${schema})
  add_custom_command(
    OUTPUT ${stem}.pb.cc ${stem}.pb.h
    COMMAND protobuf::protoc --proto_path=${DOPPIO_INCLUDE_DIR} --cpp_out=${DOPPIO_GENERATED_DIR}
            doppio/proto/${schema}.proto
    DEPENDS ${schema}.proto
    COMMENT "Generating the classes of ${schema}.proto")
  list(APPEND generated ${stem}.pb.cc ${stem}.pb.h)
endforeach()
add_custom_target(doppio_schema DEPENDS ${generated})
add_dependencies(doppio doppio_schema)

target_sources(doppio PRIVATE ${generated})
