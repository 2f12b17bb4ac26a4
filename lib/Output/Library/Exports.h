// The functions that a library exports, as its callers see them.

#ifndef RADDLE_LIB_OUTPUT_LIBRARY_EXPORTS_H
#define RADDLE_LIB_OUTPUT_LIBRARY_EXPORTS_H

#include "gpu-runtime/library/Image.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/IR/BuiltinOps.h"

namespace mlir::raddle {

/// One argument or result in C.
struct ExportedValue {
  /// Its position among the source's arguments, or among its results.
  size_t position;
  Type type;
  bool isWritten = false;
  /// The sparse tensor that it is a part of, and which, as in "positions1".
  Type sparse;
  std::string part;

  bool isArray() const { return isa<TensorType, MemRefType>(type); }
  ArrayRef<int64_t> getShape() const;
  /// As in "f32", "ui8" or "complex_f64".
  std::string getElementName() const;
  /// Its type, or its part.
  std::string describe() const;
};

struct Export {
  StringRef name;
  FunctionType type;
  std::vector<ExportedValue> arguments;
  std::vector<ExportedValue> results;

  bool takesPatterns() const;
};

/// The public functions of a module as the user wrote it.
FailureOr<std::vector<Export>> findExports(ModuleOp module);

/// For the runtime, which also needs the layouts that the stages have chosen.
raddle_runtime::Signature getSignature(const Export &function,
                                       FunctionType compiled);

std::string formatAsJSON(ArrayRef<Export> functions);

/// Makes a C identifier of any text.
std::string spellForC(StringRef name);

/// The one symbol that a library exports.
inline std::string getLibrarySymbol(StringRef stem) {
  return "raddle_library_" + spellForC(stem);
}

void writeHeader(raw_ostream &os, StringRef stem, ArrayRef<Export> functions,
                 uint64_t signaturesHash);

/// Has a compiled function tell the runtime which allocations it will return,
/// so that they can be the caller's buffers. No other function may call it.
void announceResults(SymbolTable &symbols, func::FuncOp function);

} // namespace mlir::raddle

#endif // RADDLE_LIB_OUTPUT_LIBRARY_EXPORTS_H
