raddle_sources(
  Check.cpp
  Packs.cpp
  PlainLoops.cpp
  VectorOps.cpp
  WidenFloats.cpp
)
