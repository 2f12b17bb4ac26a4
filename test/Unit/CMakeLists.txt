find_package(GTest REQUIRED)
file(GLOB sources CONFIGURE_DEPENDS *.cpp)
raddle_executable(RaddleUnitTests ${sources})
target_link_libraries(RaddleUnitTests PRIVATE GTest::gtest_main)
set_target_properties(RaddleUnitTests PROPERTIES
  RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
