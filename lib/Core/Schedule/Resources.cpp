#include "raddle/Core/Schedule/Resources.h"

#include "raddle/Core/Layout/SharedLayout.h"

#include <numeric>

using namespace mlir;
using namespace mlir::raddle;

constexpr int64_t kMaxHeldElements = 256;
/// An asynchronous accumulator must not spill.
constexpr int64_t kMaxAsyncHeldElements = 160;

RegisterBudget RegisterBudget::plan(int64_t consumerWarps, bool byThreads,
                                    bool isCrowded) {
  int64_t each = getLaunchRegisters(consumerWarps + kWarpgroupWarps);
  int64_t warpgroups = consumerWarps / kWarpgroupWarps;
  if (warpgroups < 2)
    return {each, each};
  int64_t kept = isCrowded ? 24 : 40;
  if (byThreads)
    kept = 88;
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

const ProductOperand *raddle::findTwin(const Choice &choice,
                                       const Products &products,
                                       const ProductOperand &operand) {
  for (const auto &[own, twin] : products.twins)
    if (own == operand && choice.getSize(Column) == choice.getSize(twin.along))
      return &twin;
  return nullptr;
}

int64_t raddle::countBuffers(const Choice &choice, const Products &products,
                             const ProductOperand &operand) {
  // Tensor cores take what a product has left in registers. FMAs do not.
  if (products.isComputed(operand))
    return choice.route == Route::FMA;
  if (findTwin(choice, products, operand))
    return 0;
  // What does not vary along K stays for the whole loop.
  return operand.getAxes() & bitOf(K) ? choice.stages : 1;
}

SmallVector<Feed> raddle::planFeeds(const Choice &choice,
                                    const Products &products,
                                    const ProductOperand &operand) {
  bool isAsync = choice.route == Route::WGMMA;
  if (choice.route == Route::FMA || (isAsync && !operand.isLeft))
    return {};
  SmallVector<Feed> feeds;
  for (PackedLoad packed : products.getPackedLoads(operand)) {
    int64_t sizes[] = {choice.getSize(operand.across),
                       choice.getSize(operand.along)};
    for (auto [size, grain] : llvm::zip_equal(sizes, packed.grains)) {
      grain = std::gcd(grain, size);
      size /= grain;
    }
    if (!(packed.load->axes & bitOf(operand.across)))
      sizes[0] = 1;
    int64_t lineBytes =
        sizes[packed.isAlong] * getStorageBytes(packed.load->type);
    int64_t lines = sizes[!packed.isAlong];
    feeds.push_back(
        {packed, lineBytes * lines,
         lines % 8 == 0 &&
             lineBytes % (isAsync ? kInstructionKBytes : kMaxAccessBytes) ==
                 0});
  }
  return feeds;
}

int64_t raddle::getShareWidth(const Choice &choice) {
  return std::max<int64_t>(choice.getRightSize() / choice.parts, 8);
}

Slicing Slicing::plan(const Choice &choice, const Products &products) {
  // Of a slice, in one thread.
  constexpr int64_t kMostElements = 32;
  constexpr int64_t kTemporaries = 40, kLongTemporaries = 64;
  bool isLoop = products.hasLongEpilogue;
  int64_t share = getShareWidth(choice);
  // A box has lines of at least 32 bytes.
  int64_t least = products.leastResultBytes == 1 && !choice.swap ? 32 : 16;
  // Each thread has one element in every four columns of its rows.
  int64_t rows = choice.getLeftSize() / (8 * choice.warps);
  int64_t spare =
      RegisterBudget::plan(choice.warps * choice.turns, false).consumer -
      rows * share / 4 * std::ssize(products.getResults()) -
      (isLoop ? kLongTemporaries * products.mostEpilogueBytes / 4
              : kTemporaries);
  auto fits = [&](int64_t width, bool loadsAhead) {
    int64_t elements = rows * width / 4;
    int64_t needed =
        elements * (isLoop ? std::ssize(products.getResults()) : 1);
    for (const Node *load : products.inputs) {
      int64_t held =
          (load->axes & bitOf(products.getLeftAxis()) ? rows : 1) *
          (load->axes & bitOf(products.getRightAxis()) ? width / 4 : 1);
      // Narrow neighbours share a register, and a swapped thread has none.
      int64_t bytes =
          std::max<int64_t>(getStorageBytes(load->type), choice.swap ? 4 : 2);
      needed += held * bytes / 4 * (loadsAhead ? 2 : 1);
    }
    return needed <= spare;
  };
  int64_t width =
      std::clamp<int64_t>(4 * (isLoop ? 8 : kMostElements) / rows, least, 64);
  width = static_cast<int64_t>(llvm::bit_floor<uint64_t>(width));
  bool loadsAhead = choice.prefetch && !isLoop;
  while (width > least && !fits(std::min(width, share), loadsAhead))
    width /= 2;
  width = isLoop ? std::gcd(width, share) : std::min(width, share);
  return {width, loadsAhead && fits(width, true), isLoop, !fits(width, false)};
}

int64_t raddle::countDistinct(const Choice &choice, Grains grains) {
  int64_t sizes[] = {choice.getLeftSize(), choice.getRightSize()};
  auto layOut = choice.route == Route::FMA ? Layout::fmaAccumulator
                                           : Layout::mmaAccumulator;
  Layout layout = (choice.route == Route::WGMMA ? Layout::mmaRows
                                                : layOut)(sizes, choice.warps);
  for (unsigned dim : {0, 1})
    layout = layout.reinterpret(
        dim, sizes[dim] / std::gcd(sizes[dim], grains[dim ^ choice.swap]));
  return layout.getNumRegisters();
}

int64_t raddle::countUsableMultiprocessors(const Choice &choice,
                                           const Chip &chip) {
  // A cluster lies within a group of about this many.
  constexpr int64_t kGroup = 16;
  return choice.parts > 2 ? chip.multiprocessors / kGroup * kGroup
                          : chip.multiprocessors;
}

Resources Resources::estimate(const Choice &choice, Formula &formula,
                              const Chip &chip) {
  int64_t threads = choice.warps * kWarpSize;
  int64_t area = choice.getSize(Row) * choice.getSize(Column);
  Resources needs{.heldElements = area / threads,
                  .maxHeldElements = kMaxHeldElements};
  if (formula.domain->getKind() != LoopNest::Contraction)
    return needs;

  Products products = formula.products->arrange(choice.swap);
  int64_t groupLength = formula.domain->getGroupLength();
  bool isAsync = false;
  needs.heldElements = groupLength != 0 ? area : 0;
  for (const Product &product : products.list) {
    const MmaInstruction *instruction =
        findInstruction(chip, choice.route, product);
    isAsync |= instruction && instruction->isAsync;
    // Short sums go to a second accumulator after each step.
    bool addsSteps = instruction && instruction->hasShortSums &&
                     groupLength != choice.getSize(K);
    needs.heldElements += choice.getSize(product.lhs.across) *
                          choice.getSize(product.rhs.across) *
                          (addsSteps ? 2 : 1);
  }
  auto addBuffers = [&](int64_t bytes) {
    needs.operandBytes +=
        static_cast<int64_t>(llvm::alignTo(bytes, kSwizzleAlignment));
  };
  for (const ProductOperand &operand : products.getOperands()) {
    int64_t bytes = choice.getSize(operand.across) *
                    choice.getSize(operand.along) *
                    getStorageBytes(operand.node->type);
    SmallVector<Feed> feeds = planFeeds(choice, products, operand);
    if (feeds.empty())
      addBuffers(countBuffers(choice, products, operand) * bytes);
    else if (isAsync)
      needs.heldElements += bytes / 4;
    for (const Feed &feed : feeds)
      addBuffers(feed.isStaged ? choice.stages * feed.bytes : 0);
  }
  needs.heldElements /= threads;
  // Scales are loaded before their group is multiplied.
  for (auto [node, grains] : products.scaling)
    if (node->kind == Node::Load &&
        (node->axes & bitOf(products.getRightAxis())))
      needs.heldElements += countDistinct(choice, grains) - 1;

  if (isAsync) {
    // The barriers, and what aligns the tile after them.
    needs.operandBytes += kSwizzleAlignment;
    if (choice.parts > 1)
      addBuffers(4 * area * std::ssize(products.list));
    // Two narrow slices take turns, or a wide one changes its layout.
    if (!products.attention || products.leastResultBytes < 4)
      needs.resultBytes = 4 * choice.turns * choice.getLeftSize() *
                          Slicing::plan(choice, products).width;
    needs.maxHeldElements =
        RegisterBudget::plan(choice.warps * choice.turns, false).consumer -
        kOtherRegisters;
    if (!products.attention)
      needs.maxHeldElements =
          std::min(needs.maxHeldElements, kMaxAsyncHeldElements);
    // Two weights share a register.
    needs.canOverlap = products.attention &&
                       needs.heldElements + std::ssize(products.getResults()) *
                                                choice.getSize(Row) *
                                                choice.getSize(K) / 2 /
                                                threads <=
                           needs.maxHeldElements - kOtherRegisters / 4;
    return needs;
  }
  int64_t widest = 1;
  for (const Node *node : formula.getNodes())
    if (node->axes == products.getRoot()->axes)
      widest = std::max(widest, getStorageBytes(node->type));
  needs.conversionBytes = area * widest;
  return needs;
}
