raddle_sources(
  Array.cpp
  Branches.cpp
  Codegen.cpp
  EntryWrapper.cpp
  Executable.cpp
  GlobalContents.cpp
  Invocation.cpp
  LargeVectors.cpp
  Lowering.cpp
  NarrowFloats.cpp
  OwnNames.cpp
  RuntimeCalls.cpp
  SignalGuards.cpp
  Symbols.cpp
)
target_link_libraries(RaddleCompiler PUBLIC RaddleRuntime)
