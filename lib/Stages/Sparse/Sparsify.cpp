// Replaces each op on sparse tensors with work on their arrays.
//
// First, calls and control flow hand on arrays and a specifier instead of a
// tensor. Then each op is lowered in the program's order, and its sparse
// results are remembered as a Storage. The old ops go last.

#include "Assemble.h"
#include "Routes.h"
#include "mlir/Dialect/Bufferization/IR/Bufferization.h"
#include "mlir/Dialect/Complex/IR/Complex.h"
#include "mlir/Dialect/SparseTensor/IR/SparseTensor.h"
#include "raddle/Core/Builder/Checks.h"
#include "raddle/Core/Builder/Simplify.h"
#include "raddle/Core/Dialect/Raddle.h"
#include "raddle/Core/Dialect/Remarks.h"
#include "raddle/Core/Sparse/ExpandTypes.h"
#include "raddle/Stages/Sparse/Passes.h"
#include "llvm/ADT/TypeSwitch.h"

namespace mlir::raddle {
#define GEN_PASS_DEF_SPARSIFY
#include "raddle/Stages/Sparse/Passes.h.inc"
} // namespace mlir::raddle

using namespace mlir;
using namespace mlir::raddle;
namespace st = mlir::sparse_tensor;

constexpr auto kLevelSize = st::StorageSpecifierKind::LvlSize;

static RankedTensorType getTensorType(Value value) {
  return cast<RankedTensorType>(value.getType());
}

namespace {
class Sparsifier {
public:
  Sparsifier(const Chip &chip, bool plainRoute)
      : chip(chip), plainRoute(plainRoute) {}
  LogicalResult run(ModuleOp module);

private:
  LogicalResult lower(Operation *op);
  Storage getStorage(Value tensor) const { return storages.at(tensor); }
  Values getSizes(Code &b, Value tensor) const;
  Entries getEntries(Code &b, Value tensor) const;
  void replace(Code &b, Value result, const Entries &entries);

  void lowerCast(Code &b, UnrealizedConversionCastOp op);
  LogicalResult convert(Code &b, Value source, Value result);
  std::optional<OnePattern> findOnePattern(Code &b, const Body &body) const;
  bool schedule(Code &b, const Body &body);
  void lowerGeneric(Code &b, linalg::GenericOp op);
  void lowerReshape(Code &b, Operation *op, ValueRange sizes);
  void lowerSlice(Code &b, tensor::ExtractSliceOp op);
  void lowerConcat(Code &b, Operation *op, unsigned dim);
  LogicalResult lowerForeach(Code &b, st::ForeachOp op);
  void lowerExtract(Code &b, tensor::ExtractOp op);
  void lowerDisassemble(Code &b, st::DisassembleOp op);
  LogicalResult expose(Code &b, Operation *op, Value list);

  const Chip &chip;
  bool plainRoute;
  DenseMap<Value, Storage> storages;
  SetVector<Operation *> lowered;
};
} // namespace

Values Sparsifier::getSizes(Code &b, Value tensor) const {
  return isSparse(tensor.getType()) ? getStorage(tensor).pattern->sizes
                                    : b.getSizes(tensor);
}

Entries Sparsifier::getEntries(Code &b, Value tensor) const {
  if (isSparse(tensor.getType()))
    return getStorage(tensor).getEntries();
  return listElements(b, tensor,
                      getRowMajorKeys(getTensorType(tensor).getRank()),
                      /*keepZeros=*/false);
}

void Sparsifier::replace(Code &b, Value result, const Entries &entries) {
  if (isSparse(result.getType()))
    storages[result] = store(b, entries, Format(result.getType()));
  else
    result.replaceAllUsesWith(makeDense(b, entries, getTensorType(result)));
}

//===----------------------------------------------------------------------===//
// Conversions
//===----------------------------------------------------------------------===//

void Sparsifier::lowerCast(Code &b, UnrealizedConversionCastOp op) {
  if (Value joined = op.getResult(0); isSparse(joined.getType())) {
    Format format(joined.getType());
    ValueRange parts = op.getOperands();
    Values sizes(format.type.getRank(), b.index(1));
    Values levelSizes;
    for (auto [number, level] : llvm::enumerate(format.levels)) {
      unsigned dim = level.key.dim;
      Num size = b.of(st::GetStorageSpecifierOp::create(
          b, parts.back(), kLevelSize, b.getIndexAttr(number)));
      levelSizes.push_back(size);
      sizes[dim] = format.type.isDynamicDim(dim)
                       ? size * sizes[dim]
                       : b.index(format.type.getDimSize(dim));
    }
    Values arrays = admitArrays(b, format, parts.drop_back(), levelSizes);
    storages[joined] = {
        std::make_shared<SparsePattern>(b, format, sizes, arrays),
        parts.drop_back().back()};
    return;
  }
  Storage storage = getStorage(op.getOperand(0));
  Values parts = storage.pattern->getArrays();
  parts.push_back(storage.values);
  Value specifier =
      st::StorageSpecifierInitOp::create(b, op.getResults().back().getType());
  for (size_t level = 0; level < storage.pattern->positions.size(); ++level)
    specifier = st::SetStorageSpecifierOp::create(
        b, specifier, kLevelSize, b.getIndexAttr(level),
        storage.pattern->getLevelSize(b, level).value);
  parts.push_back(specifier);
  op.replaceAllUsesWith(parts);
}

static Value convertList(Code &b, Value list, Type element) {
  if (getElementTypeOrSelf(list) == element)
    return list;
  return b.tabulate(b.of(b.getSizes(list)[0]), [&](Num item) -> Values {
    return {b.convert(b.read(list, item.value), element)};
  })[0];
}

LogicalResult Sparsifier::convert(Code &b, Value source, Value result) {
  Type element = getElementTypeOrSelf(result);
  if (!isSparse(result.getType())) {
    Entries entries = getEntries(b, source);
    entries.values = convertList(b, entries.values, element);
    replace(b, result, entries);
    return success();
  }
  Format format(result.getType());
  Storage storage;
  ElementsAttr constant;
  if (matchPattern(source, m_Constant(&constant)) &&
      isa<DenseIntOrFPElementsAttr, SparseElementsAttr>(constant)) {
    FailureOr<Storage> packed = storeConstant(b, constant, format);
    if (failed(packed))
      return failure();
    storage = *packed;
  } else if (source == result) {
    return b.emitError("a sparse constant must be 'dense' or 'sparse'");
  } else if (!isSparse(source.getType())) {
    requireWholeBlocks(b, format, b.getSizes(source));
    storage =
        store(b, listElements(b, source, format.getKeys(), /*keepZeros=*/false),
              format);
  } else {
    storage = getStorage(source);
    if (!haveSameLevels(storage.pattern->format, format))
      storage = store(b, storage.getEntries(), format);
  }
  storages[result] = {storage.pattern, convertList(b, storage.values, element)};
  return success();
}

//===----------------------------------------------------------------------===//
// linalg
//===----------------------------------------------------------------------===//

std::optional<OnePattern> Sparsifier::findOnePattern(Code &b,
                                                     const Body &body) const {
  unsigned init = body.getInit().getOperandNumber();
  BitVector used = body.findSources(body.getYielded()).first;
  if (!body.isElementwise())
    used.set(init);
  SparsePattern *pattern = nullptr;
  AffineMap map;
  Values values(used.size());
  for (unsigned operand : used.set_bits()) {
    auto found = storages.find(body.op->getOperand(operand));
    if (found == storages.end() ||
        (operand == init && found->second.getEntries().coordinates.isEmpty()))
      continue;
    if (pattern &&
        (pattern != found->second.pattern.get() || map != body.getMap(operand)))
      return std::nullopt;
    pattern = found->second.pattern.get();
    map = body.getMap(operand);
    values[operand] = found->second.values;
  }
  if (!pattern || !map.isProjectedPermutation() || !body.standsAlone() ||
      !body.getMap(init).isProjectedPermutation())
    return std::nullopt;
  SmallVector<unsigned> loops;
  for (unsigned dim = 0; dim < map.getNumResults(); ++dim)
    loops.push_back(map.getDimPosition(dim));
  return OnePattern{body, *pattern, loops, values,
                    getExtents(b, body.op, [&](unsigned operand) {
                      return getSizes(b, body.op->getOperand(operand));
                    })};
}

bool Sparsifier::schedule(Code &b, const Body &body) {
  std::optional<OnePattern> problem = findOnePattern(b, body);
  if (!problem)
    return false;
  Value result = body.op.getResult(body.result);
  AffineMap map = body.getMap(body.getInit().getOperandNumber());
  if (!llvm::all_of(problem->loops,
                    [&](unsigned loop) { return map.isFunctionOfDim(loop); }))
    return !isSparse(result.getType()) && reduceEntries(*problem, chip);
  Value values = map.getNumResults() == problem->loops.size()
                     ? sampleAtEntries(b, *problem)
                     : Value();
  if (!values)
    return false;

  SmallVector<unsigned> dims;
  for (unsigned dim = 0; dim < map.getNumResults(); ++dim)
    dims.push_back(llvm::find(problem->loops, map.getDimPosition(dim)) -
                   problem->loops.begin());
  CoordinateLists places = permute(problem->pattern.getCoordinates(), dims);
  if (!isSparse(result.getType()) && !body.isElementwise())
    result.replaceAllUsesWith(b.scatter(
        values, places.lists, b.of(places.count), body.getInit().get()));
  else if (isSparse(result.getType()) && llvm::is_sorted(dims) &&
           haveSameLevels(problem->pattern.format, Format(result.getType())))
    storages[result] = {problem->pattern.shared_from_this(), values};
  else
    replace(b, result, {places, values});
  return true;
}

void Sparsifier::lowerGeneric(Code &b, linalg::GenericOp op) {
  for (OpResult result : op->getResults()) {
    Body body(op, result.getResultNumber());
    b.setInsertionPoint(op);
    body.fillEmptyStart(b);
    if (!plainRoute && schedule(b, body))
      continue;
    SmallVector<Entries> operands;
    for (Value operand : op->getOperands())
      operands.push_back(isSparse(operand.getType()) ? getEntries(b, operand)
                                                     : Entries());
    Outcome outcome = mergeEntries(b, body, operands);
    if (outcome.dense)
      result.replaceAllUsesWith(outcome.dense);
    else
      replace(b, result, outcome.entries);
  }
}

//===----------------------------------------------------------------------===//
// Ops that move entries
//===----------------------------------------------------------------------===//

/// `sizes` is empty for a collapse, whose sizes follow from its source's.
void Sparsifier::lowerReshape(Code &b, Operation *op, ValueRange sizes) {
  Entries entries = getEntries(b, op->getOperand(0));
  CoordinateLists old = entries.coordinates;
  CoordinateLists &fresh = entries.coordinates;
  fresh.sizes = sizes;
  auto collapse = dyn_cast<tensor::CollapseShapeOp>(op);
  SmallVector<ReassociationIndices> groups =
      collapse ? collapse.getReassociationIndices()
               : cast<tensor::ExpandShapeOp>(op).getReassociationIndices();
  auto pick = [](ValueRange all, const ReassociationIndices &group) {
    return all.slice(group.front(), group.size());
  };
  if (collapse)
    for (const ReassociationIndices &group : groups)
      fresh.sizes.push_back(multiplySizes(b, pick(old.sizes, group)));
  fresh.lists = b.tabulate(b.of(old.count), [&](Num entry) {
    Values from = b.at(old.lists, entry);
    Values place;
    for (auto [dim, group] : llvm::enumerate(groups)) {
      if (collapse)
        place.push_back(b.linearize(pick(from, group), pick(old.sizes, group)));
      else
        llvm::append_range(place,
                           b.delinearize(b.of(from[dim]), pick(sizes, group)));
    }
    return place;
  });
  fresh.order.clear();
  if (old.order == getRowMajorKeys(old.sizes.size()))
    fresh.order = getRowMajorKeys(fresh.sizes.size());
  replace(b, op->getResult(0), entries);
}

void Sparsifier::lowerSlice(Code &b, tensor::ExtractSliceOp op) {
  auto toValues = [&](ArrayRef<OpFoldResult> indices) {
    return getValueOrCreateConstantIndexOp(b, b.getLoc(), indices);
  };
  Values offsets = toValues(op.getMixedOffsets());
  Values sizes = toValues(op.getMixedSizes());
  Values strides = toValues(op.getMixedStrides());
  for (Value stride : strides)
    b.require(b.of(stride) > 0,
              "a slice of a sparse tensor needs positive strides");
  Entries all = getEntries(b, op.getSource());
  Repeated kept = b.filter(b.of(all.coordinates.count), [&](Num entry) {
    Num isInside = b.truth(true);
    for (auto [list, offset, size, stride] :
         llvm::zip_equal(all.coordinates.lists, offsets, sizes, strides)) {
      Num gap = b.at(list, entry) - offset;
      isInside = isInside & (gap >= 0) & equal(gap % stride, 0) &
                 (gap / stride < size);
    }
    return isInside;
  });
  Entries part = pickEntries(b, all, kept);
  CoordinateLists fresh{{}, kept.count, {}};
  llvm::SmallBitVector dropped = op.getDroppedDims();
  for (auto [dim, list] : llvm::enumerate(part.coordinates.lists)) {
    if (dropped[dim])
      continue;
    fresh.sizes.push_back(sizes[dim]);
    fresh.lists.push_back(b.tabulate(kept.count, [&](Num entry) -> Values {
      return {(b.at(list, entry) - offsets[dim]) / strides[dim]};
    })[0]);
  }
  if (all.coordinates.order == getRowMajorKeys(sizes.size()))
    fresh.order = getRowMajorKeys(fresh.sizes.size());
  replace(b, op.getResult(), {fresh, part.values});
}

void Sparsifier::lowerConcat(Code &b, Operation *op, unsigned dim) {
  Entries all = getEntries(b, op->getOperand(0));
  for (Value input : op->getOperands().drop_front()) {
    Entries next = getEntries(b, input);
    Num offset = b.of(all.coordinates.sizes[dim]);
    Value &list = next.coordinates.lists[dim];
    list = b.tabulate(b.of(next.coordinates.count), [&](Num entry) -> Values {
      return {b.at(list, entry) + offset};
    })[0];
    all = joinEntries(b, all, next);
    all.coordinates.sizes[dim] = offset + next.coordinates.sizes[dim];
  }
  replace(b, op->getResult(0), all);
}

/// The check stays inside the op that gives the element, so that it is made
/// just where the element is needed.
void Sparsifier::lowerExtract(Code &b, tensor::ExtractOp op) {
  Entries entries = getEntries(b, op.getTensor());
  auto isInside = [&](int64_t dim) {
    Num index = b.of(op.getIndices()[dim]);
    return (index >= 0) & (index < entries.coordinates.sizes[dim]);
  };
  Num areInside = b.truth(true);
  for (int64_t dim : getChecks(op))
    areInside = areInside & isInside(dim);
  op.replaceAllUsesWith(b.branch(
      areInside,
      [&]() -> Values { return {lookUp(b, entries, op.getIndices()).value}; },
      [&]() -> Values {
        for (int64_t dim : getChecks(op))
          b.require(isInside(dim), describeIndexCheck(dim));
        return {b.zero(op.getType())};
      })[0]);
}

LogicalResult Sparsifier::lowerForeach(Code &b, st::ForeachOp op) {
  if (!isSparse(op.getTensor().getType()) || op.getOrder() ||
      llvm::any_of(op.getResultTypes(), isSparse))
    return b.emitError("'sparse_tensor.foreach' must run over a sparse tensor, "
                       "in its own order, and carry none");
  Entries entries = getEntries(b, op.getTensor());
  Block *body = op.getBody();
  Values results = b.loop(
      b.index(0), entries.coordinates.count, 1, op.getInitArgs(),
      [&](Num entry, const Values &carried) -> Values {
        b.getBlock()->getParentOp()->setAttr(
            kNoteAttr, b.getStringAttr("sparse_tensor.foreach is serial"));
        Values arguments = b.at(entries.coordinates.lists, entry);
        arguments.push_back(b.read(entries.values, entry.value));
        llvm::append_range(arguments, carried);
        for (auto [old, fresh] :
             llvm::zip_equal(body->getArguments(), arguments))
          old.replaceAllUsesWith(fresh);
        b.getBlock()->getOperations().splice(
            b.getBlock()->end(), body->getOperations(), body->begin(),
            std::prev(body->end()));
        return body->getTerminator()->getOperands();
      });
  op.replaceAllUsesWith(results);
  return success();
}

//===----------------------------------------------------------------------===//
// Ops that show the arrays
//===----------------------------------------------------------------------===//

void Sparsifier::lowerDisassemble(Code &b, st::DisassembleOp op) {
  Storage storage = getStorage(op.getTensor());
  Values arrays = storage.pattern->getArrays();
  arrays.push_back(storage.values);
  ValueRange left = arrays;
  size_t outputs = op.getNumResults() / 2;
  for (auto [number, dest] : llvm::enumerate(op->getOperands().drop_front())) {
    RankedTensorType type = getTensorType(dest);
    int64_t columns = type.getRank() == 2 ? type.getDimSize(1) : 1;
    Num count = b.of(b.getSizes(left.front())[0]);
    b.require(count <= b.getSizes(dest)[0],
              "output " + Twine(number) + " is too short for its array");
    Value filled = dest;
    for (int64_t column = 0; column < columns; ++column) {
      Values places = b.tabulate(
          count, [&](Num item) -> Values { return {item, b.index(column)}; });
      places.resize(type.getRank());
      filled = b.scatter(left[column], places, count, filled);
    }
    left = left.drop_front(columns);
    op->getResult(number).replaceAllUsesWith(filled);
    Value old = op->getResult(outputs + number);
    b.require(count * columns <= getLargestIndex(getElementTypeOrSelf(old)),
              "the length of output " + Twine(number) +
                  " does not fit its type");
    Value length = b.resize(count * columns, getElementTypeOrSelf(old));
    old.replaceAllUsesWith(isa<TensorType>(old.getType())
                               ? b.fill(length, {}, getTensorType(old))
                               : length);
  }
}

LogicalResult Sparsifier::expose(Code &b, Operation *op, Value list) {
  if (!list)
    return b.emitError("this level has no such array");
  Value old = op->getResult(0);
  SmallVector<Value> views = {old};
  while (!views.empty()) {
    Value view = views.pop_back_val();
    for (Operation *user : view.getUsers()) {
      if (hasEffect<MemoryEffects::Write>(user, view))
        return emitError(user->getLoc(),
                         "a sparse tensor's arrays are read-only");
      if (isa<ViewLikeOpInterface>(user))
        views.push_back(user->getResult(0));
    }
  }
  Value buffer = bufferization::ToBufferOp::create(
      b, MemRefType::get(ShapedType::kDynamic, getElementTypeOrSelf(list)),
      list,
      /*read_only=*/true);
  if (!memref::CastOp::areCastCompatible(buffer.getType(), old.getType()))
    return b.emitError() << "this array is a " << buffer.getType();
  old.replaceAllUsesWith(b.createOrFold<memref::CastOp>(old.getType(), buffer));
  return success();
}

//===----------------------------------------------------------------------===//
// The walk
//===----------------------------------------------------------------------===//

static Value select(Code &b, ValueRange all, Value which) {
  Value chosen = all[0];
  for (auto [number, value] : llvm::enumerate(all))
    chosen =
        choose(equal(b.of(which), static_cast<int64_t>(number)), value, chosen);
  return chosen;
}

LogicalResult Sparsifier::lower(Operation *op) {
  if (!lowered.insert(op))
    return success();
  // Blocks need not stand in the order in which they run.
  for (Value operand : op->getOperands())
    if (isSparse(operand.getType()) && !storages.contains(operand) &&
        (!operand.getDefiningOp() || failed(lower(operand.getDefiningOp()))))
      return failure();
  Code b(op);
  Value source = op->getNumOperands() != 0 ? op->getOperand(0) : Value();
  Value result = op->getNumResults() != 0 ? op->getResult(0) : Value();
  auto getPattern = [&] { return getStorage(source).pattern; };
  auto makeEmpty = [&](ValueRange dynamic) {
    RankedTensorType type = getTensorType(result);
    Values sizes = getValueOrCreateConstantIndexOp(
        b, b.getLoc(), getMixedValues(type.getShape(), dynamic, b));
    replace(b, result, makeEmptyEntries(b, sizes, type.getElementType()));
  };
  LogicalResult status = success();
  TypeSwitch<Operation *>(op)
      .Case([&](UnrealizedConversionCastOp cast) { lowerCast(b, cast); })
      .Case([&](linalg::GenericOp generic) { lowerGeneric(b, generic); })
      .Case([&](arith::ConstantOp) { status = convert(b, result, result); })
      .Case<st::ConvertOp, st::LoadOp, tensor::CastOp>(
          [&](auto) { status = convert(b, source, result); })
      .Case([&](tensor::EmptyOp empty) { makeEmpty(empty.getDynamicSizes()); })
      .Case([&](bufferization::AllocTensorOp allocation) {
        if (allocation.getCopy())
          status = convert(b, allocation.getCopy(), result);
        else
          makeEmpty(allocation.getDynamicSizes());
      })
      .Case([](bufferization::DeallocTensorOp) {})
      .Case([&](tensor::DimOp dim) {
        result.replaceAllUsesWith(
            select(b, getPattern()->sizes, dim.getIndex()));
      })
      .Case([&](st::LvlOp level) {
        Values sizes;
        for (size_t number = 0; number < getPattern()->positions.size();
             ++number)
          sizes.push_back(getPattern()->getLevelSize(b, number));
        result.replaceAllUsesWith(select(b, sizes, level.getIndex()));
      })
      .Case([&](st::NumberOfEntriesOp) {
        result.replaceAllUsesWith(b.getSizes(getStorage(source).values)[0]);
      })
      .Case([&](tensor::ExtractOp read) { lowerExtract(b, read); })
      .Case([&](tensor::CollapseShapeOp) { lowerReshape(b, op, {}); })
      .Case([&](tensor::ExpandShapeOp expansion) {
        lowerReshape(b, op,
                     getValueOrCreateConstantIndexOp(
                         b, b.getLoc(), expansion.getMixedOutputShape()));
      })
      .Case([&](tensor::ExtractSliceOp slice) { lowerSlice(b, slice); })
      .Case([&](tensor::ConcatOp join) { lowerConcat(b, op, join.getDim()); })
      .Case([&](st::ConcatenateOp join) {
        lowerConcat(b, op, join.getDimension());
      })
      .Case([&](st::ForeachOp loop) { status = lowerForeach(b, loop); })
      .Case([&](st::AssembleOp parts) {
        FailureOr<Storage> storage = assemble(b, parts);
        status = storage;
        if (succeeded(storage))
          storages[result] = *storage;
      })
      .Case([&](st::DisassembleOp parts) { lowerDisassemble(b, parts); })
      .Case([&](st::ToPositionsOp array) {
        status = expose(b, op, getPattern()->positions[array.getLevel()]);
      })
      .Case([&](st::ToCoordinatesOp array) {
        status = expose(b, op, getPattern()->coordinates[array.getLevel()]);
      })
      .Case([&](st::ToValuesOp) {
        status = expose(b, op, getStorage(source).values);
      })
      .Default([&](Operation *) {
        status = b.emitError() << "'" << op->getName()
                               << "' is not supported on sparse tensors";
      });
  return status;
}

static bool isCaseOp(Operation *op) {
  return isa<st::UnaryOp, st::BinaryOp, st::SelectOp, st::ReduceOp>(op);
}

static LogicalResult checkOp(Operation *op) {
  auto generic = dyn_cast<linalg::GenericOp>(op->getParentOp());
  if (isCaseOp(op) && (!generic || !touchesSparse(generic)))
    return emitError(op->getLoc())
           << "'" << op->getName()
           << "' must stand in the body of a linalg op with a sparse operand";
  if (isCaseOp(op) && !llvm::all_of(*generic.getBody(), [](Operation &inner) {
        return onlyAsserts(&inner);
      }))
    return emitError(op->getLoc())
           << "a body with '" << op->getName() << "' cannot touch memory";
  if (touchesSparse(op) && !isa<tensor::ExtractOp, tensor::DimOp>(op) &&
      (isa<scf::ForallOp>(op) || op->getParentOfType<scf::ForallOp>() ||
       op->getParentOfType<scf::ParallelOp>() ||
       op->getParentOfType<linalg::GenericOp>()))
    return emitError(op->getLoc())
           << "a parallel loop can only read the elements of a sparse tensor";
  return success();
}

LogicalResult Sparsifier::run(ModuleOp module) {
  if (module.getBody()
          ->walk([](Operation *op) { return WalkResult(checkOp(op)); })
          .wasInterrupted())
    return failure();
  expandTypes(module, [](Type type) {
    if (!isSparse(type))
      return SmallVector<Type>();
    SmallVector<Type> parts = Format(type).getArrayTypes();
    parts.push_back(st::StorageSpecifierType::get(type));
    return parts;
  });
  SmallVector<Operation *> ops;
  module.walk([&](Operation *op) {
    if (touchesSparse(op) || (isa<st::SparseTensorDialect>(op->getDialect()) &&
                              !isCaseOp(op) && !isa<st::YieldOp>(op)))
      ops.push_back(op);
  });
  for (Operation *op : ops)
    if (failed(lower(op)))
      return failure();
  storages.clear();
  eraseAll(ops);
  return success();
}

namespace {
struct Sparsify : raddle::impl::SparsifyBase<Sparsify> {
  using Base::Base;

  void runOnOperation() override {
    ModuleOp module = getOperation();
    if (!usesSparse(module))
      return markAllAnalysesPreserved();
    const Chip &chip = getChip(getOperation());
    if (failed(Sparsifier(chip, plainRoute).run(module)))
      return signalPassFailure();
    // Much that was built is dead, or was built twice.
    simplify(module);
  }
};
} // namespace
