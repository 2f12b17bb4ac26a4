file(CONFIGURE OUTPUT ${PROJECT_BINARY_DIR}/include/raddle/Target/BuildToolkit.h
  CONTENT [[
namespace mlir::raddle {
constexpr const char *kBuildToolkit = R"path(${RADDLE_CUDA_HOME})path";
}
]])

raddle_sources(
  Assemble.cpp
  Chip.cpp
  EmitPTX.cpp
  LineInfo.cpp
  MemoryFile.cpp
  Toolkit.cpp
)
