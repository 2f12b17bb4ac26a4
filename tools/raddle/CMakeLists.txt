raddle_executable(raddle raddle.cpp)
