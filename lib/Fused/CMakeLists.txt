raddle_sources(
  ArrangeFactors.cpp
  Attention.cpp
  FormKernels.cpp
  Pipeline.cpp
  Plan.cpp
  UnusualPads.cpp
)
