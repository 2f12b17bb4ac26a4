raddle_tablegen(Core/Dialect Base.td Dialect.h.inc -gen-dialect-decls -dialect=raddle)
raddle_tablegen(Core/Dialect Base.td Dialect.cpp.inc -gen-dialect-defs -dialect=raddle)
raddle_tablegen(Core/Dialect Schedule.td Route.h.inc -gen-enum-decls)
raddle_tablegen(Core/Dialect Schedule.td Route.cpp.inc -gen-enum-defs)
foreach(attribute IN ITEMS Layout Schedule)
  raddle_tablegen(Core/Dialect ${attribute}.td ${attribute}.h.inc
    -gen-attrdef-decls -attrdefs-dialect=raddle)
endforeach()
raddle_tablegen(Core/Dialect Ops.td Attrs.cpp.inc -gen-attrdef-defs -attrdefs-dialect=raddle)
raddle_tablegen(Core/Dialect Ops.td Ops.h.inc -gen-op-decls)
raddle_tablegen(Core/Dialect Ops.td Ops.cpp.inc -gen-op-defs)

raddle_wing(Core)
