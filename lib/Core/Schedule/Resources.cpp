#include "raddle/Core/Schedule/Resources.h"

#include "raddle/Core/Layout/SharedLayout.h"

using namespace mlir;
using namespace mlir::raddle;

constexpr int64_t kMaxHeldElements = 256;
/// An asynchronous accumulator must not spill, and needs registers beside it.
constexpr int64_t kMaxAsyncHeldElements = 160;
constexpr int64_t kOtherRegisters = 32;

RegisterBudget RegisterBudget::plan(int64_t consumerWarps, bool byThreads) {
  int64_t each = getLaunchRegisters(consumerWarps + kWarpgroupWarps);
  int64_t warpgroups = consumerWarps / kWarpgroupWarps;
  if (warpgroups < 2)
    return {each, each};
  int64_t kept = byThreads ? 88 : 40;
  if (warpgroups > 2)
    kept = byThreads ? 56 : 32;
  return {each + (each - kept) / warpgroups / 8 * 8, kept};
}

const MmaInstruction *raddle::findInstruction(const Chip &chip, Route route,
                                              const Product &product) {
  if (route == Route::FMA)
    return nullptr;
  return chip.findInstruction(route == Route::WGMMA, product.lhs.node->type,
                              product.rhs.node->type, product.node->type);
}

int64_t raddle::countBuffers(const Choice &choice, const Products &products,
                             const ProductOperand &operand) {
  // Tensor cores take what a product has left in registers. FMAs do not.
  if (products.isComputed(operand))
    return choice.route == Route::FMA;
  // What does not vary along K stays for the whole loop.
  return operand.getAxes() & bitOf(K) ? choice.stages : 1;
}

Resources Resources::estimate(const Choice &choice, Formula &formula,
                              const Chip &chip) {
  int64_t threads = choice.warps * kWarpSize;
  int64_t area = choice.getSize(Row) * choice.getSize(Column);
  Resources needs{.heldElements = area / threads,
                  .maxHeldElements = kMaxHeldElements};
  if (formula.domain->getKind() != LoopNest::Contraction)
    return needs;

  Products products = *Products::match(formula);
  bool isAsync = false;
  needs.heldElements = 0;
  for (const Product &product : products.list) {
    const MmaInstruction *instruction =
        findInstruction(chip, choice.route, product);
    isAsync |= instruction && instruction->isAsync;
    // Short sums go to a second accumulator after each step.
    needs.heldElements += choice.getSize(product.lhs.across) *
                          choice.getSize(product.rhs.across) *
                          (instruction && instruction->hasShortSums ? 2 : 1);
  }
  needs.heldElements /= threads;
  for (const ProductOperand &operand : products.getOperands())
    needs.operandBytes += static_cast<int64_t>(llvm::alignTo(
        countBuffers(choice, products, operand) *
            choice.getSize(operand.across) * choice.getSize(operand.along) *
            getStorageBytes(operand.node->type),
        kSwizzleAlignment));

  if (isAsync) {
    // The barriers, and what aligns the tile after them.
    needs.operandBytes += kSwizzleAlignment;
    if (int64_t bytes = getStorageBytes(formula.stores[0].value->type);
        bytes < 4)
      needs.resultBytes = area * bytes;
    needs.maxHeldElements = std::min(
        kMaxAsyncHeldElements,
        RegisterBudget::plan(choice.warps, false).consumer - kOtherRegisters);
    return needs;
  }
  int64_t widest = 1;
  for (const Node *node : formula.getNodes())
    if (node->axes == products.getRoot()->axes)
      widest = std::max(widest, getStorageBytes(node->type));
  needs.conversionBytes = area * widest;
  return needs;
}
