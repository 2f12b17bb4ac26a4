#include "Verifiers.h"

#include "mlir/Dialect/SCF/IR/SCF.h"

using namespace mlir;
using namespace mlir::raddle;

MutableOperandRange MergeWritesOp::getUpdatedDestinations() {
  return getDestMutable();
}

Operation *MergeWritesOp::getIteratingParent() {
  return getOperation()->getParentOp()->getParentOp();
}

LogicalResult MergeWritesOp::verify() {
  auto terminator = dyn_cast<scf::InParallelOp>(getOperation()->getParentOp());
  if (!terminator)
    return emitOpError("must be in an scf.forall.in_parallel");
  auto output = dyn_cast<BlockArgument>(getDest());
  if (!output || output.getOwner() != terminator->getBlock())
    return emitOpError("must merge into a shared output of its scf.forall");
  return success();
}

static LogicalResult verifyCoalescing(Operation *op, ArrayRef<int64_t> shape,
                                      uint64_t dim, uint64_t width) {
  if (dim >= shape.size())
    return op->emitOpError("runs along a dimension that the tile lacks");
  if (!llvm::isPowerOf2_64(width))
    return op->emitOpError("needs a vector width that is a power of two");
  return success();
}

LogicalResult AnchorOp::verify() {
  return verifyCoalescing(*this, getShape(getTile()), getDim(), getWidth());
}

LogicalResult ConvertLayoutOp::verify() {
  const Layout &from = getFrom().getValue();
  const Layout &to = getTo().getValue();
  for (const Layout *layout : {&from, &to})
    if (ArrayRef(layout->getSizes()) != getShape(getTile()))
      return emitOpError("needs layouts of the tile's shape");
  if (from.getNumWarps() != to.getNumWarps())
    return emitOpError("needs layouts of equally many warps");
  return success();
}

LogicalResult RepeatOp::verify() {
  if (!llvm::equal(getShape(getTile()), getShape(getResult()),
                   [](int64_t from, int64_t to) {
                     return to % from == 0 && llvm::isPowerOf2_64(to / from);
                   }))
    return emitOpError("must multiply each size by a power of two");
  return success();
}

//===----------------------------------------------------------------------===//
// MmaOp
//===----------------------------------------------------------------------===//

const MmaInstruction &MmaOp::getInstruction() {
  return *findInstruction(getInstructionName());
}

std::array<int64_t, 3> MmaOp::getSizes() {
  ArrayRef<int64_t> lhs = getShape(getLhs());
  ArrayRef<int64_t> rhs = getShape(getRhs());
  if (lhs.size() == 2)
    return {lhs[0], rhs[!getRhsTransposed()], lhs[1]};
  int64_t k =
      kInstructionKBytes / getStorageBytes(getElementTypeOrSelf(getLhs()));
  return {lhs[0] * kWarpSize / k, rhs[0] * kWarpSize / k, k};
}

void MmaOp::getEffects(
    SmallVectorImpl<MemoryEffects::EffectInstance> &effects) {
  if (!getInstruction().isAsync)
    return;
  for (OpOperand &operand : getOperation()->getOpOperands())
    if (isa<MemRefType>(operand.get().getType()))
      effects.emplace_back(MemoryEffects::Read::get(), &operand);
  // Waits count the groups, so none may go or move.
  effects.emplace_back(MemoryEffects::Write::get());
}

LogicalResult MmaOp::verify() {
  const MmaInstruction *instruction = findInstruction(getInstructionName());
  if (!instruction)
    return emitOpError("names no instruction of the table of chips");
  Type element = getElementTypeOrSelf(getLhs());
  if (!instruction->takes(element, getElementTypeOrSelf(getRhs()),
                          getElementTypeOrSelf(getAcc())))
    return emitOpError("has element types that its instruction does not take");
  if ((getLhsUnsigned() || getRhsUnsigned()) && !element.isInteger())
    return emitOpError("has unsigned operands that are no integers");
  bool isLeftInRegisters = isa<VectorType>(getLhs().getType());
  if (!instruction->isAsync &&
      !(isLeftInRegisters && isa<VectorType>(getRhs().getType())))
    return emitOpError("takes both operands in registers");
  if (instruction->isAsync &&
      !(isInWorkgroupMemory(getRhs()) &&
        (isLeftInRegisters || isInWorkgroupMemory(getLhs()))))
    return emitOpError("reads its right operand from workgroup memory, and its "
                       "left one from there or from registers");

  if (getRhsTransposed() && !instruction->isAsync)
    return emitOpError("can transpose only a shared tile");

  size_t rank = getShape(getAcc()).size();
  if (rank > 2 || getShape(getLhs()).size() != rank ||
      getShape(getRhs()).size() != rank)
    return emitOpError("needs three matrices, or one thread's registers");
  auto [m, n, k] = getSizes();
  if (rank == 1 ? getShape(getAcc())[0] * kWarpSize != m * n
                : getShape(getAcc()) != ArrayRef{m, n} ||
                      getShape(getRhs())[getRhsTransposed()] != k)
    return emitOpError("needs shapes M x K, K x N and M x N");
  if (llvm::any_of(getSizes(), [](int64_t size) { return size < 1; }) ||
      m % instruction->m != 0 || n % instruction->n != 0 ||
      k * getStorageBytes(element) % kInstructionKBytes != 0)
    return emitOpError("needs tiles of whole instructions");
  if (instruction->isAsync && n > 256)
    return emitOpError("has more than 256 columns");
  return success();
}

//===----------------------------------------------------------------------===//
// ReduceOp
//===----------------------------------------------------------------------===//

static VectorType getFoldedType(Value tile, ArrayRef<int64_t> dims) {
  SmallVector<int64_t> shape(getShape(tile));
  for (int64_t dim : dims)
    shape[dim] = 1;
  return VectorType::get(shape, getElementTypeOrSelf(tile));
}

void ReduceOp::build(OpBuilder &builder, OperationState &state, Value tile,
                     ArrayRef<int64_t> dims, vector::CombiningKind kind) {
  build(builder, state, TypeRange(getFoldedType(tile, dims)), tile, dims);
  OpBuilder::InsertionGuard guard(builder);
  Type element = getElementTypeOrSelf(tile);
  Location loc = state.location;
  Block *body = builder.createBlock(state.regions.front().get(), {},
                                    {element, element}, {loc, loc});
  YieldOp::create(builder, loc,
                  vector::makeArithReduction(builder, loc, kind,
                                             body->getArgument(0),
                                             body->getArgument(1)));
}

static SmallVector<Type> getElementTypes(ValueRange tiles) {
  return llvm::map_to_vector(
      tiles, [](Value tile) { return getElementTypeOrSelf(tile); });
}

LogicalResult ReduceOp::verifyRegions() {
  int64_t previous = -1;
  for (int64_t dim : getDims())
    if (dim <= std::exchange(previous, dim) ||
        dim >= std::ssize(getShape(getTiles().front())))
      return emitOpError("needs dimensions of its tiles, in their order");
  if (!llvm::equal(getResultTypes(), getTiles(), [&](Type type, Value tile) {
        return type == getFoldedType(tile, getDims());
      }))
    return emitOpError("gives each tile with size 1 along its dimensions");
  SmallVector<Type> pairs = getElementTypes(getTiles());
  pairs.append(getElementTypes(getTiles()));
  Block &body = getCombiner().front();
  if (!llvm::equal(body.getArgumentTypes(), pairs))
    return emitOpError("needs a region that takes two tuples of elements");
  for (Operation &op : body)
    if (op.getNumRegions() != 0 || !isMemoryEffectFree(&op) ||
        llvm::any_of(op.getResultTypes(), llvm::IsaPred<ShapedType>))
      return op.emitOpError("is no plain scalar op, so it cannot combine");
  if (!isa<YieldOp>(body.back()))
    return emitOpError("needs a region that ends in raddle.yield");
  return success();
}

LogicalResult YieldOp::verify() {
  if (!llvm::equal(getOperandTypes(),
                   getElementTypes(getParentOp().getTiles())))
    return emitOpError("must give one element for each tile");
  return success();
}

//===----------------------------------------------------------------------===//
// The others
//===----------------------------------------------------------------------===//

LogicalResult SumPartsOp::verify() {
  if (getTiles().empty() || getSums().size() != getTiles().size() ||
      !llvm::all_equal(getTiles().getTypes()) ||
      !llvm::all_equal(getResultTypes()))
    return emitOpError("needs tiles of one type, and a sum for each");
  auto whole = cast<VectorType>(getTiles().front().getType());
  int64_t width = getShape(getSums().front())[1];
  if (getSums().front().getType() !=
          VectorType::get({whole.getDimSize(0), width},
                          whole.getElementType()) ||
      width % 8 != 0 || whole.getDimSize(1) % width != 0)
    return emitOpError("gives one of equal slices, of a multiple of 8 columns");
  return success();
}

void PrefetchOp::getEffects(
    SmallVectorImpl<MemoryEffects::EffectInstance> &effects) {
  effects.emplace_back(MemoryEffects::Read::get(), &getSourceMutable());
  // To the cache. Else it would count as dead.
  effects.emplace_back(MemoryEffects::Write::get());
}

LogicalResult AssertOp::verify() {
  if (getMessage().empty())
    return emitOpError("needs a message");
  return success();
}

LogicalResult WriteSharedOp::verify() {
  return failure(failed(verifySharedTile(*this, getDest(), getShape(getTile()),
                                         getElementTypeOrSelf(getTile()))) ||
                 failed(verifyUpdate(*this, getDest(), getResult())));
}

void SlotOp::build(OpBuilder &builder, OperationState &state, Value buffers,
                   Value number) {
  MemRefType type = MemRefType::Builder(cast<MemRefType>(buffers.getType()))
                        .setShape(getShape(buffers).drop_front())
                        .setLayout({});
  build(builder, state, type, buffers, number);
}

LogicalResult SlotOp::verify() {
  if (!isInWorkgroupMemory(getBuffers()) ||
      !getBuffers().getType().hasStaticShape())
    return emitOpError("needs static buffers in workgroup memory");
  return verifySharedTile(*this, getTile(), getShape(getBuffers()).drop_front(),
                          getElementTypeOrSelf(getBuffers()));
}

LogicalResult CopyTileOp::verify() {
  ArrayRef<int64_t> shape = getShape(getPositions());
  if (getShape(getMask()) != shape)
    return emitOpError("needs a mask of the positions' shape");
  return failure(failed(verifyCoalescing(*this, shape, getDim(), getWidth())) ||
                 failed(verifySharedTile(*this, getDest(), shape,
                                         getElementTypeOrSelf(getSource()))));
}
