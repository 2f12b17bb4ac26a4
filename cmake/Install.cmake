# What `cmake --install` gives. The tools find the simulator in ../lib.

include(CMakePackageConfigHelpers)

set(tools raddle raddle-opt raddle-runner RaddlePlugin)
# Also in the build: CMake would pad that path with empty entries, which make a
# program take libraries from the current folder.
set_target_properties(${tools} PROPERTIES BUILD_WITH_INSTALL_RPATH ON
  INSTALL_RPATH "$ORIGIN/../lib;${LLVM_LIBRARY_DIR}")
install(TARGETS ${tools} RaddleCore RaddleStages RaddleOutput raddle_runtime raddle_sim
  RUNTIME DESTINATION bin LIBRARY DESTINATION lib ARCHIVE DESTINATION lib)
install(FILES ${PROJECT_BINARY_DIR}/bin/mlir-cuda-runner DESTINATION bin)
install(DIRECTORY ${PROJECT_BINARY_DIR}/lib/sim DESTINATION lib)
install(FILES ${PROJECT_BINARY_DIR}/lib/lit.raddle.py DESTINATION lib)
install(FILES include/raddle/Kernels.h include/raddle/Pipelines.h include/raddle/Registration.h
  DESTINATION include/raddle)

set(package ${PROJECT_BINARY_DIR}/package/RaddleConfig)
configure_package_config_file(cmake/RaddleConfig.cmake.in ${package}.cmake
  INSTALL_DESTINATION lib/cmake/Raddle NO_SET_AND_CHECK_MACRO)
write_basic_package_version_file(${package}Version.cmake COMPATIBILITY SameMajorVersion)
install(FILES ${package}.cmake ${package}Version.cmake DESTINATION lib/cmake/Raddle)
