#include "raddle/Tools/Driver/Main.h"

#include "Printers.h"
#include "mlir/Tools/mlir-opt/MlirOptMain.h"
#include "raddle/Core/Support/Process.h"
#include "llvm/Support/FileSystem.h"

using namespace mlir;

int raddle::runOptimizer(int argc, char **argv, DialectRegistry &registry) {
  registerPrintFormulas();
  registerPrintPTX();
  auto [input, output] = registerAndParseCLIOptions(
      argc, argv, "Raddle's optimizer driver\n", registry);
  // Upstream empties the output before it parses, and removes it on failure.
  if (llvm::sys::fs::is_regular_file(output) &&
      llvm::sys::fs::equivalent(input == "-" ? "/dev/stdin" : input, output))
    return asMainReturnCode(
        reportError("the output '" + output + "' would replace the program"));
  return asMainReturnCode(MlirOptMain(argc, argv, input, output, registry));
}
