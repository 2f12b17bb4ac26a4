add_library(RaddlePlugin MODULE Plugin.cpp)
raddle_use_mlir(RaddlePlugin)
target_link_libraries(RaddlePlugin PRIVATE RaddleStages)
set_target_properties(RaddlePlugin PROPERTIES PREFIX "")
