add_subdirectory(raddle)
add_subdirectory(raddle-opt)
add_subdirectory(raddle-runner)
add_subdirectory(plugin)
