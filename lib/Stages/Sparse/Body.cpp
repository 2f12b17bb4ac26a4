#include "Body.h"

#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "mlir/Dialect/SparseTensor/IR/SparseTensor.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/IRMapping.h"
#include "mlir/IR/Matchers.h"
#include "mlir/Transforms/RegionUtils.h"
#include "raddle/Core/Builder/Checks.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace mlir::raddle;
using linalg::GenericOp;
using sparse_tensor::BinaryOp;
using sparse_tensor::ReduceOp;
using sparse_tensor::SelectOp;
using sparse_tensor::UnaryOp;

static bool isNamed(Operation *op, ArrayRef<StringRef> names) {
  return llvm::is_contained(names, op->getName().stripDialect());
}

static bool isProduct(Operation *op) {
  return isNamed(op, {"mulf", "muli", "mul", "andi"});
}

static bool isQuotient(Operation *op) {
  return isNamed(op,
                 {"divf", "divsi", "divui", "div", "shli", "shrsi", "shrui"});
}

static SetVector<Value> getInputs(Operation *op) {
  SetVector<Value> values(op->operand_begin(), op->operand_end());
  getUsedValuesDefinedAbove(op->getRegions(), values);
  return values;
}

bool raddle::onlyAsserts(Operation *op) {
  auto visit = [](Operation *inner) {
    return WalkResult(
        success(isa<cf::AssertOp>(inner) ||
                inner->hasTrait<OpTrait::HasRecursiveMemoryEffects>() ||
                isMemoryEffectFree(inner)));
  };
  return !op->walk(visit).wasInterrupted();
}

/// An assertion, or control flow around some, that gives no value.
static bool isStatement(Operation &op) {
  return op.getNumResults() == 0 && !isMemoryEffectFree(&op);
}

/// The ops of `body` that `value` depends on, in their order. A result depends
/// on the body's assertions, since later ops may rely on them.
static SmallVector<Operation *> getSlice(Block &body, Value value,
                                         DenseSet<Value> &needed) {
  needed.insert(value);
  bool isResult = llvm::is_contained(body.back().getOperands(), value);
  SmallVector<Operation *> slice;
  for (Operation &op : llvm::reverse(body)) {
    if (!(isResult && isStatement(op)) &&
        llvm::none_of(op.getResults(),
                      [&](Value result) { return needed.contains(result); }))
      continue;
    slice.push_back(&op);
    needed.insert_range(getInputs(&op));
  }
  std::ranges::reverse(slice);
  return slice;
}

Body::Body(GenericOp op, unsigned result) : op(op), result(result) {}

OpOperand &Body::getInit() const { return *op.getDpsInitOperand(result); }

AffineMap Body::getMap(unsigned operand) const {
  return op.getMatchingIndexingMap(&op->getOpOperand(operand));
}

Value Body::getYielded() const {
  return op.getBody()->getTerminator()->getOperand(result);
}

bool Body::isElementwise() const {
  return getMap(getInit().getOperandNumber()).isPermutation();
}

std::pair<BitVector, BitVector> Body::findSources(Value value) const {
  BitVector operands(op->getNumOperands()), loops(op.getNumLoops());
  DenseSet<Value> needed;
  for (Operation *inner : getSlice(*op.getBody(), value, needed))
    inner->walk([&](linalg::IndexOp index) { loops.set(index.getDim()); });
  for (BlockArgument element : op.getBody()->getArguments())
    operands[element.getArgNumber()] = needed.contains(element);
  return {operands, loops};
}

bool Body::standsAlone() const {
  BitVector others = findSources(getYielded()).first;
  others.reset(0, op.getNumDpsInputs()).reset(getInit().getOperandNumber());
  return others.none() && llvm::all_of(*op.getBody(), [](Operation &inner) {
           return onlyAsserts(&inner) && !isStatement(inner);
         });
}

bool Body::mayFail() const {
  auto visit = [](Operation *inner) {
    return WalkResult(
        failure(isa<cf::AssertOp>(inner) || !getChecks(inner).empty()));
  };
  return op.getBody()->walk(visit).wasInterrupted();
}

bool Body::seesPresence() const {
  return llvm::any_of(*op.getBody(),
                      llvm::IsaPred<UnaryOp, BinaryOp, SelectOp, ReduceOp>);
}

bool Body::dropsEntries() const {
  return llvm::any_of(*op.getBody(), [](Operation &inner) {
    return isa<SelectOp>(inner) ||
           (isa<UnaryOp, BinaryOp>(inner) && inner.getRegion(0).empty());
  });
}

Value Body::emitCustomStart(Code &b) const {
  auto reduce = getYielded().getDefiningOp<ReduceOp>();
  if (!reduce || isElementwise())
    return {};
  auto [operands, loops] = findSources(reduce.getIdentity());
  if (operands.any() || loops.any())
    return {};
  return emit(b, reduce.getIdentity(), {}, nullptr).value;
}

void Body::fillEmptyStart(Code &b) const {
  Value start = getInit().get();
  if (isSparse(start.getType()) || !start.getDefiningOp<tensor::EmptyOp>())
    return;
  if (Value identity = emitCustomStart(b))
    getInit().set(b.fill(identity, b.getSizes(start),
                         cast<RankedTensorType>(start.getType())));
}

//===----------------------------------------------------------------------===//
// Where entries are absent
//===----------------------------------------------------------------------===//

namespace {
struct Known {
  Effect effect = Effect::Anything;
  Attribute constant = {};

  bool isAbsent() const { return effect == Effect::Absent; }
  bool operator==(const Known &) const = default;
};
using Knowledge = DenseMap<Value, Known>;
} // namespace

static Known getAbsent(Type type) {
  return {Effect::Absent, type.isIntOrIndexOrFloat()
                              ? Builder(type.getContext()).getZeroAttr(type)
                              : nullptr};
}

static Known getKnown(Attribute constant) {
  if (matchPattern(constant, m_Zero()) ||
      matchPattern(constant, m_AnyZeroFloat()))
    return {Effect::Absent, constant};
  return {Effect::Anything,
          isa<IntegerAttr, FloatAttr>(constant) ? constant : nullptr};
}

static Known getKnown(const Knowledge &known, Value value) {
  Attribute constant;
  return matchPattern(value, m_Constant(&constant)) ? getKnown(constant)
                                                    : known.lookup(value);
}

static bool keepsAbsent(Operation *op, ArrayRef<Known> x) {
  auto isAbsent = [](Known operand) { return operand.isAbsent(); };
  if (auto unary = dyn_cast<UnaryOp>(op))
    return unary.getAbsentRegion().empty() &&
           (x[0].isAbsent() || unary.getPresentRegion().empty());
  if (auto binary = dyn_cast<BinaryOp>(op)) {
    bool keepsLeft =
        binary.getLeftIdentity() || !binary.getLeftRegion().empty();
    bool keepsRight =
        binary.getRightIdentity() || !binary.getRightRegion().empty();
    return (x[0].isAbsent() && (x[1].isAbsent() || !keepsRight)) ||
           (x[1].isAbsent() && !keepsLeft);
  }
  if (isProduct(op))
    return llvm::any_of(x, isAbsent);
  // Upstream folds these only for some types.
  return llvm::all_of(x, isAbsent) &&
         (isa<SelectOp>(op) ||
          isNamed(op, {"abs",   "absf",      "absi", "asin",  "asinh",  "atan",
                       "atanh", "cbrt",      "ceil", "conj",  "create", "erf",
                       "expm1", "floor",     "im",   "log1p", "neg",    "re",
                       "round", "roundeven", "sign", "sin",   "sinh",   "sqrt",
                       "tan",   "tanh",      "trunc"}));
}

static Known fold(Operation *op, ArrayRef<Known> x) {
  if (op->getNumRegions() != 0 || x.empty() ||
      llvm::any_of(x, [](Known operand) { return !operand.constant; }))
    return {};
  // A fold may change its op.
  Operation *copy = op->clone();
  SmallVector<OpFoldResult> folded;
  Known result;
  if (succeeded(
          copy->fold(llvm::map_to_vector(x, [](Known k) { return k.constant; }),
                     folded)) &&
      !folded.empty()) {
    if (auto constant = dyn_cast<Attribute>(folded[0]))
      result = getKnown(constant);
    for (auto [operand, known] : llvm::zip(op->getOperands(), x))
      if (dyn_cast<Value>(folded[0]) == operand)
        result = known;
  }
  copy->erase();
  return result;
}

static Known infer(Operation *op, ArrayRef<Known> x) {
  if (op->getNumResults() != 1 || x.empty())
    return {};
  // Only a divisor that may itself be absent makes 0 / 0.
  if (keepsAbsent(op, x) ||
      (isQuotient(op) && x[0].isAbsent() && !x[1].isAbsent()))
    return getAbsent(op->getResult(0).getType());
  bool isSum = isa<ReduceOp>(op) ||
               isNamed(op, {"addf", "addi", "add", "ori", "xori", "maxui"});
  if (isSum && x[0].isAbsent())
    return x[1];
  if ((isSum || isNamed(op, {"subf", "subi", "sub"})) && x[1].isAbsent())
    return x[0];
  if (isa<arith::SelectOp>(op)) {
    if (x[0].constant)
      return x[0].isAbsent() ? x[2] : x[1];
    return x[1] == x[2] ? x[1] : Known();
  }
  return fold(op, x);
}

Effect Body::getEffect(Value value, const BitVector &absent) const {
  Knowledge known;
  known[op.getMatchingBlockArgument(&getInit())] = {Effect::Unchanged};
  for (unsigned operand : absent.set_bits()) {
    Value element = op.getBody()->getArgument(operand);
    known[element] = getAbsent(element.getType());
  }
  DenseSet<Value> needed;
  for (Operation *inner : getSlice(*op.getBody(), value, needed)) {
    if (inner->getNumResults() == 0)
      continue;
    Known result =
        infer(inner, llvm::map_to_vector(inner->getOperands(), [&](Value x) {
                // An entry times a zero that was written down stays an entry.
                return isProduct(inner) ? known.lookup(x) : getKnown(known, x);
              }));
    // These ops take a zero that was computed, or written down, for an entry.
    bool readsZero =
        isa<UnaryOp, BinaryOp, ReduceOp>(inner) &&
        llvm::any_of(inner->getOperands().take_front(2),
                     [](Value x) { return matchPattern(x, m_Constant()); });
    known[inner->getResult(0)] = readsZero ? Known() : result;
  }
  return getKnown(known, value).effect;
}

//===----------------------------------------------------------------------===//
// Code for one point
//===----------------------------------------------------------------------===//

namespace {
class PointEmitter {
public:
  PointEmitter(Code &b, ValueRange loops, Value start)
      : b(b), loops(loops), start(start) {}

  void set(Value value, Element element) {
    values.map(value, element.value);
    presence[value] = element.isPresent;
  }
  Element get(Value value) const {
    return {values.lookupOrDefault(value), presence.lookup(value)};
  }
  void copy(Operation *op);
  /// Returns false for an op that does not ask what is present.
  bool emitCases(Operation *op);
  void inheritPresence(Operation *op);

private:
  Num has(Value value) const {
    return presence.lookup(value) ? b.of(presence.lookup(value))
                                  : b.truth(true);
  }
  Values run(Region &region, ValueRange arguments, Type type);

  Code &b;
  ValueRange loops;
  /// The body's argument for the result.
  Value start;
  IRMapping values;
  DenseMap<Value, Value> presence;
};
} // namespace

void PointEmitter::copy(Operation *op) {
  if (auto index = dyn_cast<linalg::IndexOp>(op))
    return values.map(index.getResult(), loops[index.getDim()]);
  b.clone(*op, values)->walk([&](linalg::IndexOp index) {
    index.replaceAllUsesWith(loops[index.getDim()]);
    index.erase();
  });
}

/// Gives the value and its presence. An empty region yields no entry.
Values PointEmitter::run(Region &region, ValueRange arguments, Type type) {
  if (region.empty())
    return {b.zero(type), b.truth(false)};
  for (auto [parameter, argument] : llvm::zip(region.getArguments(), arguments))
    values.map(parameter, values.lookupOrDefault(argument));
  for (Operation &op : region.front().without_terminator())
    copy(&op);
  return {values.lookupOrDefault(region.front().getTerminator()->getOperand(0)),
          b.truth(true)};
}

bool PointEmitter::emitCases(Operation *op) {
  if (!isa<UnaryOp, BinaryOp, SelectOp, ReduceOp>(op))
    return false;
  Type type = op->getResult(0).getType();
  Value x = op->getOperand(0);
  Region none;
  auto keep = [&](Value value) -> Values {
    return {get(value).value, b.truth(true)};
  };
  auto runSide = [&](unsigned side) {
    Value operand = op->getOperand(side);
    // A result that has no element yet starts from the identity.
    if (isa<ReduceOp>(op) && op->getOperand(1 - side) == start) {
      Values arguments = op->getOperands();
      arguments[1 - side] = arguments[2];
      return run(op->getRegion(0), arguments, type);
    }
    auto binary = dyn_cast<BinaryOp>(op);
    if (!binary ||
        (side == 0 ? binary.getLeftIdentity() : binary.getRightIdentity()))
      return keep(operand);
    return run(op->getRegion(1 + side), operand, type);
  };
  auto runNone = [&] {
    return run(isa<UnaryOp>(op) ? op->getRegion(1) : none, {}, type);
  };
  auto runAll = [&] { return run(op->getRegion(0), op->getOperands(), type); };

  Values outcome;
  if (isa<UnaryOp>(op)) {
    outcome = b.branch(has(x), runAll, runNone);
  } else if (isa<SelectOp>(op)) {
    outcome = b.branch(
        has(x),
        [&]() -> Values {
          Num isKept = b.of(runAll()[0]);
          return {choose(isKept, get(x).value, b.zero(type)), isKept};
        },
        runNone);
  } else {
    Num hasRight = has(op->getOperand(1));
    outcome = b.branch(
        has(x),
        [&] { return b.branch(hasRight, runAll, [&] { return runSide(0); }); },
        [&] {
          return b.branch(hasRight, [&] { return runSide(1); }, runNone);
        });
  }
  set(op->getResult(0), {outcome[0], outcome[1]});
  return true;
}

/// For an op that gives no entry where its operands have none.
void PointEmitter::inheritPresence(Operation *op) {
  Value result = op->getResult(0);
  Value any;
  for (Value operand : op->getOperands().take_front(
           isQuotient(op) ? 1 : op->getNumOperands())) {
    Value own = presence.lookup(operand);
    if (own && any)
      own = isProduct(op) ? b.of(own) & any : b.of(own) | any;
    any = own ? own : any;
  }
  if (any)
    set(result,
        {choose(b.of(any), get(result).value, b.zero(result.getType())), any});
}

Element Body::emit(Code &b, Value value, ValueRange loops,
                   function_ref<Element(unsigned)> read) const {
  DenseSet<Value> needed;
  SmallVector<Operation *> slice = getSlice(*op.getBody(), value, needed);
  PointEmitter emitter(b, loops, op.getMatchingBlockArgument(&getInit()));
  bool tracksPresence = seesPresence();
  BitVector sparse(op->getNumOperands());
  for (OpOperand &operand : op->getOpOperands()) {
    unsigned number = operand.getOperandNumber();
    sparse[number] = isSparse(operand.get().getType());
    if (!needed.contains(op.getBody()->getArgument(number)))
      continue;
    Element element =
        op.isScalar(&operand) ? Element{operand.get()} : read(number);
    // A flag that is plainly true still counts where presences are joined.
    if (sparse[number] && !element.isPresent)
      element.isPresent = b.truth(true);
    emitter.set(op.getBody()->getArgument(number),
                {element.value, tracksPresence ? element.isPresent : Value()});
  }
  for (Operation *inner : slice) {
    if (emitter.emitCases(inner))
      continue;
    emitter.copy(inner);
    if (tracksPresence && inner->getNumResults() != 0 &&
        getEffect(inner->getResult(0), sparse) == Effect::Absent)
      emitter.inheritPresence(inner);
  }
  return emitter.get(value);
}

//===----------------------------------------------------------------------===//
// Dense neighbours
//===----------------------------------------------------------------------===//

Values raddle::getExtents(Code &b, GenericOp op,
                          function_ref<Values(unsigned)> getSizes) {
  Values extents(op.getNumLoops());
  for (OpOperand &operand : op->getOpOperands()) {
    if (op.isScalar(&operand))
      continue;
    Values sizes = isSparse(operand.get().getType())
                       ? getSizes(operand.getOperandNumber())
                       : b.getSizes(operand.get());
    for (auto [expr, size] :
         llvm::zip(op.getMatchingIndexingMap(&operand).getResults(), sizes))
      if (auto loop = dyn_cast<AffineDimExpr>(expr))
        if (Value &extent = extents[loop.getPosition()];
            !extent || b.of(size).getConstant())
          extent = size;
  }
  return extents;
}

GenericOp raddle::getDenseProducer(Value tensor) {
  auto op = tensor.getDefiningOp<GenericOp>();
  if (!op || op->getNumResults() != 1 || touchesSparse(op) ||
      !op.hasPureTensorSemantics() || !isMemoryEffectFree(op) ||
      !Body(op, 0).standsAlone() ||
      !op.getIndexingMapsArray().back().isProjectedPermutation())
    return nullptr;
  return op;
}

bool raddle::isShared(Value tensor) {
  SmallPtrSet<Operation *, 2> readers;
  for (Operation *user : tensor.getUsers())
    if (!isa<tensor::DimOp>(user))
      readers.insert(user);
  return readers.size() > 1;
}

SmallVector<int64_t> raddle::moveLoopLast(AffineMap map, unsigned loop) {
  std::optional<unsigned> dim =
      map.getResultPosition(getAffineDimExpr(loop, map.getContext()));
  if (!dim || *dim + 1 == map.getNumResults())
    return {};
  auto order = llvm::to_vector(llvm::seq<int64_t>(map.getNumResults()));
  order.erase(order.begin() + *dim);
  order.push_back(*dim);
  return order;
}

void raddle::permuteMap(GenericOp op, unsigned operand,
                        ArrayRef<int64_t> order) {
  SmallVector<AffineMap> maps = op.getIndexingMapsArray();
  maps[operand] = maps[operand].getSubMap(llvm::to_vector_of<unsigned>(order));
  op.setIndexingMapsAttr(Builder(op.getContext()).getAffineMapArrayAttr(maps));
}

void raddle::makeContiguous(Code &b, GenericOp op, unsigned operand,
                            unsigned loop) {
  SmallVector<int64_t> order =
      moveLoopLast(op.getIndexingMapsArray()[operand], loop);
  if (order.empty())
    return;
  OpBuilder::InsertionGuard guard(b);
  b.setInsertionPoint(op);
  Value copy = b.transpose(op->getOperand(operand), order);
  // Without the pad, fusion would fold the transpose back into its reader.
  SmallVector<OpFoldResult> none(order.size(), b.getIndexAttr(0));
  op->setOperand(operand,
                 tensor::PadOp::create(b, copy.getType(), copy, none, none,
                                       b.zero(getElementTypeOrSelf(copy)),
                                       /*nofold=*/true));
  permuteMap(op, operand, order);
}
