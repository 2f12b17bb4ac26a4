raddle_executable(raddle-runner raddle-runner.cpp)
# libMLIR leaves the JIT runner out. Its file is named, since its target would
# bring static copies of the rest of MLIR.
target_link_libraries(raddle-runner PRIVATE $<TARGET_FILE:MLIRJitRunner>)
raddle_export_runtime(raddle-runner)
file(MAKE_DIRECTORY ${CMAKE_RUNTIME_OUTPUT_DIRECTORY})
file(CREATE_LINK raddle-runner ${CMAKE_RUNTIME_OUTPUT_DIRECTORY}/mlir-cuda-runner SYMBOLIC)

configure_file(lit.raddle.py ${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/lit.raddle.py @ONLY)
