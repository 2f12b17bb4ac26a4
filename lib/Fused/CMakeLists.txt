raddle_sources(
  Attention.cpp
  FormKernels.cpp
  Pipeline.cpp
  Plan.cpp
  UnusualPads.cpp
)
