foreach(kind IN ITEMS "Dialect;dialect" "Enums;enum" "Attrs;attrdef" "Ops;op")
  list(GET kind 0 name)
  list(GET kind 1 generator)
  set(filter)
  if(name STREQUAL Dialect)
    set(filter -dialect=raddle)
  elseif(name STREQUAL Attrs)
    set(filter -attrdefs-dialect=raddle)
  endif()
  raddle_tablegen(Dialect Raddle.td ${name}.h.inc -gen-${generator}-decls ${filter})
  raddle_tablegen(Dialect Raddle.td ${name}.cpp.inc -gen-${generator}-defs ${filter})
endforeach()

raddle_sources(
  Raddle.cpp
)
