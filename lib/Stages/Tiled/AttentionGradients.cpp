// Blocks of attention's gradients. The weights are computed again as they are
// written, and each block sums its own rows, so no two add to one element.

#include "AttentionTiler.h"

#include "mlir/Dialect/Math/IR/Math.h"

#include <numbers>

using namespace mlir;
using namespace mlir::raddle;

namespace {
class GradientTiler : public AttentionTiler {
public:
  using AttentionTiler::AttentionTiler;

private:
  Value emitInstead(const Node *node) override {
    if (!node->applies<math::ExpOp, math::Exp2Op>() || !node->type.isF32() ||
        !needsScores(formula, node))
      return nullptr;
    Value exponent = emitter.emit(node->operands[0]);
    return getPower(
        node->applies<math::Exp2Op>()
            ? exponent
            : apply<arith::MulFOp>(exponent, getReal(std::numbers::log2e)));
  }

  /// They are masked before they are narrowed, which takes them in pairs.
  SmallVector<Value> weigh(MutableArrayRef<Value>) override {
    return llvm::map_to_vector(
        products.getResults(), [&](const Product &result) {
          const Node *weights = result.lhs.node;
          auto attributes = cast_if_present<DictionaryAttr>(
              weights->applies<arith::TruncFOp>() ? weights->attribute
                                                  : nullptr);
          if (weights->applies<arith::TruncFOp>() &&
              !(attributes && attributes.contains("roundingmode")))
            weights = weights->operands[0];
          return emitOnScores(weights, 0);
        });
  }
};
} // namespace

void raddle::tileAttentionGradients(TileEmitter &emitter) {
  GradientTiler(emitter).run();
}
