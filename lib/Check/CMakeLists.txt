raddle_sources(
  Check.cpp
  Gathers.cpp
  Packs.cpp
  PlainLoops.cpp
  VectorOps.cpp
  WidenFloats.cpp
)
