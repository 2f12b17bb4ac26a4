#include "CheckTiles.h"

#include "LayoutAssignment.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "llvm/ADT/TypeSwitch.h"

#include <set>

using namespace mlir;
using namespace mlir::raddle;

const Layout *raddle::getLayout(Value value) {
  while (isTile(value)) {
    Operation *op = value.getDefiningOp();
    auto loop =
        dyn_cast<scf::ForOp>(op ? op : value.getParentRegion()->getParentOp());
    if (loop && !op) {
      value = loop.getTiedLoopInit(cast<BlockArgument>(value))->get();
      continue;
    }
    if (!op)
      return nullptr;
    unsigned number = cast<OpResult>(value).getResultNumber();
    if (loop)
      value = loop.getInitArgs()[number];
    else if (auto branch = dyn_cast<scf::IfOp>(op))
      value = branch.thenYield().getOperand(number);
    else if (isa<WaitOp>(op))
      value = op->getOperand(number);
    else if (auto conversion = dyn_cast<ConvertLayoutOp>(op))
      return &conversion.getTo().getValue();
    else if (auto layout = op->getAttrOfType<LayoutAttr>(kLayoutAttr))
      return &layout.getValue();
    else
      return nullptr;
  }
  return nullptr;
}

LogicalResult raddle::checkInstruction(MmaOp op, const Chip &chip) {
  if (!chip.findInstruction(op.getInstructionName()))
    return op.emitOpError()
           << "names an instruction that " << chip.name << " lacks";
  return success();
}

/// The contiguous dimension, if the shared tile is swizzled.
static std::optional<int64_t> getInner(Value tile) {
  auto slot = tile.getDefiningOp<SlotOp>();
  Operation *buffers = slot ? slot.getBuffers().getDefiningOp() : nullptr;
  auto inner =
      buffers ? buffers->getAttrOfType<IntegerAttr>(kInnerAttr) : nullptr;
  return inner ? std::optional(inner.getInt()) : std::nullopt;
}

static StringRef findFault(MmaOp op) {
  const MmaInstruction &instruction = op.getInstruction();
  if (!instruction.isAsync)
    return {};
  if (!op->getParentOfType<SpecializeOp>())
    return "is asynchronous, and must be in a role";
  if (op.getSizes()[0] % (16 * getLayout(op)->getNumWarps()) != 0)
    return "needs a multiple of 16 rows for each warp";
  for (auto [operand, kDim] : {std::pair<Value, int64_t>{op.getLhs(), 1},
                               {op.getRhs(), op.getRhsTransposed()}}) {
    std::optional<int64_t> inner = getInner(operand);
    if (!isTile(operand) && !inner)
      return "needs swizzled buffers";
    if (inner && *inner != kDim && !instruction.transposes)
      return "needs shared tiles whose K is contiguous";
  }
  return {};
}

static StringRef findFault(memref::AllocOp op) {
  MemRefType type = op.getType();
  if (type.getRank() != 3 ||
      !llvm::all_of(op->getUsers(), llvm::IsaPred<SlotOp>))
    return "must be a multi-buffer, which only raddle.slot uses";
  if (auto inner = op->getAttrOfType<IntegerAttr>(kInnerAttr)) {
    bool fits = llvm::is_contained({0, 1}, inner.getInt()) &&
                type.getDimSize(1 + inner.getInt()) *
                        getStorageBytes(type.getElementType()) % 32 ==
                    0 &&
                type.getDimSize(2 - inner.getInt()) % 8 == 0;
    return fits ? ""
                : "needs a multiple of 32 bytes in a line, and of 8 lines, to "
                  "be swizzled";
  }
  bool isWritten = llvm::any_of(op->getUsers(), [](Operation *slot) {
    return llvm::any_of(slot->getUsers(),
                        llvm::IsaPred<WriteSharedOp, CopyTileOp>);
  });
  return isWritten ? "" : "is never written";
}

static StringRef findFault(SpecializeOp op) {
  auto launch = op->getParentOfType<gpu::LaunchOp>();
  if (getConstantIntValue(launch.getBlockSizeX()) !=
      op.getAllWarps() * kWarpSize)
    return "needs a block of exactly its roles' warps";
  if (op.getRoles().size() > kMaxRoles)
    return "has more roles than the block has barriers for";
  if (getConstantIntValue(launch.getGridSizeX()).value_or(0) %
      getSchedule(launch).countClusterBlocks())
    return "needs a grid of whole clusters";
  std::set<bool> namesRole;
  op.walk(
      [&](TakeTurnOp take) { namesRole.insert(take.getRole().has_value()); });
  if (namesRole.size() > 1)
    return "has the same barriers for turns within roles and between them";
  return {};
}

static StringRef findFault(SumPartsOp op) {
  Operation *roles = op->getParentOp();
  if (!isa<SpecializeOp>(roles) ||
      !llvm::hasSingleElement(op->getBlock()->getOps<SumPartsOp>()))
    return "must stand once in a role, outside its loops";
  if (getSchedule(roles->getParentOfType<gpu::LaunchOp>()).getParts() == 1)
    return "needs a schedule with parts";
  return getStorageBytes(getElementTypeOrSelf(op.getTiles().front())) == 4
             ? ""
             : "needs elements of 32 bits";
}

static StringRef findFault(AcquireOp op) {
  if (llvm::none_of(op->getUsers(), llvm::IsaPred<CommitOp>))
    return "is never committed";
  uint64_t bytes = 0;
  for (Operation *user : op->getUsers()) {
    auto copy = dyn_cast<CopyBoxOp>(user);
    if (!copy)
      continue;
    // A branch may choose between copies.
    if (copy->getBlock() != op->getBlock())
      return {};
    MemRefType tile = copy.getDest().getType();
    bytes += tile.getNumElements() * getStorageBytes(tile.getElementType());
  }
  return bytes == op.getQueue().getDefiningOp<QueueOp>().getBoxBytes()
             ? ""
             : "needs boxes that add up to its queue's box_bytes";
}

static StringRef findFault(AwaitOp op) {
  auto roles = op->getParentOfType<SpecializeOp>();
  auto releases = [&](Operation *user) {
    return isa<ReleaseOp>(user) && roles->isAncestor(user) &&
           roles.findRole(user->getParentRegion()) ==
               roles.findRole(op->getParentRegion());
  };
  return llvm::any_of(op.getQueue().getUsers(), releases) ? ""
                                                          : "is never released";
}

/// A thread finds a slice by adding its origin, so no bit of that is its own.
static bool isWholeSlice(ArrayRef<int64_t> origin, const Layout &slice,
                         ArrayRef<int64_t> whole) {
  Coordinates sizes = slice.getSizes();
  for (unsigned dim = 0; dim < sizes.size(); ++dim) {
    int64_t start = dim < origin.size() ? origin[dim] : 0;
    int64_t core = int64_t{1} << slice.shape.getCoreBits(dim);
    if (sizes[dim] == whole[dim] && start == 0)
      continue;
    if (sizes[dim] != core || start % core != 0 || whole[dim] % core != 0 ||
        start < 0 || start + core > whole[dim])
      return false;
  }
  return true;
}

static StringRef findFault(Operation *op) {
  constexpr StringRef kBadSlice =
      "needs a constant slice, at a multiple of its size, which is a power of "
      "two that divides the tile's";
  return TypeSwitch<Operation *, StringRef>(op)
      .Case<MmaOp, memref::AllocOp, SpecializeOp, SumPartsOp, AcquireOp,
            AwaitOp>([](auto typed) { return findFault(typed); })
      .Case([&](vector::TransferReadOp read) -> StringRef {
        auto origin =
            getConstantIntValues(getAsOpFoldResult(read.getIndices()));
        if (!read.getBase().getDefiningOp<SlotOp>() || read.getMask() ||
            !read.getPermutationMap().isIdentity())
          return "can only read a slot, with no mask or permutation";
        return origin && isWholeSlice(*origin, *getLayout(read),
                                      read.getShapedType().getShape())
                   ? StringRef()
                   : kBadSlice;
      })
      .Case([&](vector::ExtractStridedSliceOp slice) -> StringRef {
        SmallVector<int64_t> origin;
        slice.getOffsets(origin);
        const Layout &whole = *getLayout(slice.getSource());
        return isWholeSlice(origin, *getLayout(slice),
                            slice.getSourceVectorType().getShape()) ||
                       (keepsThreads(slice, whole) &&
                        whole.extend(slice.getType().getShape()) ==
                            *getLayout(slice))
                   ? StringRef()
                   : kBadSlice;
      })
      .Case<WriteSharedOp, CopyTileOp>([](auto write) {
        return write.getDest().template getDefiningOp<SlotOp>()
                   ? ""
                   : "can only write a slot";
      })
      .Case([](CopyBoxOp copy) {
        return getInner(copy.getDest()) == copy.getInner()
                   ? ""
                   : "needs a slot that is swizzled along its lines";
      })
      .Case([](WriteBoxOp write) {
        return write->getParentOfType<SpecializeOp>() ? ""
                                                      : "must be in a role";
      })
      .Case([](SlotOp slot) {
        return slot.getBuffers().getDefiningOp<memref::AllocOp>()
                   ? ""
                   : "needs buffers that the kernel allocates";
      })
      .Case<vector::GatherOp, vector::ScatterOp>([](auto access) {
        auto type = dyn_cast<MemRefType>(access.getBase().getType());
        return type && type.getRank() == 1 ? "" : "needs a flat buffer";
      })
      .Default(StringRef());
}

LogicalResult raddle::checkTiles(gpu::LaunchOp launch, const Chip &chip) {
  auto check = [&](Operation *op) -> WalkResult {
    int64_t warps = countWarps(op->getParentRegion());
    for (Value tile : llvm::make_filter_range(op->getResults(), isTile))
      if (const Layout *layout = getLayout(tile);
          !layout || layout->getNumWarps() != warps)
        return op->emitOpError() << "needs a layout of " << warps << " warps";
    if (auto product = dyn_cast<MmaOp>(op);
        product && failed(checkInstruction(product, chip)))
      return failure();
    if (StringRef fault = findFault(op); !fault.empty())
      return op->emitOpError(fault);
    return success();
  };
  return failure(launch.getBody().walk(check).wasInterrupted());
}
