raddle_sources(
  AccessDeviceMemory.cpp
  ForallToLaunch.cpp
  Pipeline.cpp
)
