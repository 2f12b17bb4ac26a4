raddle_sources(
  Chip.cpp
)
