set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${CMAKE_BINARY_DIR}/sim-tools)

# A table row for each driver/*Api.cpp, listing the entry points that it defines.
set(rows "")
foreach(source ${api_sources})
  file(READ ${source} text)
  string(REGEX MATCHALL "\nCUresult[ \n]cu[A-Za-z0-9]+" calls "${text}")
  list(REMOVE_DUPLICATES calls)
  list(SORT calls)
  list(TRANSFORM calls REPLACE "\nCUresult.(.+)" "`\\1`")
  list(JOIN calls " " calls)
  string(REGEX REPLACE ".*/(.+)Api.cpp" "\\1" area ${source})
  string(APPEND rows "\"| ${area} | ${calls} |\\n\"\n")
endforeach()
file(CONFIGURE OUTPUT DriverCalls.inc CONTENT "${rows}")

add_executable(raddle-sim-reference Reference.cpp)
target_include_directories(raddle-sim-reference SYSTEM PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
target_compile_options(raddle-sim-reference PRIVATE -fexceptions)
target_link_libraries(raddle-sim-reference PRIVATE raddle_sim_objects)

# Built only on request; docs/simulator.md has the flags.
add_executable(raddle-sim-fuzzer EXCLUDE_FROM_ALL Fuzzer.cpp)
target_link_libraries(raddle-sim-fuzzer PRIVATE raddle_sim_objects)
target_link_options(raddle-sim-fuzzer PRIVATE -fsanitize=fuzzer)
