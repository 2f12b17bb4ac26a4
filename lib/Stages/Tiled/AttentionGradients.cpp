// Blocks of attention's gradients. The weights are computed again as they are
// written, and each block sums its own rows, so no two add to one element.

#include "AttentionTiler.h"

using namespace mlir;
using namespace mlir::raddle;

namespace {
class GradientTiler : public AttentionTiler {
public:
  using AttentionTiler::AttentionTiler;

private:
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
