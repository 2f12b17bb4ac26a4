#include "raddle/Core/Schedule/Limits.h"

#include "llvm/Support/FormatVariadic.h"

using namespace mlir;
using namespace mlir::raddle;

constexpr int64_t kMaxTileSide = 1 << 16;
constexpr int64_t kMaxSplit = 4096;
constexpr int64_t kMaxStages = 16;
/// Of a `wgmma`'s columns, and of a box's lines.
constexpr int64_t kMaxWarpgroupSide = 256;

bool raddle::hasInstructions(const Chip &chip, Route route,
                             const Products &products) {
  return route == Route::FMA ||
         llvm::all_of(products.list, [&](const Product &product) {
           const MmaInstruction *instruction =
               findInstruction(chip, route, product);
           // Attention's values lie across K.
           return instruction &&
                  (instruction->transposes || !products.attention);
         });
}

static bool needsTF32(Route route, const Products &products) {
  return route != Route::FMA &&
         llvm::any_of(products.list, [](const Product &product) {
           return product.lhs.node->type.isF32();
         });
}

bool raddle::canMultiply(Route route, const Products &products,
                         const Problem &problem) {
  return hasInstructions(problem.chip, route, products) &&
         (problem.allowTF32 || !needsTF32(route, products));
}

static StringRef findWarpgroupMismatch(const Choice &choice, Formula &formula,
                                       const Products &products) {
  if (choice.warps % kWarpgroupWarps != 0 || choice.warps > 3 * kWarpgroupWarps)
    return "'wgmma' takes 4, 8 or 12 warps";
  if (choice.getLeftSize() % (16 * choice.warps) != 0)
    return "'wgmma' needs a multiple of 16 rows for each warp";
  if (*llvm::max_element(choice.tile) > kMaxWarpgroupSide)
    return "a tile of 'wgmma' has at most 256 on each side";
  int64_t width = choice.getRightSize();
  // ptxas fits each instruction into the registers that a thread starts with.
  if (choice.warps == 3 * kWarpgroupWarps &&
      llvm::any_of(products.list, [&](const Product &product) {
        return choice.getSize(product.rhs.across) > 192;
      }))
    return "with 12 warps, 'wgmma' is at most 192 wide";
  if (choice.parts > 1 &&
      (width % (8 * choice.parts) != 0 && 8 * choice.parts % width != 0))
    return "parts share a tile's width in eights";
  if (choice.parts > 1 && getStorageBytes(products.getSumType()) != 4)
    return "parts take sums of 32 bits";
  if (width % 16 == 0)
    return {};
  // The instruction, each block's share of a box, and a line that runs across.
  if (choice.cluster != 1 || products.getRoot()->type.isInteger() ||
      llvm::any_of(products.list, [&](const Product &product) {
        return getStorageBytes(product.rhs.node->type) == 2 &&
               Accesses(formula).coalesce(product.rhs).axis != K;
      }))
    return "these operands need a width that is a multiple of 16";
  return {};
}

static StringRef findProductMismatch(const Choice &choice, Formula &formula) {
  Route route = choice.route;
  if (route != Route::FMA && route != Route::MMA && route != Route::WGMMA)
    return "a contraction takes the route 'fma', 'mma' or 'wgmma'";
  if (!formula.products)
    return "an operand holds a reduction, and is not the weights of attention";
  if (formula.products->attention &&
      (choice.repack || choice.cluster != 1 || choice.swap ||
       choice.parts != 1 || choice.turns != 1))
    return "attention takes no repacking, cluster, swap, parts or turns";
  Products products = formula.products->arrange(choice.swap);
  if (choice.tile.size() != formula.domain->getNumAxes() - 1)
    return "a tile has 3 sizes for a contraction, and 4 or 5 for attention";
  if (llvm::none_of(getChips(), [&](const Chip &chip) {
        return hasInstructions(chip, route, products);
      }))
    return "these tensor cores do not take the operands' types";
  for (const ProductOperand &operand : products.getOperands()) {
    int64_t slice =
        route == Route::FMA
            ? 4
            : kInstructionKBytes / getStorageBytes(operand.node->type);
    bool takesEight =
        !operand.isLeft && route != Route::FMA && !products.attention;
    if (choice.getSize(operand.across) % (takesEight ? 8 : 16) != 0 ||
        choice.getSize(operand.along) % slice != 0)
      return "a contraction's tile must be a whole number of instructions";
  }
  if (choice.stages < 2)
    return "a contraction needs at least two stages";
  if (formula.domain->getGroupLength() % choice.getSize(K) != 0)
    return "a tile's K must divide the groups that are summed";
  if (products.attention)
    for (Axis axis : products.getHeadAxes())
      if (formula.domain->getExtent(axis).asConstant() > choice.getSize(axis))
        return "a head must fit in the tile";
  return route == Route::WGMMA
             ? findWarpgroupMismatch(choice, formula, products)
             : "";
}

StringRef raddle::findMismatch(const Choice &choice, Formula &formula) {
  if (*llvm::max_element(choice.tile) > kMaxTileSide)
    return "a tile has at most 65536 on each side";
  if (choice.split > kMaxSplit || choice.stages > kMaxStages)
    return "the limits are a split of 4096, and 16 stages";
  LoopNest::Kind kind = formula.domain->getKind();
  if (kind == LoopNest::Contraction)
    return findProductMismatch(choice, formula);
  if (kind == LoopNest::Elementwise)
    return choice.route == Route::Map
               ? ""
               : "an elementwise kernel takes the route 'map'";
  if (choice.route != Route::Reduce)
    return "a reduction takes the route 'reduce'";
  if (choice.resident &&
      formula.domain->getExtent(Column).asConstant() > choice.tile[1])
    return "a resident row must fit in the tile";
  return {};
}

/// At the least. A map has rows only if it transposes, through shared memory.
static int64_t countTransposedBytes(const Choice &choice, Formula &formula) {
  if (choice.route != Route::Map || choice.getSize(Row) == 1 ||
      formula.repeatedLoads != 0)
    return 0;
  int64_t narrowest = kMaxAccessBytes;
  for (const Node *node : formula.getNodes())
    if (node->axes == (bitOf(Row) | bitOf(Column)))
      narrowest = std::min(narrowest, getStorageBytes(node->type));
  return choice.getSize(Row) * choice.getSize(Column) * narrowest;
}

std::string raddle::findExcess(const Choice &choice, const Problem &problem) {
  Formula &formula = problem.formula;
  const Chip &chip = problem.chip;
  if (StringRef mismatch = findMismatch(choice, formula); !mismatch.empty())
    return mismatch.str();
  Resources needs = Resources::estimate(choice, formula, chip);
  if (needs.heldElements > needs.maxHeldElements)
    return llvm::formatv("each thread would hold {0} elements in registers, "
                         "and the limit is {1}",
                         needs.heldElements, needs.maxHeldElements);
  auto checkShared = [&](int64_t bytes) -> std::string {
    if (bytes <= chip.sharedBytes)
      return {};
    return llvm::formatv("it needs {0} bytes of shared memory, and {1} has {2}",
                         bytes, chip.name, chip.sharedBytes);
  };
  if (formula.domain->getKind() != LoopNest::Contraction)
    return checkShared(countTransposedBytes(choice, formula));
  const Products &products = *formula.products;
  if (!canMultiply(choice.route, products, problem))
    return llvm::formatv("{0} cannot multiply these types on this route{1}",
                         chip.name,
                         needsTF32(choice.route, products) && !problem.allowTF32
                             ? " without --tf32"
                             : "");
  if (choice.stages > 2 && !chip.hasAsyncCopy)
    return llvm::formatv("{0} has no cp.async, so the limit is two stages",
                         chip.name);
  return checkShared(needs.getSharedBytes());
}
