file(GLOB steps CONFIGURE_DEPENDS RELATIVE ${PROJECT_SOURCE_DIR}/include/raddle/Stages
  ${PROJECT_SOURCE_DIR}/include/raddle/Stages/*/Passes.td)
foreach(definitions IN LISTS steps)
  cmake_path(GET definitions PARENT_PATH step)
  raddle_tablegen(Stages/${step} Passes.td Passes.h.inc -gen-pass-decls -name ${step})
endforeach()

raddle_wing(Stages RaddleCore)
