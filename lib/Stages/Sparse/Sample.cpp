// Ops that keep a pattern. One loop over the entries stands in for the
// pattern's loops, which leaves a dense op that gathers. The later stages
// schedule and fuse it like any other, so its work is even by construction.

#include "Routes.h"

#include "mlir/Dialect/SparseTensor/IR/SparseTensor.h"

using namespace mlir;
using namespace mlir::raddle;
using linalg::GenericOp;

/// Bounds the recursion through producers.
constexpr unsigned kMaxDepth = 16;

BitVector OnePattern::getSparseOperands() const {
  BitVector sparse(values.size());
  for (auto [operand, list] : llvm::enumerate(values))
    sparse[operand] = !!list;
  return sparse;
}

/// A producer that only this reader needs is computed only at the entries.
static GenericOp getSampledProducer(Value tensor, Operation *reader) {
  GenericOp producer = getDenseProducer(tensor);
  bool isFill = producer && producer.getBody()->without_terminator().empty() &&
                producer.getNumDpsInputs() == 0;
  return producer && (isFill || (!isShared(tensor) &&
                                 producer->getBlock() == reader->getBlock()))
             ? producer
             : nullptr;
}

static bool followsReduction(GenericOp op, unsigned depth) {
  return depth < kMaxDepth &&
         llvm::any_of(
             op->getOperands(),
             [&](Value input) {
               GenericOp producer = getSampledProducer(input, op);
               return producer &&
                      cast<ShapedType>(input.getType()).getRank() ==
                          op.getNumLoops() &&
                      (!Body(producer, 0).isElementwise() ||
                       followsReduction(producer, depth + 1));
             });
}

namespace {
struct Sampler {
  /// `lists` has the coordinates of the loops that the entries replace, and
  /// `given` the elements of the operands that are already lists.
  Value sample(const Body &body, ValueRange extents, ValueRange lists,
               Values given, unsigned depth);
  Value sampleOperand(const Body &body, unsigned operand, ValueRange lists,
                      unsigned depth);

  Code &b;
  Num count;
};
} // namespace

/// Null for an input that is better read where it lies.
Value Sampler::sampleOperand(const Body &body, unsigned operand,
                             ValueRange lists, unsigned depth) {
  Value tensor = body.op->getOperand(operand);
  AffineMap map = body.getMap(operand);
  if (!isa<TensorType>(tensor.getType()) || !map.isProjectedPermutation())
    return {};
  Values place = b.apply(map, lists);
  if (llvm::is_contained(place, Value()))
    return {};
  // An element that many entries share is computed once, for all of them.
  bool isOwn = llvm::count(lists, Value()) + place.size() == lists.size();
  GenericOp producer = getSampledProducer(tensor, body.op);
  if (producer && isOwn && depth < kMaxDepth) {
    Values own(producer.getNumLoops());
    AffineMap written = producer.getIndexingMapsArray().back();
    for (auto [dim, list] : llvm::enumerate(place))
      own[written.getDimPosition(dim)] = list;
    return sample(Body(producer, 0), getExtents(b, producer, nullptr), own,
                  Values(producer->getNumOperands()), depth + 1);
  }
  if (operand != body.getInit().getOperandNumber())
    return {};
  return b.tabulate(count, [&](Num entry) -> Values {
    return {b.read(tensor, b.at(place, entry))};
  })[0];
}

Value Sampler::sample(const Body &body, ValueRange extents, ValueRange lists,
                      Values given, unsigned depth) {
  SmallVector<unsigned> reduced;
  SmallVector<OpFoldResult> lengths;
  for (auto [loop, list] : llvm::enumerate(lists)) {
    if (list)
      continue;
    reduced.push_back(loop);
    lengths.push_back(getAsOpFoldResult(extents[loop]));
  }
  unsigned init = body.getInit().getOperandNumber();
  Type element = getElementTypeOrSelf(body.getInit().get());
  auto listType = RankedTensorType::get(ShapedType::kDynamic, element);
  BitVector used = body.findSources(body.getYielded()).first;
  if (!used[init] && reduced.empty()) {
    given[init] = b.empty(count.value, listType);
  } else if (!given[init] && isSparse(body.getInit().get().getType())) {
    Value custom = body.emitCustomStart(b);
    given[init] =
        b.fill(custom ? custom : b.zero(element), count.value, listType);
  }
  used.set(init);

  unsigned loops = 1 + reduced.size();
  AffineMap all = b.getMultiDimIdentityMap(loops);
  AffineMap perEntry = all.getMajorSubMap(1);
  Values inputs;
  SmallVector<AffineMap> maps;
  if (!reduced.empty()) {
    // It only gives the reduced loops their extents.
    inputs.push_back(tensor::EmptyOp::create(b, lengths, b.getI8Type()));
    maps.push_back(all.dropResult(0));
  }
  SmallVector<unsigned> argumentOf(given.size());
  for (unsigned operand : used.set_bits()) {
    if (!given[operand])
      given[operand] = sampleOperand(body, operand, lists, depth);
    if (!given[operand] && !reduced.empty())
      makeContiguous(b, body.op, operand, reduced.back());
    if (!given[operand])
      continue;
    argumentOf[operand] = inputs.size();
    inputs.push_back(given[operand]);
    maps.push_back(perEntry);
  }

  SmallVector<utils::IteratorType> kinds(loops, utils::IteratorType::reduction);
  kinds[0] = utils::IteratorType::parallel;
  auto buildBody = [&](OpBuilder &nested, Location, ValueRange elements) {
    OpBuilder::InsertionGuard guard(b);
    b.setInsertionPointToEnd(nested.getInsertionBlock());
    Values point = b.at(lists, linalg::IndexOp::create(b, 0));
    for (auto [number, loop] : llvm::enumerate(reduced))
      point[loop] = linalg::IndexOp::create(b, number + 1);
    auto read = [&](unsigned operand) -> Element {
      if (given[operand])
        return {elements[argumentOf[operand]]};
      return {b.read(body.op->getOperand(operand),
                     b.apply(body.getMap(operand), point))};
    };
    linalg::YieldOp::create(b,
                            body.emit(b, body.getYielded(), point, read).value);
  };
  return GenericOp::create(b, listType, ValueRange(inputs).drop_back(),
                           inputs.back(), maps, kinds, buildBody)
      .getResult(0);
}

Value raddle::sampleAtEntries(Code &b, const OnePattern &problem) {
  const Body &body = problem.body;
  unsigned init = body.getInit().getOperandNumber();
  bool isDense = !isSparse(body.getInit().get().getType());
  BitVector absent = problem.getSparseOperands();
  absent[init] = !isDense;
  Effect idle =
      isDense && !body.isElementwise() ? Effect::Unchanged : Effect::Absent;
  // The dense op cannot tell an empty result's element from a zero.
  auto asksForStart = [&](Operation *user) {
    return user->getNumRegions() != 0 &&
           (!isa<sparse_tensor::ReduceOp>(user) || body.isElementwise() ||
            user != body.getYielded().getDefiningOp());
  };
  Value start = body.op.getMatchingBlockArgument(&body.getInit());
  if (body.dropsEntries() ||
      body.getEffect(body.getYielded(), absent) != idle ||
      (!isDense && !problem.values[init] &&
       llvm::any_of(start.getUsers(), asksForStart)))
    return {};
  // A dense map takes dense time anyway, and so may have every zero's sign.
  if (isDense && body.isElementwise() && !body.mayFail() &&
      !followsReduction(body.op, 0))
    return {};

  const CoordinateLists &entries = problem.pattern.getCoordinates();
  Values lists(problem.extents.size());
  for (auto [loop, list] : llvm::zip_equal(problem.loops, entries.lists))
    lists[loop] = list;
  return Sampler{b, b.of(entries.count)}.sample(body, problem.extents, lists,
                                                problem.values, 0);
}
