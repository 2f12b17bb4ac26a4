// How far may rounding move a program's results? A perturbed copy finds out: it
// moves the result of each op by what the device's arithmetic may lose there,
// and the rest of the program carries those errors to its outputs as it would
// carry the real ones. docs/numerics.md has the sizes.

#ifndef RADDLE_TOOLS_CHECK_PERTURB_H
#define RADDLE_TOOLS_CHECK_PERTURB_H

#include "mlir/IR/BuiltinOps.h"
#include "raddle/Pipelines.h"

namespace mlir::raddle {

/// What the compiled program may do, and what its perturbed copy can afford.
struct Freedoms {
  Freedoms(const CompileOptions &options, bool runsInOrder);

  bool allowTF32 = false;
  /// Whether f8 products are added with 13 bits.
  bool hasShortF8Sums = false;
  /// Whether the copy is for the CPU, where following a sum's terms one after
  /// another costs nothing.
  bool runsInOrder;
};

struct Perturbation {
  /// The factor by which the real errors of the outputs may pass the copy's.
  double gain = 1;
  /// Of the narrowest float that the program rounds to. A long sum in f32
  /// counts as one rounding to 13 bits.
  double coarsestEpsilon = 0x1p-13;
};

/// Gives each function a last argument, an i32 that seeds its errors. With 0
/// there are none. Tensor work must be in linalg ops.
Perturbation perturb(ModuleOp module, const Freedoms &freedoms);

} // namespace mlir::raddle

#endif // RADDLE_TOOLS_CHECK_PERTURB_H
