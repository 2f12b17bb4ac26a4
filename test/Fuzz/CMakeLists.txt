# Built on request only: `ninja -C build NpyFuzzer`, then run it on a folder of
# .npy files.
add_executable(NpyFuzzer EXCLUDE_FROM_ALL NpyFuzzer.cpp
  ${PROJECT_SOURCE_DIR}/lib/Tools/Driver/Npy.cpp)
target_link_libraries(NpyFuzzer PRIVATE RaddleMLIR)
target_compile_options(NpyFuzzer PRIVATE -fsanitize=fuzzer,address,undefined -fno-sanitize-recover=all)
target_link_options(NpyFuzzer PRIVATE -fsanitize=fuzzer,address,undefined)
set_target_properties(NpyFuzzer PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
