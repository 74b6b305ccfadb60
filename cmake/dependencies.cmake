# Finds the libraries, and names all that are missing at once.

set(missing "")
# doppio_find(DEBIAN_PACKAGES NAME [find_package arguments...])
macro(doppio_find packages name)
  find_package(${name} ${ARGN} QUIET)
  if(NOT ${name}_FOUND)
    string(APPEND missing " ${packages}")
  endif()
endmacro()

# A protobuf built on Abseil links only through its own CMake file, which Debian's does not ship.
find_package(Protobuf CONFIG QUIET)
if(NOT Protobuf_FOUND)
  doppio_find(libprotobuf-dev Protobuf 3.21 MODULE)
endif()
if(NOT TARGET protobuf::protoc)
  string(APPEND missing " protobuf-compiler")
endif()

doppio_find("libdnnl-dev ocl-icd-opencl-dev" dnnl CONFIG)
doppio_find(libfmt-dev fmt 9 CONFIG)
doppio_find(libhwy-dev hwy 1.0.3 CONFIG)
doppio_find(nlohmann-json3-dev nlohmann_json 3.10 CONFIG)
doppio_find(libomp-dev OpenMP COMPONENTS CXX)
if(DOPPIO_BUILD_PROGRAMS)
  doppio_find(libgflags-dev gflags CONFIG)
  doppio_find("libgoogle-glog-dev libunwind-dev" glog CONFIG)
endif()
if(DOPPIO_BUILD_TESTS)
  doppio_find(libgtest-dev GTest CONFIG)
endif()

if(missing)
  message(FATAL_ERROR "Libraries are missing or too old. On Debian or Ubuntu:\n"
                      "  sudo apt-get install${missing}")
endif()
