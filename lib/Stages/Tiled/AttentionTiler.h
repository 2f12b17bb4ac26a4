// What attention and its gradients share: the order of tiles, and a walk along
// the visible keys whose steps make scores, mask them, and multiply the
// weights.

#ifndef RADDLE_LIB_STAGES_TILED_ATTENTIONTILER_H
#define RADDLE_LIB_STAGES_TILED_ATTENTIONTILER_H

#include "ProductTiler.h"
#include "VisibleKeys.h"

namespace mlir::raddle {

class AttentionTiler : public ProductTiler {
public:
  explicit AttentionTiler(TileEmitter &emitter);

protected:
  /// Gives each result's weights. It may rescale the sums that they go into,
  /// which are the first of `accs`, and updates the others.
  virtual SmallVector<Value> weigh(MutableArrayRef<Value> accs) = 0;

  /// For `weigh`: a node's tile, with `fill` past the last key. Waits for the
  /// scores as it needs them.
  Value emitOnScores(const Node *node, double fill);
  /// What `emitOnScores` takes for an op whose operands are emitted. Null for
  /// the op as it is written.
  virtual Value emitInstead(const Node *node) = 0;
  /// Its result is zero below 2^-126, which saves three instructions.
  Value getPower(Value exponent);

  template <typename OpTy, typename... Values>
  Value apply(Values... values) {
    return emitter.apply<OpTy>(values...);
  }
  Value getReal(double value, Type type = {});
  Value convert(Value value, Type type);

  const Attention &attention;

private:
  Poly orderJob(const Poly &turn, const Poly &block, const Poly &blocks,
                const Poly &jobs) override;
  Tiles place(const Poly &number, ArrayRef<Poly> counts) override;
  Window getWindow(Axis axis, const Poly &tile, int64_t size, unsigned dim,
                   const Poly &extent) override;
  Accumulators accumulate(Tiles tiles, const Part &part) override;

  void hoistFromWeights();
  Accumulators step(const Tiles &tiles, ArrayRef<OperandTile> queries,
                    Accumulators accs);
  void awaitScores(const Node *scores);
  /// `tile` if `holds`, which is likely, and else what `otherwise` builds.
  Value keepIf(Value holds, Value tile, function_ref<Value()> otherwise);
  Value applyMask(const KeyMask &mask, Value isInside);

  /// Of the step that is being built.
  VisibleKeys::Step keys;
  SmallVector<Value, 2> pendingScores;
  DenseSet<const Node *> emitted;
};

} // namespace mlir::raddle

#endif // RADDLE_LIB_STAGES_TILED_ATTENTIONTILER_H
