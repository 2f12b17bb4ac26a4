cmake_minimum_required(VERSION 3.25)

# The simulator needs only cuda.h, zstd and LZ4, so it also builds alone.
if(CMAKE_SOURCE_DIR STREQUAL CMAKE_CURRENT_SOURCE_DIR)
  project(RaddleSim LANGUAGES CXX)
  set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
  find_path(RADDLE_CUDA_INCLUDE_DIR cuda.h REQUIRED
    HINTS ENV CUDA_HOME /usr/local/cuda PATH_SUFFIXES include)
endif()
find_package(Threads REQUIRED)

# cuGetErrorName knows every code that this cuda.h has.
file(STRINGS ${RADDLE_CUDA_INCLUDE_DIR}/cuda.h error_lines
  REGEX "^ +CUDA_(SUCCESS|ERROR_[A-Z0-9_]+) += ")
string(REGEX MATCHALL "CUDA_[A-Z0-9_]+" error_names "${error_lines}")
list(TRANSFORM error_names REPLACE "(.+)" "{\\1, \"\\1\"},")
list(JOIN error_names "\n" error_names)
file(CONFIGURE OUTPUT ErrorNames.inc CONTENT "${error_names}\n")

# The calls in cuda.h that no driver/*Api.cpp defines, in any version.
file(STRINGS ${RADDLE_CUDA_INCLUDE_DIR}/cuda.h call_lines
  REGEX "CUDAAPI cu[A-Z]|^#define cu[A-Z]")
string(REGEX MATCHALL "CUDAAPI cu[A-Za-z0-9_]+|cu[A-Z][A-Za-z0-9]+_v[0-9]" missing "${call_lines}")
list(TRANSFORM missing REPLACE "CUDAAPI " "")
list(REMOVE_DUPLICATES missing)
list(REMOVE_ITEM missing cuGetExportTable)
file(GLOB api_sources CONFIGURE_DEPENDS driver/*Api.cpp)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${api_sources})
foreach(source ${api_sources})
  file(READ ${source} text)
  string(REGEX MATCHALL "\nCUresult[ \n]cu[A-Za-z0-9]+" calls "${text}")
  list(TRANSFORM calls REPLACE "\nCUresult." "")
  list(JOIN calls "|" calls)
  list(FILTER missing EXCLUDE REGEX "^(${calls})(_.+)?$")
endforeach()
list(TRANSFORM missing REPLACE "(.+)" "MISSING_CALL(\\1)")
list(JOIN missing "\n" missing)
file(CONFIGURE OUTPUT MissingCalls.inc CONTENT "${missing}\n")

file(GLOB sources CONFIGURE_DEPENDS
  support/*.cpp ptx/*.cpp machine/*.cpp isa/*.cpp floor/*.cpp driver/*.cpp)
add_library(raddle_sim_objects OBJECT ${sources})
set_target_properties(raddle_sim_objects PROPERTIES CXX_EXTENSIONS OFF)
target_compile_features(raddle_sim_objects PUBLIC cxx_std_20)
target_include_directories(raddle_sim_objects PUBLIC ${CMAKE_CURRENT_SOURCE_DIR})
target_include_directories(raddle_sim_objects SYSTEM PUBLIC
  ${RADDLE_CUDA_INCLUDE_DIR} ${CMAKE_CURRENT_BINARY_DIR})
# Unoptimized, it would be too slow to run the tests in any build type. The
# host must not fuse what PTX rounds twice.
target_compile_options(raddle_sim_objects PRIVATE
  -O2 -fPIC -fexceptions -ffp-contract=off -fno-math-errno -fno-trapping-math
  -fno-semantic-interposition -fvisibility-inlines-hidden -Wall -Wextra)
target_link_libraries(raddle_sim_objects PUBLIC Threads::Threads ${CMAKE_DL_LIBS})
# Static, since the wheel and the archive go to machines that may lack them. The
# version scripts hide their symbols.
target_link_libraries(raddle_sim_objects PUBLIC -l:libzstd.a -l:liblz4.a)

function(raddle_link_driver target exports)
  add_library(${target} SHARED)
  target_link_libraries(${target} PRIVATE raddle_sim_objects)
  set(exports ${CMAKE_CURRENT_SOURCE_DIR}/driver/${exports})
  # Its threads outlive dlclose, and its own calls must never reach a real driver.
  target_link_options(${target} PRIVATE
    LINKER:--version-script=${exports} LINKER:-z,nodelete LINKER:-Bsymbolic)
  set_target_properties(${target} PROPERTIES LINK_DEPENDS ${exports} ${ARGN})
endfunction()

raddle_link_driver(raddle_sim exports.map
  LIBRARY_OUTPUT_DIRECTORY ${CMAKE_BINARY_DIR}/lib)
# Without raddleSimStats, Raddle takes it for a GPU. That rehearses the code that
# runs only on hardware.
raddle_link_driver(raddle_sim_posing posing.map OUTPUT_NAME cuda SUFFIX .so.1
  LIBRARY_OUTPUT_DIRECTORY ${CMAKE_BINARY_DIR}/lib/posing)
file(MAKE_DIRECTORY ${CMAKE_BINARY_DIR}/lib/sim)
# A program that was linked against the first asks for the second.
foreach(name libcuda.so.1 libraddle_sim.so)
  file(CREATE_LINK ../libraddle_sim.so ${CMAKE_BINARY_DIR}/lib/sim/${name} SYMBOLIC)
endforeach()

add_subdirectory(tools)
