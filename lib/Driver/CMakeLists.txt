raddle_sources(
  Advice.cpp
  CommandLine.cpp
  Compilation.cpp
  Compile.cpp
  Counters.cpp
  Explain.cpp
  Explanation.cpp
  Npy.cpp
  OutputFiles.cpp
  Process.cpp
  Run.cpp
  Source.cpp
  Values.cpp
)
set_source_files_properties(CommandLine.cpp TARGET_DIRECTORY RaddleCompiler
  PROPERTIES COMPILE_DEFINITIONS RADDLE_VERSION="${PROJECT_VERSION}")
