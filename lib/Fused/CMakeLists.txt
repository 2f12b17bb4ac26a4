raddle_sources(
  FormKernels.cpp
  Pipeline.cpp
  Plan.cpp
  UnusualPads.cpp
)
