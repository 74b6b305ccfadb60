set(generated ${DOPPIO_GENERATED_DIR}/doppio/proto/doppio.pb.cc
              ${DOPPIO_GENERATED_DIR}/doppio/proto/doppio.pb.h)
add_custom_command(
  OUTPUT ${generated}
  COMMAND protobuf::protoc --proto_path=${DOPPIO_INCLUDE_DIR} --cpp_out=${DOPPIO_GENERATED_DIR}
          doppio/proto/doppio.proto
  DEPENDS doppio.proto
  COMMENT "Generating the schema's classes")
add_custom_target(doppio_schema DEPENDS ${generated})
add_dependencies(doppio doppio_schema)

target_sources(doppio PRIVATE ${generated})
