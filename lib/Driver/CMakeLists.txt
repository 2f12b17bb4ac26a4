raddle_sources(
  Advice.cpp
  AffineSums.cpp
  CommandLine.cpp
  Compilation.cpp
  Compile.cpp
  Compression.cpp
  Counters.cpp
  Explain.cpp
  Explanation.cpp
  FileFormat.cpp
  FileRoles.cpp
  MatrixMarket.cpp
  Npy.cpp
  Npz.cpp
  Numbers.cpp
  Optimizer.cpp
  OutputFiles.cpp
  Process.cpp
  ResultFiles.cpp
  Run.cpp
  Source.cpp
  SparseValues.cpp
  Trial.cpp
  Tune.cpp
  Tuning.cpp
  TuningFile.cpp
  Values.cpp
)
set_source_files_properties(CommandLine.cpp TARGET_DIRECTORY RaddleCompiler
  PROPERTIES COMPILE_DEFINITIONS RADDLE_VERSION="${PROJECT_VERSION}")
target_link_libraries(RaddleCompiler PRIVATE -l:libminizip.a -l:libz.a)
