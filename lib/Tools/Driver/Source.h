#ifndef RADDLE_LIB_TOOLS_DRIVER_SOURCE_H
#define RADDLE_LIB_TOOLS_DRIVER_SOURCE_H

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/IR/BuiltinOps.h"
#include "llvm/Support/SourceMgr.h"

namespace mlir::raddle {

/// A program as the user wrote it, with the context that it lives in. While it
/// exists, diagnostics are printed with their line of the source.
class Source {
public:
  /// Reads and verifies MLIR text or bytecode; `-` is standard input. Returns
  /// null after reporting an error.
  static std::unique_ptr<Source> load(StringRef path);
  ~Source();

  ModuleOp getModule() { return *module; }

  /// With no name: the only public function, or else @main.
  FailureOr<func::FuncOp> findEntry(StringRef name);

private:
  Source();
  LogicalResult parse();
  void print(const Diagnostic &diagnostic);
  StringRef getLine(Location loc);

  std::shared_ptr<llvm::SourceMgr> files;
  std::unique_ptr<llvm::MemoryBuffer> contents;
  MLIRContext context;
  OwningOpRef<ModuleOp> module;
};

/// Explains a parser's error that comes from another dialect or an older MLIR.
/// Returns nothing where it has nothing to add.
std::string adviseOnParseError(StringRef message, StringRef line);

/// Says how to get from an op that Raddle does not know to its input.
std::string adviseOnUnknownOp(StringRef name);

} // namespace mlir::raddle

#endif // RADDLE_LIB_TOOLS_DRIVER_SOURCE_H
