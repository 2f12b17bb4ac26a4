#   cmake -B build -DCMAKE_PREFIX_PATH=/where/raddle/is/installed
#   cmake --build build && build/example

cmake_minimum_required(VERSION 3.25)
project(Example LANGUAGES C)

find_package(Raddle 0.1 REQUIRED)
raddle_add_library(softmax ../softmax.mlir ARCH sm_90a)

find_path(CUDA_HEADERS cuda.h REQUIRED
  HINTS ENV CUDA_HOME /usr/local/cuda PATH_SUFFIXES include)
find_library(CUDA_DRIVER libcuda.so.1 REQUIRED)

add_executable(example main.c)
target_include_directories(example PRIVATE ${CUDA_HEADERS})
target_link_libraries(example PRIVATE softmax ${CUDA_DRIVER})
