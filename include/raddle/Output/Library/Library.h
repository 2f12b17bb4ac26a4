// Compiles a module into a shared library and its C header.
//
// The library holds the whole program once for each chip, as a "form": host
// code, kernels and tables. Weights are held once for all forms. With them goes
// gpu-runtime/library, which picks a form and serves the ABI.

#ifndef RADDLE_OUTPUT_LIBRARY_LIBRARY_H
#define RADDLE_OUTPUT_LIBRARY_LIBRARY_H

#include "mlir/IR/BuiltinOps.h"
#include "raddle/Output/Library/Options.h"
#include "raddle/Pipelines.h"

namespace mlir::raddle {

/// Every header holds these words.
constexpr StringLiteral kHeaderMark = "Written by `raddle compile`";

/// Gives "model" for "libmodel.so.1".
StringRef getLibraryStem(StringRef fileName);

/// Exports each public function. `options.arch` is not used.
LogicalResult emitLibrary(ModuleOp module, StringRef fileName,
                          CompileOptions options, const LibraryOptions &library,
                          raw_ostream &code, raw_ostream &header);

} // namespace mlir::raddle

#endif // RADDLE_OUTPUT_LIBRARY_LIBRARY_H
