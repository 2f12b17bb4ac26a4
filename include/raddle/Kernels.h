// The kernels of a program, for a compiler that has a runtime of its own.

#ifndef RADDLE_KERNELS_H
#define RADDLE_KERNELS_H

#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/IR/BuiltinOps.h"
#include <array>
#include <optional>
#include <string>
#include <vector>

namespace mlir::raddle {

/// What a kernel is passed in one place of cuLaunchKernel's list.
struct KernelParameter {
  enum Kind {
    /// The address of the function's argument at `number`, or a scalar's value.
    Argument,
    /// The size at `dim` of that argument.
    ArgumentSize,
    /// The address of the function's result at `number`.
    Result,
    /// The address of the temporary at `number`.
    Temporary,
    /// The address of eight zero bytes, in which a kernel notes a failed check.
    FailureRecord,
    /// The integer `number`.
    Constant,
    /// Anything else, such as a weight or a tensor map. The host code shows how
    /// `value` is computed.
    Computed,
  };

  Kind kind;
  int64_t number = 0, dim = 0;
  /// The size of the parameter itself.
  unsigned bytes = 0;
  Value value = {};
};

struct KernelLaunch {
  /// For cuModuleGetFunction.
  std::string name;
  /// A number that the host computes is missing here, and an operand of `op`.
  std::array<std::optional<int64_t>, 3> grid, block;
  std::optional<int64_t> sharedBytes;
  std::vector<KernelParameter> parameters;
  /// Whether it stands in a branch or a loop, as the variants for dynamic sizes
  /// do.
  bool isConditional = false;
  gpu::LaunchFuncOp op;
};

struct Kernels {
  /// Each holds all of the module's kernels.
  std::string ptx, cubin;
  /// In the order of the function's code.
  std::vector<KernelLaunch> launches;
  /// The bytes of each temporary, where they are static.
  std::vector<std::optional<int64_t>> temporaries;
  /// Whether the function does nothing but these launches, and all their
  /// numbers are known here. If not, its host code has the rest.
  bool isComplete = true;
};

/// Describes `function` of a module that has been through the `nvvm` stage. The
/// cubin needs ptxas. Failures are reported as diagnostics.
FailureOr<Kernels> getKernels(ModuleOp module, StringRef function,
                              bool withCubin = true);

} // namespace mlir::raddle

#endif // RADDLE_KERNELS_H
