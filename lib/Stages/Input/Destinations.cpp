// Fusion treats tensors as values, and gives each result a new buffer. So the
// memory that a destination stands for is worked out first, as a memref.
//
// The phases: find the tensors between visible memory and a write; merge those
// that certainly have one place; build each place, as the same views of the
// memref; write; and let control flow carry the places that it chooses among.

#include "BufferIdentity.h"

#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "mlir/Dialect/Bufferization/IR/Bufferization.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/Dialect/Utils/StructuredOpsUtils.h"
#include "raddle/Core/Analysis/ValueFlow.h"
#include "raddle/Core/Builder/BufferTypes.h"
#include "raddle/Core/Sparse/Format.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace mlir::raddle;

using bufferization::getOwnerOfValue;
using bufferization::ToBufferOp;
using bufferization::ToTensorOp;
using WriteOp = bufferization::MaterializeInDestinationOp;

static bool isDense(Value tensor) {
  return isa<RankedTensorType>(tensor.getType()) && !isSparse(tensor.getType());
}

static bool isVisibleMemory(Value tensor) {
  auto view = tensor.getDefiningOp<ToTensorOp>();
  return isDense(tensor) &&
         (view ? view.getWritable() : isWritableArgument(tensor));
}

static MemRefType getPlainType(Value tensor) {
  auto type = cast<ShapedType>(tensor.getType());
  return MemRefType::get(type.getShape(), type.getElementType());
}

static bool hasOneReader(Value tensor) {
  return llvm::hasSingleElement(
      llvm::make_filter_range(tensor.getUsers(), [](Operation *user) {
        return !isa<tensor::DimOp>(user);
      }));
}

/// Whether `op` is the one reader of visible memory, which is still unchanged.
static bool takesOver(ToBufferOp op) {
  Value tensor = op.getTensor();
  while (hasOneReader(tensor) && isTensorView(tensor.getDefiningOp()))
    tensor = tensor.getDefiningOp()->getOperand(0);
  if (op.getReadOnly() || !isVisibleMemory(tensor) || !hasOneReader(tensor) ||
      tensor.getParentBlock() != op->getBlock())
    return false;
  for (Operation *next = tensor.getDefiningOp(); next && next != op;
       next = next->getNextNode())
    if (mightHaveEffect<MemoryEffects::Write>(next) &&
        !isa<bufferization::AllocTensorOp>(next))
      return false;
  return true;
}

//===----------------------------------------------------------------------===//
// Views
//===----------------------------------------------------------------------===//

static Value takeSubview(ImplicitLocOpBuilder &b, Value buffer,
                         OffsetSizeAndStrideOpInterface slice, Value part) {
  MemRefType type = memref::SubViewOp::inferRankReducedResultType(
      cast<ShapedType>(part.getType()).getShape(),
      cast<MemRefType>(buffer.getType()), slice.getMixedOffsets(),
      slice.getMixedSizes(), slice.getMixedStrides());
  return memref::SubViewOp::create(b, type, buffer, slice.getMixedOffsets(),
                                   slice.getMixedSizes(),
                                   slice.getMixedStrides());
}

/// The tensor `view`, taken of `buffer`. Null if no strides describe it.
static Value takeView(ImplicitLocOpBuilder &b, Operation *view, Value buffer) {
  auto type = dyn_cast<MemRefType>(buffer.getType());
  auto result = dyn_cast<RankedTensorType>(view->getResult(0).getType());
  if (!type || !result || !type.isStrided())
    return nullptr;
  return TypeSwitch<Operation *, Value>(view)
      .Case([&](tensor::ExtractSliceOp slice) {
        return takeSubview(b, buffer, slice, slice);
      })
      .Case([&](tensor::CastOp) {
        return b.createOrFold<memref::CastOp>(type.clone(result.getShape()),
                                              buffer);
      })
      .Case([&](tensor::ExpandShapeOp expand) {
        return memref::ExpandShapeOp::create(b, result.getShape(), buffer,
                                             expand.getReassociationIndices(),
                                             expand.getMixedOutputShape());
      })
      .Case([&](tensor::CollapseShapeOp collapse) -> Value {
        auto groups = collapse.getReassociationIndices();
        if (!memref::CollapseShapeOp::isGuaranteedCollapsible(type, groups))
          return nullptr;
        return memref::CollapseShapeOp::create(b, buffer, groups);
      })
      .Default(nullptr);
}

static SmallVector<Value> getSizes(ImplicitLocOpBuilder &b, Value tensor) {
  return getValueOrCreateConstantIndexOp(
      b, b.getLoc(), tensor::getMixedSizes(b, b.getLoc(), tensor));
}

template <typename SliceOp>
static void stepOutOfSlice(ImplicitLocOpBuilder &b, SliceOp slice,
                           SmallVector<Value> &at) {
  llvm::SmallBitVector dropped = slice.getDroppedDims();
  SmallVector<Value> outer =
      getValueOrCreateConstantIndexOp(b, b.getLoc(), slice.getMixedOffsets());
  const Value *index = at.begin();
  for (auto [dim, stride] : llvm::enumerate(slice.getMixedStrides()))
    if (!dropped[dim])
      outer[dim] = arith::AddIOp::create(
          b, outer[dim],
          arith::MulIOp::create(
              b, *index++,
              getValueOrCreateConstantIndexOp(b, b.getLoc(), stride)));
  at = std::move(outer);
}

/// Turns the indices `at` of the result of `view` into those of its source.
static void stepOut(ImplicitLocOpBuilder &b, Operation *view,
                    SmallVector<Value> &at) {
  if (auto slice = dyn_cast<tensor::ExtractSliceOp>(view))
    return stepOutOfSlice(b, slice, at);
  if (isa<tensor::CastOp>(view))
    return;
  Value position = arith::ConstantIndexOp::create(b, 0);
  for (auto [index, size] : llvm::zip(at, getSizes(b, view->getResult(0))))
    position = arith::AddIOp::create(
        b, arith::MulIOp::create(b, position, size), index);
  at = getSizes(b, view->getOperand(0));
  for (Value &index : llvm::reverse(at)) {
    Value size = index;
    index = arith::RemUIOp::create(b, position, size);
    position = arith::DivUIOp::create(b, position, size);
  }
}

namespace {
class Resolver {
public:
  explicit Resolver(ModuleOp module)
      : module(module), b(module.getLoc(), module.getContext()) {}
  LogicalResult run();

private:
  SmallVector<OpOperand *> getIncomingOrPassed(Value tensor);
  void separateRecursion();
  void findPlacedTensors(ArrayRef<Value> destinations);
  Value getLeader(Value tensor);
  void merge(Value tensor);
  void mergeJoins(Operation *op);
  LogicalResult buildPlace(Value tensor);
  FailureOr<Value> getCarried(OpOperand &use);
  void store(Value scalar, Value tensor, SmallVector<Value> at);
  void write(Value source, Value tensor, tensor::InsertSliceOp slice = {});
  void writeUpdate(Value tensor);
  LogicalResult carryPlaces(ArrayRef<Value> joins);

  ModuleOp module;
  ImplicitLocOpBuilder b;
  SymbolTableCollection symbols;
  DenseMap<Operation *, SmallVector<func::CallOp>> calls;
  /// The tensors that may stand for visible memory, and lead to a write.
  DenseSet<Value> placed;
  /// An earlier tensor that certainly has the same place.
  DenseMap<Value, Value> leaders;
  /// A leader that is missing here is a view that no memref can be.
  DenseMap<Value, Value> places;
  llvm::MapVector<Operation *, SmallVector<Value>> joinsByOp;
  SmallVector<std::pair<Operation *, Value>> addedOperands;
};
} // namespace

//===----------------------------------------------------------------------===//
// Which tensors have a place
//===----------------------------------------------------------------------===//

static SmallVector<Value> getDefinedValues(Operation *op) {
  SmallVector<Value> values;
  for (Region &region : op->getRegions())
    llvm::append_range(values, region.getArguments());
  llvm::append_range(values, op->getResults());
  return values;
}

SmallVector<OpOperand *> Resolver::getIncomingOrPassed(Value tensor) {
  SmallVector<OpOperand *> uses = getIncoming(tensor);
  Operation *op = getOwnerOfValue(tensor);
  if (auto found = calls.find(op); found != calls.end())
    for (func::CallOp call : found->second)
      uses.push_back(
          &call->getOpOperand(cast<BlockArgument>(tensor).getArgNumber()));
  if (auto call = dyn_cast<func::CallOp>(op))
    for (auto exit : cast<func::FuncOp>(call.resolveCallableInTable(&symbols))
                         .getOps<func::ReturnOp>())
      uses.push_back(
          &exit->getOpOperand(cast<OpResult>(tensor).getResultNumber()));
  return uses;
}

/// A function that is still called may get more arguments, so it must be
/// private. A public one calls a private copy of itself.
void Resolver::separateRecursion() {
  DenseMap<Operation *, func::FuncOp> copies;
  SmallVector<func::CallOp> worklist;
  auto addCall = [&](func::CallOp call) { worklist.push_back(call); };
  module.walk(addCall);
  while (!worklist.empty()) {
    func::CallOp call = worklist.pop_back_val();
    auto callee = cast<func::FuncOp>(call.resolveCallableInTable(&symbols));
    if (callee.isPublic() &&
        llvm::any_of(callee.getArgumentTypes(), llvm::IsaPred<TensorType>)) {
      func::FuncOp &copy = copies[callee];
      if (!copy) {
        copy = callee.clone();
        copy.setPrivate();
        copy.removeArgAttrsAttr();
        symbols.getSymbolTable(module).insert(copy);
        copy.walk(addCall);
      }
      callee = copy;
      call.setCallee(copy.getName());
    }
    calls[callee].push_back(call);
  }
}

void Resolver::findPlacedTensors(ArrayRef<Value> destinations) {
  SetVector<Value> reached(llvm::from_range, destinations);
  DenseMap<Value, SmallVector<Value, 1>> followers;
  SmallVector<Value> worklist;
  for (size_t next = 0; next < reached.size(); ++next) {
    Value tensor = reached[next];
    if (isVisibleMemory(tensor))
      worklist.push_back(tensor);
    SmallVector<Value> sources = getSources(tensor);
    if (sources.empty())
      for (OpOperand *use : getIncomingOrPassed(tensor))
        sources.push_back(use->get());
    for (Value source : sources) {
      followers[source].push_back(tensor);
      reached.insert(source);
    }
  }
  while (!worklist.empty())
    if (Value tensor = worklist.pop_back_val(); placed.insert(tensor).second)
      llvm::append_range(worklist, followers[tensor]);
}

Value Resolver::getLeader(Value tensor) {
  Value leader = tensor;
  while (Value earlier = leaders.lookup(leader))
    leader = earlier;
  while (tensor != leader)
    tensor = std::exchange(leaders[tensor], leader);
  return leader;
}

/// A join has the place of the one tensor from outside its op that reaches it,
/// if all else that does is a join of the same op.
void Resolver::merge(Value join) {
  Operation *op = getOwnerOfValue(join);
  llvm::SmallSetVector<Value, 4> joins;
  joins.insert(join);
  Value only;
  for (size_t next = 0; next < joins.size(); ++next)
    for (OpOperand *use : getIncoming(joins[next])) {
      Value leader = getLeader(use->get());
      if (getOwnerOfValue(leader) == op && !getIncoming(leader).empty())
        joins.insert(leader);
      else if (op->isAncestor(getOwnerOfValue(leader)) ||
               (only && only != leader))
        return;
      else
        only = leader;
    }
  if (only)
    for (Value same : joins)
      leaders[same] = only;
}

void Resolver::mergeJoins(Operation *op) {
  SmallVector<Value> tensors =
      llvm::filter_to_vector(getDefinedValues(op), [&](Value value) {
        return placed.contains(value);
      });
  for (Value tensor : tensors)
    if (Value destination = getDestination(tensor))
      leaders[tensor] = destination;
  for (Region &region : op->getRegions())
    for (Operation &inner : region.getOps())
      mergeJoins(&inner);
  for (Value tensor : tensors)
    if (!leaders.contains(tensor))
      merge(tensor);
}

//===----------------------------------------------------------------------===//
// Places
//===----------------------------------------------------------------------===//

static LogicalResult reportLostPlace(Value tensor) {
  return emitError(tensor.getLoc())
         << "a materialize_in_destination writes to this tensor, but the "
            "buffer that it stands for cannot be followed here; give it the "
            "memref as its destination";
}

LogicalResult Resolver::buildPlace(Value tensor) {
  Operation *op = getOwnerOfValue(tensor);
  b.setLoc(tensor.getLoc());
  b.setInsertionPointAfterValue(tensor);
  if (auto view = dyn_cast<ToTensorOp>(op)) {
    places[tensor] = view.getBuffer();
  } else if (isVisibleMemory(tensor)) {
    places[tensor] = ToBufferOp::create(b, getPlainType(tensor), tensor);
  } else if (isTensorView(op)) {
    if (Value buffer = places.lookup(getLeader(op->getOperand(0))))
      places[tensor] = takeView(b, op, buffer);
    if (!places.lookup(tensor) && !isa<tensor::CastOp>(op) &&
        !(isDense(tensor) && isDense(op->getOperand(0))))
      return reportLostPlace(tensor);
  } else if (isa<func::CallOp>(op) || !isDense(tensor)) {
    return reportLostPlace(tensor);
  } else {
    // It stands in until the op carries the memref.
    places[tensor] = UnrealizedConversionCastOp::create(
                         b, forgetLayout(getPlainType(tensor)), ValueRange())
                         .getResult(0);
    joinsByOp[op].push_back(tensor);
  }
  return success();
}

/// The memref that goes along with `use`. A tensor that nobody can see gets one
/// that nobody reads.
FailureOr<Value> Resolver::getCarried(OpOperand &use) {
  b.setInsertionPoint(use.getOwner());
  b.setLoc(use.getOwner()->getLoc());
  MemRefType type = forgetLayout(getPlainType(use.get()));
  if (!placed.contains(use.get()))
    return allocateAs(b, type, use.get());
  Value buffer = places.lookup(getLeader(use.get()));
  auto own = buffer ? dyn_cast<MemRefType>(buffer.getType()) : nullptr;
  if (!own || !own.isStrided())
    return reportLostPlace(use.get());
  buffer = b.createOrFold<memref::MemorySpaceCastOp>(
      MemRefType(MemRefType::Builder(own).setMemorySpace({})), buffer);
  return b.createOrFold<memref::CastOp>(type, buffer);
}

/// Finds the memrefs that must be handed on beside `joins`.
LogicalResult Resolver::carryPlaces(ArrayRef<Value> joins) {
  for (Value join : joins)
    for (OpOperand *use : getIncomingOrPassed(join)) {
      FailureOr<Value> buffer = getCarried(*use);
      if (failed(buffer))
        return failure();
      addedOperands.emplace_back(use->getOwner(), *buffer);
    }
  return success();
}

static void replaceStandIn(Value standIn, Value buffer) {
  standIn.replaceAllUsesWith(buffer);
  standIn.getDefiningOp()->erase();
}

/// Gives `op`, which has the operands already, a memref for each of `standIns`.
static void addJoins(Operation *op,
                     ArrayRef<std::pair<Value, Value>> standIns) {
  OpBuilder builder(op);
  if (isa<arith::SelectOp>(op)) {
    Value buffer =
        arith::SelectOp::create(builder, op->getLoc(), op->getOperand(0),
                                op->getOperand(3), op->getOperand(4));
    op->eraseOperands(3, 2);
    return replaceStandIn(standIns.front().second, buffer);
  }
  SmallVector<Type> types(op->getResultTypes());
  SmallVector<std::pair<Value, size_t>> results;
  for (auto [join, standIn] : standIns) {
    Type type = standIn.getType();
    Region *region = nullptr;
    if (auto function = dyn_cast<func::FuncOp>(op)) {
      (void)function.insertArgument(function.getNumArguments(), type, {},
                                    join.getLoc());
      replaceStandIn(standIn, function.getArguments().back());
      continue;
    }
    if (isa<BlockArgument>(join))
      region = join.getParentRegion();
    else if (isa<LoopLikeOpInterface>(op))
      region = &op->getRegions().back();
    Value argument =
        region ? region->addArgument(type, join.getLoc()) : Value();
    if (!region || region == &op->getRegions().back())
      types.push_back(type);
    if (isa<BlockArgument>(join))
      replaceStandIn(standIn, argument);
    else
      results.emplace_back(standIn, types.size() - 1);
  }
  if (types.size() == op->getNumResults())
    return;
  Operation *wider = cloneWithoutRegions(builder, op, types, op->getOperands());
  for (auto [to, from] : llvm::zip(wider->getRegions(), op->getRegions()))
    to.takeBody(from);
  for (auto [standIn, number] : results)
    replaceStandIn(standIn, wider->getResult(number));
  op->replaceAllUsesWith(wider->getResults().take_front(op->getNumResults()));
  op->erase();
}

//===----------------------------------------------------------------------===//
// Writes
//===----------------------------------------------------------------------===//

void Resolver::store(Value scalar, Value tensor, SmallVector<Value> at) {
  for (tensor = getLeader(tensor); !places.lookup(tensor);
       tensor = getLeader(tensor.getDefiningOp()->getOperand(0)))
    stepOut(b, tensor.getDefiningOp(), at);
  memref::StoreOp::create(b, scalar, places[tensor], at);
}

/// Writes to the place of `tensor`, or to a `slice` of it.
void Resolver::write(Value source, Value tensor, tensor::InsertSliceOp slice) {
  if (Value buffer = places.lookup(getLeader(tensor))) {
    if (slice)
      buffer = takeSubview(b, buffer, slice, source);
    Type type = cast<TensorType>(source.getType())
                    .clone(cast<ShapedType>(buffer.getType()).getShape());
    WriteOp::create(b, Type(), b.createOrFold<tensor::CastOp>(type, source),
                    buffer, /*restrict=*/false, /*writable=*/true);
    return;
  }
  OpBuilder::InsertionGuard guard(b);
  SmallVector<OpFoldResult> sizes =
      tensor::getMixedSizes(b, b.getLoc(), source);
  SmallVector<Value> at;
  if (!sizes.empty()) {
    auto loop = scf::ForallOp::create(b, sizes, ValueRange(), std::nullopt);
    at = loop.getInductionVars();
    b.setInsertionPointToStart(loop.getBody());
  }
  Value scalar = tensor::ExtractOp::create(b, source, at);
  if (slice)
    stepOutOfSlice(b, slice, at);
  store(scalar, tensor, at);
}

/// An update on the way to a write happens in place too, so that the memory
/// ends up with the whole value.
void Resolver::writeUpdate(Value tensor) {
  Operation *op = tensor.getDefiningOp();
  b.setLoc(op->getLoc());
  b.setInsertionPointAfter(op);
  if (auto insert = dyn_cast<tensor::InsertOp>(op))
    return store(insert.getScalar(), tensor, insert.getIndices());
  auto insert = dyn_cast<tensor::InsertSliceOp>(op);
  if (!insert)
    return write(tensor, tensor);
  auto earlier = insert.getSource().getDefiningOp<WriteOp>();
  auto slice = earlier
                   ? earlier.getDest().getDefiningOp<tensor::ExtractSliceOp>()
                   : nullptr;
  if (!slice || slice.getSource() != insert.getDest() ||
      !slice.isSameAs(insert, isEqualConstantIntOrValue))
    write(insert.getSource(), tensor, insert);
}

static SmallVector<Value> findDestinations(ModuleOp module) {
  SmallVector<Value> found;
  module.walk([&](Operation *op) {
    if (auto write = dyn_cast<WriteOp>(op);
        write && isa<TensorType>(write.getDest().getType()))
      found.push_back(write.getDest());
    else if (auto view = dyn_cast<ToBufferOp>(op); view && takesOver(view))
      found.push_back(view.getTensor());
  });
  return found;
}

LogicalResult Resolver::run() {
  separateRecursion();
  findPlacedTensors(findDestinations(module));
  mergeJoins(module);

  SmallVector<Operation *> ops;
  SmallVector<ToBufferOp> views;
  module.walk<WalkOrder::PreOrder>([&](Operation *op) {
    ops.push_back(op);
    if (auto view = dyn_cast<ToBufferOp>(op); view && takesOver(view))
      views.push_back(view);
  });
  SmallVector<Value> arguments;
  for (Operation *op : ops)
    for (Value tensor : getDefinedValues(op)) {
      if (!placed.contains(tensor) || leaders.contains(tensor))
        continue;
      if (failed(buildPlace(tensor)))
        return failure();
      if (isWritableArgument(tensor))
        arguments.push_back(tensor);
    }

  for (Operation *op : ops) {
    auto materialize = dyn_cast<WriteOp>(op);
    if (!materialize) {
      for (Value result : op->getResults())
        if (placed.contains(result) && getDestination(result))
          writeUpdate(result);
    } else if (placed.contains(materialize.getDest())) {
      if (!isDense(materialize.getSource()))
        return reportLostPlace(materialize.getResult());
      b.setLoc(op->getLoc());
      b.setInsertionPointAfter(op);
      write(materialize.getSource(), materialize.getDest());
    }
  }
  for (ToBufferOp view : views) {
    Value buffer = places.lookup(view.getTensor());
    auto from = buffer ? dyn_cast<MemRefType>(buffer.getType()) : nullptr;
    auto to = dyn_cast<MemRefType>(view.getType());
    if (!from || !to || !alwaysFits(from, to))
      continue;
    b.setInsertionPoint(view);
    view.replaceAllUsesWith(b.createOrFold<memref::CastOp>(to, buffer));
    view.erase();
  }

  SmallVector<std::pair<Operation *, SmallVector<std::pair<Value, Value>>>>
      standIns;
  for (auto &[op, joins] : joinsByOp) {
    if (failed(carryPlaces(joins)))
      return failure();
    standIns.emplace_back(op, llvm::map_to_vector(joins, [&](Value join) {
                            return std::pair(join, places[join]);
                          }));
  }
  for (auto [op, buffer] : addedOperands) {
    op->insertOperands(op->getNumOperands(), buffer);
    if (auto call = dyn_cast<func::CallOp>(op))
      call.removeArgAttrsAttr();
  }
  for (auto &[op, own] : standIns)
    addJoins(op, own);

  // The argument is read through its buffer, so that the reads are ordered.
  for (Value argument : arguments) {
    Operation *view = places[argument].getDefiningOp();
    b.setInsertionPointAfter(view);
    b.setLoc(argument.getLoc());
    argument.replaceAllUsesExcept(
        ToTensorOp::create(b, argument.getType(), view->getResult(0),
                           /*restrict=*/true, /*writable=*/true),
        view);
  }
  return success();
}

LogicalResult raddle::resolveDestinations(ModuleOp module) {
  WalkResult search = module.walk([](Operation *op) {
    return WalkResult(
        failure(llvm::any_of(getDefinedValues(op), isVisibleMemory)));
  });
  if (!search.wasInterrupted() || findDestinations(module).empty())
    return success();
  return Resolver(module).run();
}
