raddle_executable(raddle raddle.cpp)
raddle_static_executable(raddle static.cpp)
