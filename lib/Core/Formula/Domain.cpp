#include "raddle/Core/Formula/Domain.h"

using namespace mlir;
using namespace mlir::raddle;
using linalg::GenericOp;

static Index pickLoops(ArrayRef<Poly> all, ArrayRef<unsigned> loops) {
  return llvm::map_to_vector<4>(loops,
                                [&](unsigned loop) { return all[loop]; });
}

Domain::Domain(Operation *root, Sizes &sizes, IndexSpace &space,
               unsigned rowDims)
    : sizes(sizes), space(space) {
  if (auto generic = dyn_cast<GenericOp>(root)) {
    LoopNest nest = LoopNest::classify(generic);
    kind = nest.kind;
    Index counts = sizes.getTripCounts(generic);
    if (kind == LoopNest::Elementwise) {
      ArrayRef<unsigned> all = nest.loops[Row];
      rootShape = pickLoops(counts, all);
      nest.loops[Column].assign(all.begin() + rowDims, all.end());
      nest.loops[Row].truncate(rowDims);
    }
    for (Axis axis : {Batch, Row, Column, K})
      setExtent(axis, product(pickLoops(counts, nest.loops[axis])));
    add(root, placeRoot(generic, nest));
    return;
  }
  rootShape = sizes.getShape(root->getResult(0));
  ArrayRef<Poly> rows = getRootShape().take_front(rowDims);
  ArrayRef<Poly> columns = getRootShape().drop_front(rowDims);
  setExtent(Row, product(rows));
  setExtent(Column, product(columns));
  Index index = space.delinearize(positions[Row], rows);
  index.append(space.delinearize(positions[Column], columns));
  add(root, {{}, {index}});
}

void Domain::setExtent(Axis axis, const Poly &extent) {
  extents[axis] = extent;
  Interval range = Interval::nonNegative();
  if (std::optional<int64_t> size = extent.asConstant())
    range.high = std::max<int64_t>(*size - 1, 0);
  if (extent != 1)
    positions[axis] = space.addLeaf(range, bitOf(axis));
}

const Domain::Placement *Domain::find(Operation *op) const {
  auto found = members.find(op);
  return found == members.end() ? nullptr : &found->second;
}

const Index *Domain::find(Value value) const {
  const Placement *placement = find(value.getDefiningOp());
  if (!placement)
    return nullptr;
  return &placement->results[cast<OpResult>(value).getResultNumber()];
}

bool Domain::bind(Axis axis, ArrayRef<unsigned> loops, ArrayRef<Poly> counts,
                  Index &loopPositions) {
  Index shape = pickLoops(counts, loops);
  for (auto [loop, position] :
       llvm::zip_equal(loops, space.delinearize(positions[axis], shape)))
    loopPositions[loop] = position;
  return product(shape) == sizes.resolve(extents[axis]);
}

void Domain::placeResults(GenericOp op, Placement &placement) {
  for (OpOperand &init : op.getDpsInitsMutable())
    placement.results.push_back(
        applyMap(op.getMatchingIndexingMap(&init), placement.loops, space));
}

Domain::Placement Domain::placeRoot(GenericOp op, const LoopNest &nest) {
  Placement placement{Index(op.getNumLoops()), {}, kind != LoopNest::Reduction};
  Index counts = sizes.getTripCounts(op);
  for (Axis axis : {Batch, Row, Column, K})
    bind(axis, nest.loops[axis], counts, placement.loops);
  placeResults(op, placement);
  return placement;
}

Axis Domain::placeProducer(GenericOp op, const LoopNest &nest, Index &loops,
                           bool isInOperand) {
  Index counts = sizes.getTripCounts(op);
  if (nest.kind == LoopNest::Reduction) {
    allOperandsFit &= bind(K, nest.loops[Column], counts, loops);
    for (unsigned loop : nest.loops[Row])
      allOperandsFit &=
          !(space.getTags(loops[loop]) & ~(bitOf(Batch) | bitOf(Row)));
    return K;
  }
  Axis axis = K;
  // A set of axes is one word.
  if (isInOperand && getNumAxes() == 32) {
    allOperandsFit = false;
  } else if (isInOperand) {
    auto [own, isNew] = ownAxes.try_emplace(op, Axis(getNumAxes()));
    axis = own->second;
    if (isNew) {
      extents.emplace_back();
      positions.emplace_back();
      setExtent(axis, product(pickLoops(counts, nest.loops[K])));
    }
  }
  allOperandsFit &= bind(axis, nest.loops[K], counts, loops);
  return axis;
}

std::optional<Domain::Placement> Domain::placeGeneric(GenericOp op,
                                                      bool verify) {
  LoopNest nest = LoopNest::classify(op);
  bool reduces = nest.kind == LoopNest::Reduction;
  if (nest.kind != LoopNest::Elementwise &&
      !(reduces && kind == LoopNest::Reduction))
    return std::nullopt;

  // Each member that the op reads must be read where it is computed.
  Placement placement{Index(op.getNumLoops()), {}, false};
  SmallVector<unsigned, 4> open(nest.loops[Row]);
  open.append(nest.loops[Column]);
  bool readsMember = false;
  size_t numLoops = open.size();
  size_t mostFromOneMember = 0;
  for (OpOperand &operand : op->getOpOperands()) {
    const Index *index = find(operand.get());
    if (!index)
      continue;
    readsMember = true;
    placement.spansColumns |= find(operand.get().getDefiningOp())->spansColumns;
    llvm::SmallDenseSet<unsigned> seen;
    for (auto [expr, position, size] :
         llvm::zip_equal(op.getMatchingIndexingMap(&operand).getResults(),
                         *index, op.getShape(&operand))) {
      auto loop = dyn_cast<AffineDimExpr>(expr);
      if (size == 1 && (loop || expr == 0))
        continue;
      if (!loop || !seen.insert(loop.getPosition()).second)
        return std::nullopt;
      Poly &known = placement.loops[loop.getPosition()];
      if (const auto *at = llvm::find(open, loop.getPosition());
          at != open.end()) {
        open.erase(at);
        known = position;
      } else if (verify && sizes.resolve(known) != sizes.resolve(position)) {
        return std::nullopt;
      }
    }
    mostFromOneMember = std::max<size_t>(
        mostFromOneMember, llvm::count_if(seen, [&](unsigned loop) {
          return llvm::is_contained(nest.loops[Row], loop) ||
                 llvm::is_contained(nest.loops[Column], loop);
        }));
  }

  // Each iteration needs a point of its own. If two members place different
  // loops, as in sums[i] + sums[j], the points reach only the diagonal.
  bool agrees = numLoops - open.size() == mostFromOneMember;
  Index counts = sizes.getTripCounts(op);
  if (!readsMember) {
    agrees = reduces && bind(Row, nest.loops[Row], counts, placement.loops);
    open.assign(nest.loops[Column]);
  }
  if (!open.empty()) {
    agrees &= !placement.spansColumns;
    agrees &= bind(Column, open, counts, placement.loops);
    placement.spansColumns = true;
  }
  placeResults(op, placement);

  if (reduces) {
    agrees &= std::exchange(placement.spansColumns, false);
    for (auto [axis, other] : {std::pair{Row, Column}, {Column, Row}})
      for (unsigned loop : nest.loops[axis])
        agrees &= !(space.getTags(placement.loops[loop]) & bitOf(other));
    if (std::optional<AtomId> column = positions[Column].asAtom())
      for (Index &index : placement.results)
        for (Poly &position : index)
          position = space.substitute(position, {{*column, 0}});
  }
  if (verify && !agrees)
    return std::nullopt;
  return placement;
}

std::optional<Domain::Placement> Domain::place(Operation *op, bool verify) {
  if (auto generic = dyn_cast<GenericOp>(op))
    return placeGeneric(generic, verify);
  if (!isReshape(op))
    return std::nullopt;
  Value source = op->getOperand(0);
  return Placement{
      {},
      {reshapeIndex(op, *find(source), /*toResult=*/true, sizes, space)},
      find(source.getDefiningOp())->spansColumns};
}
