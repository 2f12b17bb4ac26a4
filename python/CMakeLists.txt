# build/python holds the package, as links to its sources and to the tools.
set(package ${PROJECT_BINARY_DIR}/python/raddle)
file(REMOVE_RECURSE ${package})
file(MAKE_DIRECTORY ${package})
file(GLOB sources CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}/raddle raddle/*)
list(REMOVE_ITEM sources __pycache__)
foreach(source IN LISTS sources)
  file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR}/raddle/${source} ${package}/${source} SYMBOLIC)
endforeach()
foreach(folder IN ITEMS bin lib)
  file(CREATE_LINK ../../${folder} ${package}/${folder} SYMBOLIC)
endforeach()
# The names in the compiler's table of chips.
set(table ${PROJECT_SOURCE_DIR}/lib/Core/Chips/Chip.cpp)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${table})
file(STRINGS ${table} chips REGEX "^ *{\"sm_")
string(REGEX MATCHALL "sm_[0-9a-z]+" chips "${chips}")
list(JOIN chips "\n" chips)
file(WRITE ${package}/chips.txt "${chips}\n")
# As the wheel's metadata does, this shows PyTorch the back end.
set(metadata ${PROJECT_BINARY_DIR}/python/raddle.dist-info)
file(WRITE ${metadata}/METADATA "Metadata-Version: 2.1\nName: raddle\nVersion: ${PROJECT_VERSION}\n")
file(WRITE ${metadata}/entry_points.txt
  "[torch_dynamo_backends]\nraddle = raddle._torch.backend:backend\n")

# What the wheel adds to those sources.
install(FILES ${package}/chips.txt DESTINATION raddle COMPONENT wheel EXCLUDE_FROM_ALL)
install(TARGETS raddle-static raddle_runtime raddle_sim
  RUNTIME DESTINATION raddle/bin COMPONENT wheel EXCLUDE_FROM_ALL
  LIBRARY DESTINATION raddle/lib COMPONENT wheel EXCLUDE_FROM_ALL)
