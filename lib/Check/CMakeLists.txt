raddle_sources(
  Check.cpp
  PlainLoops.cpp
  VectorOps.cpp
  WidenFloats.cpp
)
