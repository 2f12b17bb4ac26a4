cmake_minimum_required(VERSION 3.25)
project(Raddle VERSION 0.1.0 LANGUAGES C CXX)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
add_compile_options(-fPIC)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)

# In a wheel's build, NVIDIA's package is under one of the prefixes.
list(TRANSFORM CMAKE_PREFIX_PATH APPEND /nvidia/cu13 OUTPUT_VARIABLE packaged)
find_path(RADDLE_CUDA_HOME include/cuda.h REQUIRED NO_DEFAULT_PATH
  HINTS ENV CUDA_HOME /usr/local/cuda ${packaged} DOC "The CUDA Toolkit's folder")
set(RADDLE_CUDA_INCLUDE_DIR ${RADDLE_CUDA_HOME}/include)

include(cmake/RaddleCompiler.cmake)

add_subdirectory(gpu-runtime)
add_subdirectory(lib)
add_subdirectory(tools)
if(NOT SKBUILD)
  add_subdirectory(examples)
  add_subdirectory(test)
endif()
if(EXISTS ${PROJECT_SOURCE_DIR}/gpu-runtime/sim/CMakeLists.txt)
  add_subdirectory(gpu-runtime/sim)
endif()
add_subdirectory(python)
include(cmake/Install.cmake)
