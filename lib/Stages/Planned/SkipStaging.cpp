// Generated kernels take dense buffers, so an argument with dynamic strides is
// staged in one. Upstream's bufferization gives every argument such strides,
// and most are dense when they come. Then the copies do not run.

#include "KernelWrites.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "raddle/Core/Analysis/Buffers.h"
#include "raddle/Core/Chips/Chip.h"
#include "raddle/Core/Dialect/Raddle.h"
#include "raddle/Stages/Planned/Passes.h"

namespace mlir::raddle {
#define GEN_PASS_DEF_SKIPSTAGING
#include "raddle/Stages/Planned/Passes.h.inc"
} // namespace mlir::raddle

using namespace mlir;
using namespace mlir::raddle;

/// This keeps the time linear.
constexpr int64_t kMaxOpsInRange = 256;

namespace {
/// A buffer that stands in for an argument, from `first` to `last`.
struct Staging {
  memref::AllocOp buffer;
  Value argument = {};
  memref::CopyOp in = {}, out = {};
  Operation *first = nullptr, *last = nullptr;
};

class StagingFinder {
public:
  explicit StagingFinder(ModuleOp module) : aliases(module), symbols(module) {}
  std::optional<Staging> match(memref::AllocOp buffer);
  bool conflict(const Staging &writer, const Staging &other) const;

private:
  bool isIdle(const Staging &staging) const;

  BufferAliases aliases;
  SymbolTable symbols;
  KernelWrites writes{aliases, symbols};
};
} // namespace

/// Whether nothing else minds that the argument is used in place.
bool StagingFinder::isIdle(const Staging &staging) const {
  int64_t count = 0;
  for (Operation *op = staging.first; op != staging.last->getNextNode();
       op = op->getNextNode()) {
    if (++count > kMaxOpsInRange)
      return false;
    if (op == staging.in || op == staging.out)
      continue;
    for (const BufferAccess &access : aliases.getAccesses(op))
      if ((access.writes || staging.out) &&
          aliases.mayAlias(access.buffer, staging.argument))
        return false;
  }
  return true;
}

static bool mayBeDense(Value buffer) {
  auto argument = dyn_cast<BlockArgument>(buffer);
  auto type = dyn_cast<MemRefType>(buffer.getType());
  return argument && type &&
         isa<func::FuncOp>(argument.getOwner()->getParentOp()) &&
         argument.getOwner()->isEntryBlock() &&
         !type.getLayout().isIdentity() && type.isStrided();
}

std::optional<Staging> StagingFinder::match(memref::AllocOp buffer) {
  Staging staging{buffer};
  for (Operation *user : buffer->getUsers()) {
    if (auto size = dyn_cast<memref::DimOp>(user);
        size && size.getConstantIndex())
      continue;
    if (user->getBlock() != buffer->getBlock() ||
        !isa<func::CallOp, memref::CopyOp>(user) ||
        llvm::any_of(user->getResultTypes(), llvm::IsaPred<BaseMemRefType>))
      return std::nullopt;
    if (!staging.first || user->isBeforeInBlock(staging.first))
      staging.first = user;
    if (!staging.last || staging.last->isBeforeInBlock(user))
      staging.last = user;
  }
  if (auto copy = dyn_cast_if_present<memref::CopyOp>(staging.first);
      copy && mayBeDense(copy.getSource())) {
    staging.in = copy;
    staging.argument = copy.getSource();
  }
  if (auto copy = dyn_cast_if_present<memref::CopyOp>(staging.last);
      copy && mayBeDense(copy.getTarget()) &&
      (!staging.in || copy.getTarget() == staging.argument)) {
    staging.out = copy;
    staging.argument = copy.getTarget();
  }
  if (!staging.argument || !buffer.getType().getLayout().isIdentity() ||
      !isIdle(staging))
    return std::nullopt;
  for (OpOperand &use : buffer->getUses()) {
    Operation *user = use.getOwner();
    if (user == staging.in || user == staging.out || isa<memref::DimOp>(user))
      continue;
    if (!isa<func::CallOp>(user) ||
        !isKernel(symbols.lookup<func::FuncOp>(
            cast<func::CallOp>(user).getCallee())) ||
        (!staging.out && writes.mayWrite(use)))
      return std::nullopt;
  }
  return staging;
}

static void skipWhereDense(Staging staging) {
  memref::AllocOp buffer = staging.buffer;
  MemRefType type = buffer.getType();
  ImplicitLocOpBuilder b(staging.first->getLoc(), buffer);
  SmallVector<OpFoldResult> sizes = buffer.getMixedSizes();
  auto toValue = [&](OpFoldResult number) {
    return getValueOrCreateConstantIndexOp(b, b.getLoc(), number);
  };
  for (Operation *user : llvm::to_vector(buffer->getUsers()))
    if (auto size = dyn_cast<memref::DimOp>(user))
      IRRewriter(size).replaceOp(size,
                                 toValue(sizes[*size.getConstantIndex()]));

  b.setInsertionPoint(staging.first);
  auto view = memref::ExtractStridedMetadataOp::create(b, staging.argument);
  Value zero = toValue(b.getIndexAttr(0)), one = toValue(b.getIndexAttr(1));
  auto isEqual = [&](Value lhs, Value rhs) {
    return b.createOrFold<arith::CmpIOp>(arith::CmpIPredicate::eq, lhs, rhs);
  };
  Value misalignment = arith::AndIOp::create(
      b, memref::ExtractAlignedPointerAsIndexOp::create(b, staging.argument),
      toValue(b.getIndexAttr(kMaxAccessBytes - 1)));
  Value isDense =
      isEqual(arith::OrIOp::create(b, misalignment, view.getOffset()), zero);
  SmallVector<int64_t> known = type.getStridesAndOffset().first;
  SmallVector<OpFoldResult> strides(sizes.size());
  Value count = one;
  for (size_t dim = sizes.size(); dim-- > 0;) {
    Value size = toValue(sizes[dim]);
    Value fits = arith::OrIOp::create(b, isEqual(view.getStrides()[dim], count),
                                      isEqual(size, one));
    isDense = arith::AndIOp::create(
        b, isDense,
        arith::AndIOp::create(b, fits, isEqual(view.getSizes()[dim], size)));
    strides[dim] = ShapedType::isStatic(known[dim])
                       ? OpFoldResult(b.getIndexAttr(known[dim]))
                       : count;
    count = b.createOrFold<arith::MulIOp>(count, size);
  }

  // It is empty where it is not needed. Its other sizes are still checked.
  SmallVector<Value> room = llvm::map_to_vector(sizes, toValue);
  room.push_back(arith::SelectOp::create(b, isDense, zero, one));
  std::rotate(room.begin(), room.end() - 1, room.end());
  Value spare = memref::AllocOp::create(
      b,
      MemRefType(MemRefType::Builder(type)
                     .setShape(SmallVector(room.size(), ShapedType::kDynamic))
                     .setLayout({})),
      room);
  auto shape = [&](Value base) -> Value {
    return memref::ReinterpretCastOp::create(b, type, base, b.getIndexAttr(0),
                                             sizes, strides);
  };
  Value inPlace = shape(staging.argument);
  buffer.replaceAllUsesWith(
      arith::SelectOp::create(b, isDense, inPlace, shape(spare)).getResult());
  buffer.erase();
  Value isStaged =
      arith::XOrIOp::create(b, isDense, arith::ConstantIntOp::create(b, 1, 1));
  for (memref::CopyOp copy : {staging.in, staging.out})
    if (copy) {
      b.setInsertionPoint(copy);
      copy->moveBefore(scf::IfOp::create(b, isStaged).thenYield());
    }
}

/// Two cannot both be the argument, if one is written while the other lives.
bool StagingFinder::conflict(const Staging &writer,
                             const Staging &other) const {
  Block *block = writer.first->getBlock();
  if (!aliases.mayAlias(writer.argument, other.argument))
    return false;
  return other.first->getBlock() != block ||
         (!writer.last->isBeforeInBlock(other.first) &&
          !other.last->isBeforeInBlock(writer.first));
}

namespace {
struct SkipStaging : raddle::impl::SkipStagingBase<SkipStaging> {
  void runOnOperation() override {
    std::optional<StagingFinder> finder;
    SmallVector<Staging> found;
    for (auto function : getOperation().getOps<func::FuncOp>()) {
      if (isKernel(function) || function.isExternal() ||
          llvm::none_of(function.getArguments(), mayBeDense))
        continue;
      if (!finder)
        finder.emplace(getOperation());
      SmallVector<Staging> writers, readers;
      function.walk([&](memref::AllocOp buffer) {
        if (std::optional<Staging> staging = finder->match(buffer))
          (staging->out ? writers : readers).push_back(*staging);
      });
      for (const Staging &reader : readers)
        if (llvm::none_of(writers, [&](const Staging &writer) {
              return finder->conflict(writer, reader);
            }))
          found.push_back(reader);
      // Each has seen the others' copies, so they do not overlap.
      found.append(writers);
    }
    llvm::for_each(found, skipWhereDense);
  }
};
} // namespace
