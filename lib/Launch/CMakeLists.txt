raddle_sources(
  AccessDeviceMemory.cpp
  Pipeline.cpp
)
