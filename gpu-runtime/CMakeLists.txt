# The runtime depends on nothing of LLVM's, and on no CUDA library at link time.
add_library(RaddleRuntime STATIC Capture.cpp Device.cpp Driver.cpp FailureRecords.cpp
  HostCalls.cpp Program.cpp Replay.cpp TensorMap.cpp)
target_include_directories(RaddleRuntime PUBLIC ${PROJECT_SOURCE_DIR})
target_include_directories(RaddleRuntime SYSTEM PUBLIC ${RADDLE_CUDA_INCLUDE_DIR})
target_compile_options(RaddleRuntime PRIVATE -O2 -Wall -fno-exceptions -fvisibility=hidden
  -ffunction-sections)
target_link_libraries(RaddleRuntime PUBLIC ${CMAKE_DL_LIBS})

add_library(raddle_runtime SHARED SharedState.cpp StandaloneCalls.cpp UpstreamCalls.cpp
  library/NarrowFloats.cpp)
set_source_files_properties(library/NarrowFloats.cpp
  PROPERTIES COMPILE_OPTIONS -fvisibility=default)
target_compile_options(raddle_runtime PRIVATE -O2 -Wall -fno-exceptions -fvisibility=hidden)
target_link_libraries(raddle_runtime PRIVATE RaddleRuntime)

add_subdirectory(library)
