raddle_sources(
  Poly.cpp
  PolyEmitter.cpp
)
