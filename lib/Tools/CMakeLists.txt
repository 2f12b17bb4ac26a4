raddle_wing(Tools RaddleOutput -l:libminizip.a -l:libz.a)
set_source_files_properties(Driver/CommandLine.cpp
  PROPERTIES COMPILE_DEFINITIONS RADDLE_VERSION="${PROJECT_VERSION}")
