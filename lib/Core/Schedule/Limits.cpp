#include "raddle/Core/Schedule/Limits.h"

#include "llvm/Support/FormatVariadic.h"

using namespace mlir;
using namespace mlir::raddle;

constexpr int64_t kMaxTileSide = 1 << 16;
constexpr int64_t kMaxSplit = 4096;
constexpr int64_t kMaxStages = 16;
constexpr int64_t kMaxElementsPerThread = 256;
/// Of a `wgmma`'s columns, and of a box's lines.
constexpr int64_t kMaxWarpgroupSide = 256;
/// A swizzled tile starts at a multiple of this. Barriers take one more.
constexpr int64_t kSwizzleAlignment = 1024;

static bool isF8(Type type) {
  return isa<Float8E4M3FNType, Float8E5M2Type>(type);
}

static bool fitTogether(Route route, Type lhs, Type rhs, Type sum) {
  if (route == Route::FMA)
    return true;
  if (sum.isInteger(32))
    return lhs.isInteger(8) && rhs.isInteger(8);
  if (route == Route::WGMMA && isF8(lhs) && isF8(rhs))
    return sum.isF32();
  return sum.isF32() && lhs == rhs &&
         isa<Float16Type, BFloat16Type, Float32Type>(lhs);
}

static bool takesTypes(Route route, const Products &products) {
  for (size_t left = 0; left < products.operands.size(); left += 2) {
    Type lhs = products.operands[left].node->type;
    if (!fitTogether(route, lhs, products.operands[left + 1].node->type,
                     products.contraction->type) ||
        (route == Route::WGMMA && products.attention &&
         getStorageBytes(lhs) != 2))
      return false;
  }
  return true;
}

bool raddle::canMultiply(Route route, const Products &products,
                         const Problem &problem) {
  if (route == Route::FMA)
    return true;
  const Chip &chip = problem.chip;
  return takesTypes(route, products) &&
         (route != Route::WGMMA || chip.hasWarpgroups()) &&
         llvm::all_of(products.operands, [&](const ProductOperand &operand) {
           Type type = operand.node->type;
           return type.isF16() || (chip.hasAmpereInstructions() &&
                                   (!type.isF32() || problem.allowTF32));
         });
}

int64_t raddle::getStagedBytes(const Choice &choice, const Products &products) {
  int64_t total = choice.route == Route::WGMMA ? kSwizzleAlignment : 0;
  for (const ProductOperand &operand : products.operands) {
    int64_t slots = choice.stages;
    // The queries stay, and FMAs alone take the weights from shared memory.
    if (products.attention && operand.across == Row)
      slots = operand.along == Inner || choice.route == Route::FMA;
    int64_t bytes = slots * choice.getSize(operand.across) *
                    choice.getSize(operand.along) *
                    getStorageBytes(operand.node->type);
    total +=
        llvm::divideCeilSigned(bytes, kSwizzleAlignment) * kSwizzleAlignment;
  }
  return total;
}

static StringRef findWarpgroupMismatch(const Choice &choice) {
  if (choice.warps != kWarpgroupWarps && choice.warps != 2 * kWarpgroupWarps)
    return "'wgmma' takes 4 or 8 warps";
  if (choice.tile[0] < 16 * choice.warps)
    return "'wgmma' needs at least 16 rows for each warp";
  if (*llvm::max_element(choice.tile) > kMaxWarpgroupSide)
    return "a tile of 'wgmma' has at most 256 on each side";
  return {};
}

static StringRef findProductMismatch(const Choice &choice, Formula &formula) {
  Route route = choice.route;
  if (route != Route::FMA && route != Route::MMA && route != Route::WGMMA)
    return "a contraction takes the route 'fma', 'mma' or 'wgmma'";
  Products products = *Products::match(formula);
  if (choice.tile.size() != (products.attention ? 4 : 3))
    return "a tile has 3 sizes for a contraction, and 4 for attention";
  if (!takesTypes(route, products))
    return "these tensor cores do not take the operands' types";
  for (const ProductOperand &operand : products.operands) {
    int64_t slice =
        route == Route::FMA
            ? 4
            : kInstructionKBytes / getStorageBytes(operand.node->type);
    if (choice.getSize(operand.across) % 16 != 0 ||
        choice.getSize(operand.along) % slice != 0)
      return "a contraction's tile must be a whole number of instructions";
  }
  if (choice.stages < 2)
    return "a contraction needs at least two stages";
  if ((route == Route::WGMMA || products.attention) &&
      !llvm::all_of(choice.tile, llvm::isPowerOf2_64))
    return "the tile's sizes must be powers of two";
  if (products.attention) {
    for (Axis axis : {Column, Inner})
      if (formula.domain->getExtent(axis).getConstant() > choice.getSize(axis))
        return "a head must fit in the tile";
    if (choice.repack || choice.cluster != 1)
      return "attention takes no repacking and no cluster";
  }
  return route == Route::WGMMA ? findWarpgroupMismatch(choice) : "";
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
  if (choice.split > 1 && !formula.isSinglePass())
    return "only a reduction that needs one pass can be split";
  if (choice.resident &&
      formula.domain->getExtent(Column).asConstant() > choice.tile[1])
    return "a resident row must fit in the tile";
  return {};
}

/// What a thread holds of the tile, or of the sums.
static int64_t countHeld(const Choice &choice,
                         const std::optional<Products> &products) {
  int64_t columns = choice.tile[1];
  if (products && products->attention)
    columns += choice.getSize(K);
  else if (products && choice.route == Route::WGMMA &&
           isF8(products->operands[0].node->type))
    columns *= 2;
  return choice.tile[0] * columns / (choice.warps * kWarpSize);
}

/// An epilogue may pass the whole tile through shared memory.
static int64_t getEpilogueBytes(const Choice &choice, const Products &products,
                                const Formula &formula) {
  if (choice.route == Route::WGMMA)
    return 0;
  int64_t widest = 1;
  for (const Node *node : formula.getNodes())
    if (node->axes == products.contraction->axes)
      widest = std::max(widest, getStorageBytes(node->type));
  return choice.tile[0] * choice.tile[1] * widest;
}

std::string raddle::findExcess(const Choice &choice, const Problem &problem) {
  Formula &formula = problem.formula;
  const Chip &chip = problem.chip;
  if (StringRef mismatch = findMismatch(choice, formula); !mismatch.empty())
    return mismatch.str();
  std::optional<Products> products;
  if (formula.domain->getKind() == LoopNest::Contraction)
    products = Products::match(formula);
  int64_t most = choice.route == Route::WGMMA ? 160 : kMaxElementsPerThread;
  if (int64_t held = countHeld(choice, products); held > most)
    return llvm::formatv("each thread would hold {0} elements in registers, "
                         "and the limit is {1}",
                         held, most);
  if (!products)
    return {};
  if (!canMultiply(choice.route, *products, problem))
    return llvm::formatv(
        "{0} cannot multiply these types on this route{1}", chip.name,
        products->operands[0].node->type.isF32() && !problem.allowTF32
            ? " without --tf32"
            : "");
  if (choice.stages > 2 && !chip.hasAmpereInstructions())
    return llvm::formatv("{0} has no cp.async, so the limit is two stages",
                         chip.name);
  int64_t bytes = std::max(getStagedBytes(choice, *products),
                           getEpilogueBytes(choice, *products, formula));
  if (bytes > chip.sharedBytes)
    return llvm::formatv("it needs {0} bytes of shared memory, and {1} has {2}",
                         bytes, chip.name, chip.sharedBytes);
  return {};
}
