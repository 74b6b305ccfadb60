# A project of its own, as an application's would be:
#   cmake -GNinja -S examples -B build/examples -DCMAKE_PREFIX_PATH=<where doppio is installed>
cmake_minimum_required(VERSION 3.25)
project(doppio_examples LANGUAGES C CXX)

if(NOT TARGET doppio::doppio)
  find_package(doppio REQUIRED)
endif()
find_package(Threads REQUIRED)

# Or doppio::static, or doppio::shared.
set(LIBRARY doppio::doppio CACHE STRING "What the programs link to")

foreach(source minimal.cc threads.cc custom_operator.cc predict_fashion_mnist.cc predict.c)
  cmake_path(GET source STEM program)
  add_executable(${program} ${source})
  target_link_libraries(${program} PRIVATE ${LIBRARY} Threads::Threads)
endforeach()

# For benchmark_net --load_ops, and Python's doppio.load_operators.
add_library(amplify MODULE amplify_library.cc)
target_link_libraries(amplify PRIVATE doppio::plugin)
