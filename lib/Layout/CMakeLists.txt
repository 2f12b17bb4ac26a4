raddle_sources(
  Layout.cpp
  SharedLayout.cpp
)
