// Makes a loop parallel whose trips update places that come from memory, and so
// may meet. Its result stays that of the written order, bit for bit.
//
// Integers that are combined in any order become atomics. Any other update has
// a key, the subscripts that keep it apart from others, and goes to the bucket
// that its key hashes to. Each bucket's updates then run in their order:
//
// 1. clear the buckets;
// 2. push each update on its bucket's list, by an atomic exchange;
// 3. find each update's successor, which does not depend on the lists' order;
// 4. walk each bucket, with a thread for each column of the updates.

#include "DeviceCode.h"
#include "Obstacles.h"
#include "ParallelNest.h"

#include "mlir/IR/Dominance.h"
#include "mlir/IR/IRMapping.h"
#include "mlir/Transforms/RegionUtils.h"
#include "raddle/Core/Analysis/Independence.h"
#include "raddle/Core/Builder/Checks.h"
#include "raddle/Core/Sparse/Code.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace mlir::raddle;
using arith::AtomicRMWKind;

/// Fewer updates are not worth the launches, or those in each trip of a loop.
constexpr int64_t kMinUpdates = 32;
constexpr int64_t kMinRepeatedUpdates = 4096;
/// A thread for each of so many independent points fills the device already.
constexpr int64_t kWidePoints = 4096;
/// The updates that are listed at a time, at 20 bytes each.
constexpr int64_t kBatch = 1 << 24;
/// These keep the time for a program linear in its size.
constexpr int64_t kMaxOps = 512;
constexpr unsigned kMaxDepth = 8;

namespace {
/// What a value of the nest depends on.
struct Origin {
  /// It is the same in all trips of the loops from this one inward.
  unsigned level = 0;
  /// On a load, a quotient or a clamp, so that it may repeat at any distance.
  bool isIrregular = false;
};
/// The level of what depends on a written buffer, or on an imperfect loop.
constexpr unsigned kAnyLevel = ~0U;

class Scatter {
public:
  Scatter(scf::ForOp root, const BufferAliases &aliases)
      : root(root), aliases(aliases) {}
  LogicalResult rewrite(int64_t minUpdates);

private:
  bool touchesWritten(Operation *op) const;
  LogicalResult findAccesses();
  void findLoops();
  void findOrigins();
  Values findCommonSubscripts();
  LogicalResult findKey();
  LogicalResult makeAtomic();
  void emitKey(Code &b, Value update, function_ref<void(Num)> use);
  void emitBatch(Code &b, Num base, Num count);

  scf::ForOp root;
  const BufferAliases &aliases;
  /// The loads and stores of each buffer that is written.
  llvm::MapVector<Value, SmallVector<Operation *>> written;
  /// Perfectly nested. The first `depth` number the updates.
  SmallVector<Operation *> loops;
  unsigned depth = 0;
  DenseMap<Value, Origin> origins;
  Values key;
  /// The key is known behind this op.
  Operation *anchor = nullptr;
};
} // namespace

static ValueRange getIndices(Operation *access) {
  return access->getOperands().drop_front(isa<memref::LoadOp>(access) ? 1 : 2);
}

//===----------------------------------------------------------------------===//
// Analysis
//===----------------------------------------------------------------------===//

bool Scatter::touchesWritten(Operation *op) const {
  return llvm::any_of(aliases.getAccesses(op), [&](const BufferAccess &access) {
    return written.contains(access.buffer);
  });
}

LogicalResult Scatter::findAccesses() {
  int64_t ops = 0;
  auto isFollowed = [&](Operation *op) {
    return WalkResult(success(
        ++ops <= kMaxOps &&
        llvm::none_of(op->getResultTypes(), llvm::IsaPred<ShapedType>) &&
        (isa<scf::ForOp, scf::IfOp, memref::LoadOp, memref::StoreOp>(op) ||
         op->hasAttr(kGuardAttr) ||
         (op->getNumRegions() == 0 && isMemoryEffectFree(op)))));
  };
  if (root.getNumResults() != 0 ||
      root->walk<WalkOrder::PreOrder>(isFollowed).wasInterrupted() ||
      findObstacle(root))
    return failure();
  SmallVector<BufferAccess> accesses = aliases.getAccesses(root);
  for (const BufferAccess &access : accesses)
    if (access.writes)
      written[access.buffer];
  for (const BufferAccess &access : accesses)
    for (auto &[buffer, users] : written)
      if (access.buffer == buffer && !hasFreeStrides(buffer))
        users.push_back(access.op);
      else if (aliases.mayAlias(access.buffer, buffer))
        return failure();
  return success(!written.empty());
}

void Scatter::findLoops() {
  auto isFixed = [&](Value bound) {
    return root.isDefinedOutsideOfLoop(bound) || getConstantIntValue(bound);
  };
  for (scf::ForOp loop = root; loop && loop.getNumResults() == 0 &&
                               !loop.getUnsignedCmp() &&
                               loop.getInductionVar().getType().isIndex() &&
                               llvm::all_of(loop->getOperands(), isFixed);) {
    loops.push_back(loop);
    SmallVector<Operation *> work;
    for (Operation &op : *loop.getBody())
      if (touchesWritten(&op) || op.getNumRegions() != 0)
        work.push_back(&op);
    loop = work.size() == 1 ? dyn_cast<scf::ForOp>(work.front()) : nullptr;
  }
}

void Scatter::findOrigins() {
  root->walk([&](scf::ForOp loop) {
    const auto *known = llvm::find(loops, loop);
    for (Value argument : loop.getBody()->getArguments())
      origins[argument].level =
          known == loops.end() ? kAnyLevel : known - loops.begin() + 1;
  });
  root.getBody()->walk([&](Operation *op) {
    if (op->getNumResults() == 0)
      return;
    SetVector<Value> used(op->operand_begin(), op->operand_end());
    getUsedValuesDefinedAbove(op->getRegions(), used);
    Origin origin{touchesWritten(op) ? kAnyLevel : 0,
                  isa<memref::LoadOp, scf::IfOp, arith::MaxSIOp, arith::MinSIOp,
                      arith::SelectOp, arith::TruncIOp>(op) ||
                      isIntegerDivision(op)};
    for (Value value : used) {
      origin.level = std::max(origin.level, origins.lookup(value).level);
      origin.isIrregular |= origins.lookup(value).isIrregular;
    }
    origin.isIrregular &= origin.level != 0;
    for (Value result : op->getResults())
      origins[result] = origin;
  });
}

/// Where one of these differs, two accesses touch different elements.
Values Scatter::findCommonSubscripts() {
  Values common = getIndices(written.front().second.front());
  for (ArrayRef<Operation *> accesses : llvm::make_second_range(written))
    llvm::erase_if(common, [&](Value subscript) {
      return llvm::none_of(
          llvm::seq(getIndices(accesses.front()).size()), [&](size_t dim) {
            return llvm::all_of(accesses, [&](Operation *access) {
              return getIndices(access)[dim] == subscript;
            });
          });
    });
  return common;
}

LogicalResult Scatter::findKey() {
  Values common = findCommonSubscripts();
  DominanceInfo dominance;
  for (Value subscript : common)
    if (Origin origin = origins.lookup(subscript);
        origin.isIrregular && origin.level != kAnyLevel) {
      depth = std::max(depth, origin.level);
      if (!anchor ||
          dominance.properlyDominates(anchor, subscript.getDefiningOp()))
        anchor = subscript.getDefiningOp();
    }
  if (!anchor)
    return failure();
  // All on the way to the anchor runs again, before any update has.
  for (Operation *op = anchor; op != root; op = op->getParentOp()) {
    Operation *parent = op->getParentOp();
    for (Value operand : parent->getOperands())
      depth = std::max(depth, origins.lookup(operand).level);
    auto loop = dyn_cast<scf::ForOp>(parent);
    if (parent->getNumResults() != 0 || depth == kAnyLevel ||
        (loop && loop.getUnsignedCmp()) ||
        llvm::any_of(
            llvm::make_range(op->getBlock()->begin(), op->getIterator()),
            [&](Operation &before) { return touchesWritten(&before); }))
      return failure();
  }
  for (Value subscript : common)
    if (origins.lookup(subscript).level <= depth &&
        dominance.properlyDominates(subscript, anchor->getNextNode()))
      key.push_back(subscript);
  return success();
}

//===----------------------------------------------------------------------===//
// Rewrites
//===----------------------------------------------------------------------===//

static std::optional<AtomicRMWKind> getAtomicKind(Operation *op) {
  auto is = [](AtomicRMWKind kind) { return [=](auto) { return kind; }; };
  return TypeSwitch<Operation *, std::optional<AtomicRMWKind>>(op)
      .Case<arith::AddIOp>(is(AtomicRMWKind::addi))
      .Case<arith::AndIOp>(is(AtomicRMWKind::andi))
      .Case<arith::OrIOp>(is(AtomicRMWKind::ori))
      .Case<arith::XOrIOp>(is(AtomicRMWKind::xori))
      .Case<arith::MaxSIOp>(is(AtomicRMWKind::maxs))
      .Case<arith::MinSIOp>(is(AtomicRMWKind::mins))
      .Case<arith::MaxUIOp>(is(AtomicRMWKind::maxu))
      .Case<arith::MinUIOp>(is(AtomicRMWKind::minu))
      .Default(std::nullopt);
}

LogicalResult Scatter::makeAtomic() {
  bool isIrregular = false;
  for (ArrayRef<Operation *> pair : llvm::make_second_range(written)) {
    auto load = dyn_cast<memref::LoadOp>(pair.front());
    auto store = dyn_cast<memref::StoreOp>(pair.back());
    Operation *op = store ? store.getValue().getDefiningOp() : nullptr;
    if (pair.size() != 2 || !load || !op || !getAtomicKind(op) ||
        !(load.getType().isInteger(32) || load.getType().isInteger(64)) ||
        load->getBlock() != store->getBlock() || !op->hasOneUse() ||
        !load->hasOneUse() || *load->user_begin() != op ||
        !llvm::equal(load.getIndices(), store.getIndices()))
      return failure();
    for (Value index : load.getIndices())
      isIrregular |= origins.lookup(index).isIrregular;
  }
  if (!isIrregular)
    return failure();
  for (auto &[buffer, pair] : written) {
    Operation *op = pair.back()->getOperand(0).getDefiningOp();
    ImplicitLocOpBuilder b(pair.back()->getLoc(), pair.back());
    memref::AtomicRMWOp::create(
        b, *getAtomicKind(op),
        op->getOperand(op->getOperand(0) == pair.front()->getResult(0)), buffer,
        getIndices(pair.back()));
    for (Operation *old : {pair.back(), op, pair.front()})
      old->erase();
  }
  return success();
}

/// With no `last`, only the terminator stays.
static void eraseAfter(Block &block, Operation *last) {
  while (block.getTerminator()->getPrevNode() != last)
    block.getTerminator()->getPrevNode()->erase();
}

/// Runs an update as far as its key, and there gives `use` a hash of 32 bits.
void Scatter::emitKey(Code &b, Value update, function_ref<void(Num)> use) {
  IRMapping copies;
  Operation *copy = b.clone(*root, copies);
  auto own =
      llvm::map_to_vector(ArrayRef(loops).take_front(depth),
                          [&](Operation *op) { return copies.lookup(op); });
  Operation *last = copies.lookup(anchor);
  for (Operation *op = last; op != copy; op = op->getParentOp()) {
    eraseAfter(*op->getBlock(), op);
    Operation *parent = op->getParentOp();
    for (Region &side : parent->getRegions())
      if (!side.empty() && &side != op->getParentRegion())
        eraseAfter(side.front(), nullptr);
    // Each trip of an inner loop gives the same key.
    if (auto inner = dyn_cast<scf::ForOp>(parent);
        inner && !llvm::is_contained(own, parent)) {
      Code before(inner);
      inner.setUpperBound(
          least(before.of(inner.getLowerBound()) + 1, inner.getUpperBound()));
    }
  }
  {
    OpBuilder::InsertionGuard guard(b);
    b.setInsertionPointAfter(last);
    // Fibonacci hashing spreads keys that lie at any even distance.
    Num hash = b.index(0);
    for (Value subscript : key)
      hash = (hash + copies.lookupOrDefault(subscript)) *
             static_cast<int64_t>(0x9E3779B97F4A7C15);
    use(hash / (int64_t{1} << 32));
  }
  ParallelNest(own).inlineAt(b, update);
}

static void forEach(Code &b, Num count, function_ref<void(Num)> body) {
  auto loop = scf::ForallOp::create(b, ArrayRef(getAsOpFoldResult(count.value)),
                                    ValueRange(), std::nullopt);
  OpBuilder::InsertionGuard guard(b);
  b.setInsertionPointToStart(loop.getBody());
  body(b.of(loop.getInductionVar(0)));
}

void Scatter::emitBatch(Code &b, Num base, Num count) {
  auto allocate = [&]() -> Value {
    return memref::AllocOp::create(
        b,
        MemRefType::get(
            ShapedType::kDynamic, b.getI32Type(), MemRefLayoutAttrInterface(),
            b.getAttr<gpu::AddressSpaceAttr>(gpu::AddressSpace::Global)),
        count.value);
  };
  auto load = [&](Value list, Value place) {
    return b.of(
        b.convert(memref::LoadOp::create(b, list, place), b.getIndexType()));
  };
  auto store = [&](Value number, Value list, Value place) {
    memref::StoreOp::create(b, b.convert(number, b.getI32Type()), list, place);
  };
  // By bucket, and then by update.
  Value heads = allocate(), firsts = allocate();
  Value buckets = allocate(), links = allocate(), successors = allocate();

  // An update that is skipped, or fails a check, stays in no bucket.
  forEach(b, count, [&](Num place) {
    store(b.index(-1), heads, place);
    store(count, firsts, place);
    store(b.index(-1), buckets, place);
  });
  forEach(b, count, [&](Num update) {
    emitKey(b, base + update, [&](Num hash) {
      Value bucket = hash * count / (int64_t{1} << 32);
      Value own = b.convert(update, b.getI32Type());
      Value link = memref::AtomicRMWOp::create(b, AtomicRMWKind::assign, own,
                                               heads, bucket);
      memref::AtomicRMWOp::create(b, AtomicRMWKind::mins, own, firsts, bucket);
      store(link, links, update);
      store(bucket, buckets, update);
    });
  });
  // A short list ends soon, and a long one has a member close behind. So both
  // are searched in step.
  forEach(b, count, [&](Num update) {
    Num bucket = load(buckets, update);
    b.when(bucket >= 0, [&] {
      Values start = {load(heads, bucket), update + 1, count};
      auto isOpen = [&](Values state) {
        return (b.of(state[0]) >= 0) & (b.of(state[1]) < count);
      };
      auto step = [&](Values state) -> Values {
        Num member = b.of(state[0]), probe = b.of(state[1]);
        Num best = choose(member > update, least(member, state[2]), state[2]);
        Num isHit = equal(load(buckets, probe), bucket);
        Num next = load(links, member);
        return {choose(isHit, b.index(-1), next), probe + 1,
                choose(isHit, probe, best)};
      };
      store(b.loopWhile(start, isOpen, step)[2], successors, update);
    });
  });

  // A loop whose variable is a common subscript joins no two of its trips.
  Values common = findCommonSubscripts();
  size_t end = depth;
  while (end < loops.size() &&
         llvm::is_contained(common, loops[end]->getRegion(0).getArgument(0)))
    ++end;
  Num columns = b.of(
      ParallelNest(ArrayRef(loops).slice(depth, end - depth)).countPoints(b));
  forEach(b, count * columns, [&](Num thread) {
    Num width = greatest(columns, 1);
    Num column = thread % width;
    auto apply = [&](Values update) -> Values {
      IRMapping copies;
      b.clone(*root, copies);
      auto own =
          llvm::map_to_vector(ArrayRef(loops).take_front(end),
                              [&](Operation *op) { return copies.lookup(op); });
      ParallelNest(own).inlineAt(b, (base + update[0]) * columns + column);
      return {load(successors, update[0])};
    };
    b.loopWhile(
        load(firsts, thread / width).value,
        [&](Values update) { return b.of(update[0]) < count; }, apply);
  });
}

LogicalResult Scatter::rewrite(int64_t minUpdates) {
  if (failed(findAccesses()))
    return failure();
  findLoops();
  if (std::optional<ParallelNest> nest = ParallelNest::match(root, aliases);
      loops.empty() ||
      (nest && (nest->boundPoints().value_or(0) >= kWidePoints ||
                nest->getAxes().size() == loops.size())))
    return failure();
  findOrigins();
  if (succeeded(makeAtomic()))
    return success();
  if (failed(findKey()))
    return failure();
  ParallelNest updates(ArrayRef(loops).take_front(depth));
  if (updates.boundPoints().value_or(minUpdates) < minUpdates ||
      llvm::all_of(ArrayRef(loops).take_front(depth), [&](Operation *loop) {
        return ParallelNest::match(loop, aliases).has_value();
      }))
    return failure();
  Code b(root);
  Num count = b.of(updates.countPoints(b));
  if (count.getConstant().value_or(INT64_MAX) <= kBatch)
    emitBatch(b, b.index(0), count);
  else
    b.loop(b.index(0), count, kBatch, {}, [&](Num base, const Values &) {
      emitBatch(b, base, least(count - base, kBatch));
      return Values();
    });
  root.erase();
  return success();
}

static void search(Region &region, const BufferAliases &aliases,
                   unsigned depth) {
  for (Operation &op : llvm::make_early_inc_range(region.getOps())) {
    auto loop = dyn_cast<scf::ForOp>(op);
    if (loop &&
        succeeded(Scatter(loop, aliases)
                      .rewrite(depth == 0 ? kMinUpdates : kMinRepeatedUpdates)))
      continue;
    if (!isa<scf::ForOp, scf::WhileOp, scf::IfOp>(op) || depth == kMaxDepth ||
        !contains(&op, llvm::IsaPred<memref::StoreOp>) ||
        ParallelNest::match(&op, aliases))
      continue;
    for (Region &inner : op.getRegions())
      search(inner, aliases, depth + !isa<scf::IfOp>(op));
  }
}

void raddle::parallelizeScatters(Operation *function,
                                 const BufferAliases &aliases) {
  search(function->getRegion(0), aliases, /*depth=*/0);
}
