raddle_sources(
  Exports.cpp
  Header.cpp
  Library.cpp
  Linker.cpp
  Results.cpp
)
find_library(RADDLE_LLD_ELF lldELF REQUIRED HINTS ${LLVM_LIBRARY_DIR})
find_library(RADDLE_LLD_COMMON lldCommon REQUIRED HINTS ${LLVM_LIBRARY_DIR})
target_link_libraries(RaddleCompiler PUBLIC RaddleLibraryFiles
  ${RADDLE_LLD_ELF} ${RADDLE_LLD_COMMON} z zstd)
