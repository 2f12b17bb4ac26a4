raddle_sources(
  Pipeline.cpp
)
