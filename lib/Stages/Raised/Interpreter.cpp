#include "Interpreter.h"

#include "mlir/Dialect/Complex/IR/Complex.h"
#include "mlir/Dialect/UB/IR/UBOps.h"
#include "mlir/IR/Matchers.h"
#include "raddle/Core/Dialect/Raddle.h"
#include "raddle/Core/Sparse/Format.h"
#include "llvm/Support/SaveAndRestore.h"

using namespace mlir;
using namespace mlir::raddle;

/// How far it follows the host's ops.
constexpr unsigned kMaxImportDepth = 64;
/// A larger constant is taken for data, whose arithmetic may wrap.
constexpr unsigned kMaxConstantBits = 32;

Index raddle::toPolys(ArrayRef<int64_t> numbers) {
  return llvm::to_vector_of<Poly, 4>(numbers);
}

void Interpreter::refuse(StringRef why) {
  if (!refusal.loc)
    refusal = {terms.loc, why};
}

/// What cannot be proved is left to the host, if the last trip decides it.
void Interpreter::require(const Poly &goal, const Twine &message) {
  if (isRefused() || prover.proves(goal))
    return;
  Effects::Check check{Index(prover.getFacts()), goal, terms.loc,
                       message.str()};
  for (const auto &[variable, last] : llvm::reverse(variables)) {
    Substitution atEnd = {{*variable.asAtom(), last}};
    check.premises = terms.substitute(check.premises, atEnd);
    check.goal = prover.substitute(check.goal, atEnd);
  }
  if (!prover.provesAll(check.premises) || !prover.proves(goal - check.goal))
    return refuse("it may reach outside its tensor");
  effects.checks.push_back(std::move(check));
}

void Interpreter::requireSameSizes(ArrayRef<Poly> lhs, ArrayRef<Poly> rhs) {
  for (auto [dim, left, right] : llvm::enumerate(lhs, rhs))
    for (const Poly &goal : {left - right, right - left})
      require(goal, "sizes disagree in dimension " + Twine(dim));
}

//===----------------------------------------------------------------------===//
// Values from the host
//===----------------------------------------------------------------------===//

Poly Interpreter::addHostNumber(Value value, int64_t dim, Interval range) {
  Poly leaf = prover.space.addLeaf(range);
  effects.hostNumbers[*leaf.asAtom()] = {value, dim};
  return leaf;
}

/// Through the ops that say them, so that equal sizes are seen to be.
Index Interpreter::deriveSizes(Value shaped) {
  auto result = dyn_cast<OpResult>(shaped);
  Operation *op = shaped.getDefiningOp();
  if (!op || importDepth == kMaxImportDepth)
    return {};
  llvm::SaveAndRestore deeper(importDepth, importDepth + 1);
  auto type = cast<ShapedType>(shaped.getType());
  if (isa<tensor::EmptyOp, memref::AllocOp, memref::AllocaOp>(op))
    return getIndices(getMixedValues(
        type.getShape(), op->getOperands().take_front(type.getNumDynamicDims()),
        op->getContext()));
  if (auto update = dyn_cast<DestinationStyleOpInterface>(op))
    return getSizes(update.getTiedOpOperand(result)->get());
  if (isa<tensor::CastOp, bufferization::ToTensorOp>(op) &&
      cast<ShapedType>(op->getOperand(0).getType()).hasRank())
    return getSizes(op->getOperand(0));
  if (auto part = dyn_cast<tensor::ExtractSliceOp>(op);
      part && part.getDroppedDims().none())
    return getIndices(part.getMixedSizes());
  auto padding = dyn_cast<tensor::PadOp>(op);
  if (!padding)
    return {};
  Index sizes = getSizes(padding.getSource());
  for (auto [size, low, high] :
       llvm::zip(sizes, padding.getMixedLowPad(), padding.getMixedHighPad()))
    size = size + getIndex(low) + getIndex(high);
  return sizes;
}

Index Interpreter::getSizes(Value shaped) {
  if (auto known = arrays.find(shaped); known != arrays.end())
    return known->second.sizes;
  if (auto known = effects.sizes.find(shaped); known != effects.sizes.end())
    return known->second;
  auto type = cast<ShapedType>(shaped.getType());
  Index sizes = toPolys(type.getShape());
  Index derived = type.hasStaticShape() ? Index() : deriveSizes(shaped);
  for (auto [dim, size] : llvm::enumerate(sizes))
    if (type.isDynamicDim(dim))
      size = derived.empty()
                 ? addHostNumber(shaped, dim, Interval::nonNegative())
                 : derived[dim];
  return effects.sizes[shaped] = sizes;
}

/// Whether the host's op would give the same at the nest's place.
bool Interpreter::canRepeat(Operation *op) const {
  if (isMemoryEffectFree(op))
    return true;
  if (op->getBlock() != root->getBlock())
    return false;
  for (unsigned distance = 0; op != root; op = op->getNextNode())
    if (++distance > 4 * kMaxImportDepth ||
        llvm::any_of(aliases.getAccesses(op),
                     [](const BufferAccess &own) { return own.writes; }))
      return false;
  return true;
}

Array Interpreter::import(Value value) {
  Type type = value.getType();
  Operation *op = value.getDefiningOp();
  if (isa<RankedTensorType>(type)) {
    Index sizes = getSizes(value);
    if (SplatElementsAttr splat; matchPattern(value, m_Constant(&splat)) &&
                                 getElementTypeOrSelf(type).isIntOrFloat())
      return {sizes, terms.constant(splat.getSplatValue<TypedAttr>())};
    return {sizes, terms.make({.kind = Term::Load,
                               .type = getElementTypeOrSelf(type),
                               .index = terms.getCoordinates(sizes.size()),
                               .value = value})};
  }

  bool isVector = isa<VectorType>(type);
  auto isIndex = [](Type own) { return own.isIndex(); };
  if (op && importDepth < kMaxImportDepth &&
      (isVector
           ? canRepeat(op)
           : isa<arith::ConstantOp, ub::PoisonOp, tensor::DimOp, memref::DimOp>(
                 op) ||
                 (isa<affine::AffineDialect, arith::ArithDialect>(
                      op->getDialect()) &&
                  op->getNumRegions() == 0 && op->getNumResults() == 1 &&
                  llvm::all_of(op->getOperandTypes(), isIndex)))) {
    llvm::SaveAndRestore deeper(importDepth, importDepth + 1);
    llvm::SaveAndRestore outside(point, Index());
    Refusal before = refusal;
    interpret(op);
    Array array = arrays.lookup(value);
    if (isVector ||
        (!isRefused() && array.element->kind != Term::Apply &&
         (!type.isIndex() || array.element->kind == Term::Position)))
      return array;
    refusal = before;
  }
  if (isVector) {
    refuse("it takes a vector from the host");
    return {};
  }
  if (type.isIndex())
    return {{}, terms.position(addHostNumber(value, 0, {}))};
  return {{}, terms.make({.kind = Term::Scalar, .type = type, .value = value})};
}

/// After a refusal it still has the value's rank and type.
Array Interpreter::get(Value value) {
  Array array = arrays.lookup(value);
  if (isa<MemRefType>(value.getType())) {
    BufferView part = getView(value);
    return read(getContents(part.buffer), part.view);
  }
  if (!array.element && !isRefused())
    array = import(value);
  if (array.element)
    return arrays[value] = array;
  auto shaped = dyn_cast<ShapedType>(value.getType());
  return {Index(shaped ? shaped.getRank() : 0, 0),
          terms.make({.type = getElementTypeOrSelf(value)})};
}

Poly Interpreter::getIndex(OpFoldResult index) {
  if (std::optional<int64_t> known = getConstantIntValue(index);
      known && llvm::isInt<kMaxConstantBits>(*known))
    return *known;
  if (auto value = dyn_cast<Value>(index))
    if (const Term *term = get(value).element; term->kind == Term::Position)
      return term->index.front();
  refuse("a position is not made of sizes and counters");
  return 0;
}

Index Interpreter::getIndices(ArrayRef<OpFoldResult> indices) {
  return llvm::map_to_vector<4>(
      indices, [&](OpFoldResult index) { return getIndex(index); });
}

//===----------------------------------------------------------------------===//
// Ops
//===----------------------------------------------------------------------===//

static bool hasPlainTypes(Operation *op) {
  auto isPlain = [](Type type) {
    auto shaped = dyn_cast<ShapedType>(type);
    return (!shaped || shaped.hasRank()) && !isSparse(type) &&
           isa<IntegerType, IndexType, FloatType, ComplexType>(
               getElementTypeOrSelf(type));
  };
  return llvm::all_of(op->getOperandTypes(), isPlain) &&
         llvm::all_of(op->getResultTypes(), isPlain);
}

void Interpreter::interpret(Operation *op) {
  llvm::SaveAndRestore place(terms.loc, op->getLoc());
  if (!hasPlainTypes(op) || getSchedule(op))
    return refuse("it has types or a schedule of its own");
  if (interpretControl(op) || interpretMemory(op))
    return;
  if (auto generic = dyn_cast<linalg::GenericOp>(op))
    return interpretGeneric(generic);
  if (op->getNumResults() != 1)
    return refuse("it is no op on whole tiles");

  Value result = op->getResult(0);
  Type type = getElementTypeOrSelf(result);
  Array array{toPolys(getLaneShape(result))};
  if (Attribute value; matchPattern(op, m_Constant(&value))) {
    if (auto splat = dyn_cast<SplatElementsAttr>(value))
      value = splat.getSplatValue<Attribute>();
    if (auto shaped = dyn_cast<ShapedType>(result.getType()))
      array.sizes = toPolys(shaped.getShape());
    if (isa<ub::PoisonOp>(op))
      array.element = terms.zero(type);
    else if (auto number = dyn_cast<IntegerAttr>(value);
             number && type.isIndex() &&
             llvm::isInt<kMaxConstantBits>(number.getInt()))
      array.element = terms.position(number.getInt());
    else if (isa<IntegerAttr, FloatAttr>(value))
      array.element = terms.constant(cast<TypedAttr>(value));
  } else if (auto index = dyn_cast<linalg::IndexOp>(op)) {
    array.element = terms.position(point[index.getDim()]);
  } else if (isa<affine::AffineApplyOp, affine::AffineMinOp,
                 affine::AffineMaxOp>(op)) {
    array.element =
        evaluateAffine(op, op->getAttrOfType<AffineMapAttr>("map").getValue());
  } else if (std::optional<Array> tile = interpretVector(op)) {
    array = *tile;
  } else if (op->getNumRegions() == 0 && isMemoryEffectFree(op) &&
             isa<arith::ArithDialect, math::MathDialect,
                 complex::ComplexDialect>(op->getDialect()) &&
             !isa<MemRefType>(result.getType())) {
    array = applyElementwise(op);
  }
  if (!array.element)
    return refuse("it is no op on whole tiles");
  arrays[result] = array;
}

/// Gives the operands of the terminator.
SmallVector<Array, 0> Interpreter::interpret(Block &block,
                                             ArrayRef<Array> arguments) {
  for (auto [argument, array] :
       llvm::zip(block.getArguments().take_back(arguments.size()), arguments))
    arrays[argument] = array;
  for (Operation &op : block.without_terminator())
    if (!isRefused())
      interpret(&op);
  return llvm::map_to_vector<0>(block.getTerminator()->getOperands(),
                                [&](Value value) { return get(value); });
}

std::optional<Effects> Interpreter::run() {
  interpret(root);
  for (Value result : root->getResults())
    effects.results.push_back(get(result));
  for (Value buffer : written) {
    if (root->isAncestor(buffer.getParentRegion()->getParentOp()))
      continue;
    effects.writtenBuffers[buffer] = getContents(buffer);
    if (!isa<BlockArgument>(buffer) &&
        !cast<MemRefType>(buffer.getType()).getLayout().isIdentity())
      refuse("a buffer may overlap itself");
    for (Value other : llvm::make_first_range(contents))
      if (other != buffer &&
          !root->isAncestor(other.getParentRegion()->getParentOp()) &&
          aliases.mayAlias(buffer, other))
        refuse("two buffers may overlap");
  }
  if (terms.isExhausted())
    refuse("it is too large to follow");
  return isRefused() ? std::nullopt : std::optional(std::move(effects));
}
