foreach(wing IN LISTS RADDLE_WINGS)
  add_subdirectory(${wing})
endforeach()

file(GLOB_RECURSE code CONFIGURE_DEPENDS *.cpp *.h ${PROJECT_SOURCE_DIR}/include/*.h)
set(check ${PROJECT_SOURCE_DIR}/cmake/CheckIncludes.cmake)
add_custom_command(OUTPUT includes.checked DEPENDS ${code} ${check} VERBATIM
  COMMAND ${CMAKE_COMMAND} -DROOT=${PROJECT_SOURCE_DIR} "-DWINGS=${RADDLE_WINGS}" -P ${check}
  COMMAND ${CMAKE_COMMAND} -E touch includes.checked)
add_custom_target(RaddleIncludesChecked DEPENDS includes.checked)
add_dependencies(RaddleCore RaddleIncludesChecked)
