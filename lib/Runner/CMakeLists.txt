raddle_sources(
  GpuProgram.cpp
  Main.cpp
  Offload.cpp
  SparseProgram.cpp
)
