file(CONFIGURE OUTPUT ${PROJECT_BINARY_DIR}/include/raddle/Output/PTX/BuildToolkit.h
  CONTENT [[
namespace mlir::raddle {
constexpr const char *kBuildToolkit = R"path(${RADDLE_CUDA_HOME})path";
}
]])

find_library(RADDLE_LLD_ELF lldELF REQUIRED HINTS ${LLVM_LIBRARY_DIR})
find_library(RADDLE_LLD_COMMON lldCommon REQUIRED HINTS ${LLVM_LIBRARY_DIR})
raddle_wing(Output RaddleStages RaddleRuntime RaddleLibraryFiles
  ${RADDLE_LLD_ELF} ${RADDLE_LLD_COMMON} z zstd)
