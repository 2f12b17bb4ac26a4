// What another order of a sum, and tensor cores, may do to its result.

#ifndef RADDLE_LIB_TOOLS_CHECK_SUMS_H
#define RADDLE_LIB_TOOLS_CHECK_SUMS_H

#include "Noise.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "raddle/Tools/Check/Perturb.h"

namespace mlir::raddle {

/// The arithmetic that may add a sum's terms.
enum class Adder { Plain, TensorCore, TF32, F8 };

constexpr double kEpsilonOfTF32 = 0x1p-10;

/// For terms that are the products of `lhs` and `rhs`.
Adder findAdder(Value lhs, Value rhs, const Freedoms &freedoms);

/// For terms like `term`, which need not be a product.
Adder findAdder(Value term, const Freedoms &freedoms);

/// A result of a linalg op that is `acc + term` or `acc - term`.
struct Sum {
  OpOperand *init;
  Operation *combiner;
  OpOperand *term;
  Adder adder;
};

/// None if a term depends on what has been accumulated.
SmallVector<Sum> findSums(linalg::LinalgOp op, const Freedoms &freedoms);

/// The product under any widening of `term`, or null.
arith::MulFOp findProduct(Value term);

/// Adds ops that measure the terms, and ops that move the result.
void perturbSum(linalg::LinalgOp op, const Sum &sum, const Noise &noise,
                const Freedoms &freedoms);

/// The same for a vector op. Does nothing unless it is a sum of floats.
void perturbVectorSum(Operation *op, const Noise &noise,
                      const Freedoms &freedoms);

/// What each step of a sum that is spelt as a loop may lose on tensor cores, as
/// a share of the sum so far.
double getLossOfOneTerm();

} // namespace mlir::raddle

#endif // RADDLE_LIB_TOOLS_CHECK_SUMS_H
