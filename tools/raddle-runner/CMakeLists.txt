raddle_executable(raddle-runner raddle-runner.cpp)
# libMLIR leaves the JIT runner out. Its file is named, since its target would
# bring static copies of the rest of MLIR.
target_link_libraries(raddle-runner PRIVATE $<TARGET_FILE:MLIRJitRunner> raddle_runtime)
# Tests find the runtime's functions in the process, without --shared-libs.
target_link_options(raddle-runner PRIVATE LINKER:--no-as-needed
  LINKER:--export-dynamic-symbol=raddle*)

configure_file(lit.raddle.py ${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/lit.raddle.py @ONLY)
