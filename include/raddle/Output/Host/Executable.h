// A function that is compiled just in time and loaded, and a call of it.

#ifndef RADDLE_OUTPUT_HOST_EXECUTABLE_H
#define RADDLE_OUTPUT_HOST_EXECUTABLE_H

#include "gpu-runtime/HostCalls.h"
#include "raddle/Output/Host/Array.h"
#include "raddle/Output/Host/Lowering.h"

namespace mlir {
class ExecutionEngine;
} // namespace mlir

namespace mlir::raddle {

/// Reports a failure of the runtime as an error at `loc`.
LogicalResult report(const raddle_runtime::Status &status, Location loc);
LogicalResult report(const raddle_runtime::CallFailure &fault,
                     ArrayRef<Site> sites);

struct ExecutableOptions {
  /// Null for a program that has only host code and host memory.
  raddle_runtime::Device *device = nullptr;
  /// The code of each gpu.module, in order.
  std::vector<raddle_runtime::ProgramTables::Module> kernelCode;
  /// Whether host code does enough work to repay LLVM's optimiser.
  bool optimize = false;
};

class Executable {
public:
  /// Consumes a module in the form that the `nvvm` stage leaves. Returns null
  /// after reporting an error.
  static std::unique_ptr<Executable> create(ModuleOp module, StringRef entry,
                                            ExecutableOptions options);
  ~Executable();

  /// Frees what its calls have left allocated. No invocation may be alive.
  void releaseBuffers() { program.releaseAll(); }

private:
  friend class Invocation;
  Executable(Location loc, FunctionType type, raddle_runtime::Device *device);

  Location loc;
  FunctionType type;
  std::vector<Site> sites;
  std::unique_ptr<ExecutionEngine> engine;
  raddle_runtime::Entry entry = nullptr;
  raddle_runtime::Program program;
};

/// Arguments where the function expects them, and the results of its last call.
class Invocation {
public:
  explicit Invocation(Executable &executable) : executable(executable) {}
  Invocation(const Invocation &) = delete;
  Invocation &operator=(const Invocation &) = delete;
  ~Invocation();

  /// Copies the arguments, which must fit the function's type.
  LogicalResult setArguments(ArrayRef<Array> arrays);

  /// Runs the host code. The device may still be at work afterwards.
  LogicalResult call();
  LogicalResult wait();

  /// Reads the results, then the given arguments.
  LogicalResult readOutputs(ArrayRef<unsigned> argumentIndices,
                            std::vector<Array> &outputs);
  LogicalResult releaseResults();

private:
  /// What a slot of the entry's frame points to.
  struct Slot {
    Type type;
    std::vector<int64_t> words;
  };

  FailureOr<Slot> write(const Array &array, Type type);
  FailureOr<Array> read(const Slot &slot);
  LogicalResult release(const Slot &slot);

  Executable &executable;
  std::vector<Slot> arguments;
  std::vector<Slot> results;
};

} // namespace mlir::raddle

#endif // RADDLE_OUTPUT_HOST_EXECUTABLE_H
