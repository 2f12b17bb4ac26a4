// The steps of lowerHostCode.

#ifndef RADDLE_LIB_OUTPUT_HOST_HOSTLOWERING_H
#define RADDLE_LIB_OUTPUT_HOST_HOSTLOWERING_H

#include "mlir/Conversion/LLVMCommon/TypeConverter.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "raddle/Output/Host/Lowering.h"
#include "llvm/ADT/StringSet.h"

namespace mlir::raddle {

/// Declares and calls the runtime's functions, and keeps the tables that their
/// arguments index.
class RuntimeCalls {
public:
  RuntimeCalls(ModuleOp module, HostTables &tables)
      : module(module), tables(tables) {}
  virtual ~RuntimeCalls() = default;

  /// Returns the result, if `resultType` gives the function one.
  virtual Value call(OpBuilder &builder, Location loc, StringRef name,
                     ValueRange arguments, Type resultType = {});
  virtual Value addSite(OpBuilder &builder, Location loc,
                        StringRef message = {});
  void addSite(Location loc, StringRef message) {
    tables.sites.push_back({loc, message});
  }
  int32_t countSites() const {
    return static_cast<int32_t>(tables.sites.size());
  }

  /// Moves each memref.global that is read into the table of globals.
  LogicalResult takeGlobals();
  int32_t getGlobalIndex(StringRef name) const { return globals.at(name); }

  /// Erases the gpu.modules, and remembers their order.
  void takeModules();
  int32_t getKernelIndex(SymbolRefAttr kernel, ArrayRef<uint32_t> offsets,
                         ArrayRef<uint32_t> sizes);

  /// Where a buffer of `type` is allocated.
  virtual raddle_runtime::Space getHome(BaseMemRefType type) const {
    return getSpace(type);
  }
  /// The address of the global at `index` of the table.
  virtual Value getGlobal(OpBuilder &builder, Location loc, int32_t index);
  /// Adds patterns that take the place of the usual ones.
  virtual void populatePatterns(LLVMTypeConverter &, RewritePatternSet &,
                                ConversionTarget &) {}

protected:
  ModuleOp module;
  HostTables &tables;

private:
  llvm::StringSet<> declared;
  llvm::StringMap<int32_t> globals;
  llvm::StringMap<size_t> modules;
  DenseMap<SymbolRefAttr, int32_t> kernels;
};

/// All of lowerHostCode but its first step, which takes the gpu.modules.
LogicalResult lowerFunctions(ModuleOp module, ArrayRef<StringRef> entries,
                             RuntimeCalls &runtime);

/// The bytes from one element of a buffer to the next.
int64_t getElementBytes(MemRefType type);

/// The initial value of a global as it lies in memory: all of it, or one
/// element to repeat, or those at `places` among zeros. It points into the
/// attribute, or else into `repacked`.
FailureOr<StringRef> getInitialContents(memref::GlobalOp global,
                                        std::deque<std::string> &repacked,
                                        std::vector<size_t> &places);

void emulateNarrowFloats(ModuleOp module, RuntimeCalls &runtime);

/// Adds checks where host code could otherwise raise a signal.
void guardAgainstSignals(ModuleOp module, RuntimeCalls &runtime);

/// Lowers the scf dialect, in linear time.
LogicalResult lowerToBranches(ModuleOp module);

/// Adds a raddle_runtime::Entry that runs `function`, which has branches. If
/// nothing else calls that, the entry takes its body and its place.
LogicalResult addEntryWrapper(func::FuncOp function, bool isCalled,
                              StringRef symbol,
                              const LLVMTypeConverter &converter);

bool isLargeVector(Type type);
Value loadVector(ImplicitLocOpBuilder &b, VectorType type, Value address,
                 const TypeConverter &converter);
void storeVector(ImplicitLocOpBuilder &b, Value value, Value address,
                 const TypeConverter &converter);

/// Turns each store of a large vector into a copy. `function` has branches.
void keepLargeVectorsInMemory(func::FuncOp function,
                              const TypeConverter &converter);

/// Patterns for allocation, copies, globals, launches and assertions.
void populateRuntimeCallPatterns(const LLVMTypeConverter &converter,
                                 RuntimeCalls &runtime,
                                 RewritePatternSet &patterns);

} // namespace mlir::raddle

#endif // RADDLE_LIB_OUTPUT_HOST_HOSTLOWERING_H
