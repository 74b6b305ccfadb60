# What the library needs. scripts/lib/packages.sh installs these on Debian and Ubuntu.

# A protobuf built on Abseil links only through its own CMake file, which Debian's does not ship.
find_package(Protobuf CONFIG QUIET)
if(NOT Protobuf_FOUND)
  find_package(Protobuf 3.21 REQUIRED)
endif()

find_package(dnnl CONFIG REQUIRED)
find_package(fmt 9 CONFIG REQUIRED)
find_package(hwy 1.0.3 CONFIG REQUIRED)
find_package(nlohmann_json 3.10 CONFIG REQUIRED)
find_package(OpenMP REQUIRED COMPONENTS CXX)
