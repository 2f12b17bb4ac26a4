add_library(RaddlePlugin MODULE Plugin.cpp)
raddle_use_mlir(RaddlePlugin)
target_link_libraries(RaddlePlugin PRIVATE RaddleOutput)
set_target_properties(RaddlePlugin PROPERTIES PREFIX "")
