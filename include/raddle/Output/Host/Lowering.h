// Lowers the host code that the `nvvm` stage leaves to the LLVM dialect, with
// calls of gpu-runtime/HostCalls.h for everything that touches the device or
// can fail. Weights, kernel names and messages go into tables beside the code,
// never into LLVM IR.

#ifndef RADDLE_OUTPUT_HOST_LOWERING_H
#define RADDLE_OUTPUT_HOST_LOWERING_H

#include "gpu-runtime/Program.h"
#include "mlir/IR/BuiltinOps.h"

#include <deque>

namespace mlir::raddle {

/// What lowered code exports for its first entry: a raddle_runtime::Entry.
///
/// Each slot of its frame points to a scalar, to a vector's elements in
/// row-major order, or to a memref's descriptor: the allocated and the aligned
/// pointer, the offset, the sizes and the strides, in 64 bits each.
constexpr StringLiteral kEntrySymbol = "raddleEntry";

inline std::string getEntrySymbol(size_t index) {
  return kEntrySymbol.str() + (index == 0 ? "" : "." + std::to_string(index));
}

/// A place at which a run can fail.
struct Site {
  Location loc;
  /// What an assertion says.
  StringRef message;
};

/// As in "model.mlir:7:8: ", or empty.
std::string formatSite(Location loc);

struct HostTables {
  /// Its `modules` are the caller's to fill, in the order of the gpu.modules.
  raddle_runtime::ProgramTables program;
  std::vector<Site> sites;
  /// The contents of those globals whose attribute stores them another way.
  std::deque<std::string> repackedContents;
};

/// Where a buffer of this type lives.
raddle_runtime::Space getSpace(BaseMemRefType type);

/// The names of the functions that the program itself may call.
DenseSet<StringAttr> findCalledFunctions(ModuleOp module);

/// Erases the gpu.modules, so serialize them first.
LogicalResult lowerHostCode(ModuleOp module, ArrayRef<StringRef> entries,
                            HostTables &tables);

} // namespace mlir::raddle

#endif // RADDLE_OUTPUT_HOST_LOWERING_H
