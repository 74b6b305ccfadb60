# An application with a caffe2.proto, glog and gflags of its own.
cmake_minimum_required(VERSION 3.25)
project(host LANGUAGES CXX)

if(DOPPIO_REPOSITORY)
  include(FetchContent)
  FetchContent_Declare(doppio GIT_REPOSITORY ${DOPPIO_REPOSITORY} GIT_TAG HEAD)
  FetchContent_MakeAvailable(doppio)
  find_package(Protobuf REQUIRED)
else()
  find_package(doppio REQUIRED)
endif()
find_package(gflags CONFIG REQUIRED)
find_package(glog CONFIG REQUIRED)

add_custom_command(OUTPUT caffe2.pb.cc caffe2.pb.h DEPENDS caffe2.proto
  COMMAND protobuf::protoc -I${PROJECT_SOURCE_DIR} --cpp_out=${PROJECT_BINARY_DIR} caffe2.proto)
foreach(kind static shared)
  add_executable(host_${kind} host.cpp caffe2.pb.cc)
  target_include_directories(host_${kind} PRIVATE ${PROJECT_BINARY_DIR})
  target_link_libraries(host_${kind} PRIVATE doppio::${kind} gflags glog::glog)
endforeach()
