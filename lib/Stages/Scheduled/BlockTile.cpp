// Carries the tile of a raised loop over to the kernel's axes.

#include "raddle/Core/Dialect/UserSchedule.h"
#include "raddle/Stages/Scheduled/Heuristics.h"

using namespace mlir;
using namespace mlir::raddle;

std::optional<BlockTile> BlockTile::find(const Problem &problem) {
  Formula &formula = problem.formula;
  auto kernel =
      cast<func::FuncOp>(formula.stores.front().dest.getOwner()->getParentOp());
  auto root = dyn_cast<linalg::GenericOp>(getKernelRoot(kernel));
  auto sizes =
      root ? root->getAttrOfType<DenseI64ArrayAttr>(kBlockTileAttr) : nullptr;
  if (!sizes || sizes.size() != root.getNumLoops())
    return std::nullopt;

  constexpr int64_t kMaxSide = 1 << 16;
  auto warps = root->getAttrOfType<IntegerAttr>(kBlockWarpsAttr);
  BlockTile tile{1, 1, warps ? warps.getInt() : 0};
  for (auto [size, count, position] :
       llvm::zip_equal(sizes.asArrayRef(), getStaticTripCounts(root),
                       formula.domain->find(root)->loops)) {
    unsigned axes = formula.space.getTags(position);
    int64_t own = size > 0                      ? size
                  : ShapedType::isStatic(count) ? count
                                                : kMaxSide;
    if (int64_t &side = axes & bitOf(Row) ? tile.rows : tile.columns;
        axes & (bitOf(Row) | bitOf(Column)))
      side = std::min(side * std::clamp<int64_t>(own, 1, kMaxSide), kMaxSide);
  }
  tile.rows = problem.cover(Row, tile.rows);
  tile.columns = problem.cover(Column, tile.columns);
  return tile;
}
