raddle_sources(
  ChooseSchedules.cpp
  Contractions.cpp
  MemoryBound.cpp
  Pipeline.cpp
)
