#include "raddle/Core/Formula/Domain.h"

#include "raddle/Core/Formula/DeviceOps.h"

using namespace mlir;
using namespace mlir::raddle;
using linalg::GenericOp;

static Index pickLoops(ArrayRef<Poly> all, ArrayRef<unsigned> loops) {
  return llvm::map_to_vector<4>(loops,
                                [&](unsigned loop) { return all[loop]; });
}

Domain::Domain(Operation *root, Sizes &sizes, IndexSpace &space, Shape shape)
    : sizes(sizes), space(space), sharingHeads(shape.sharingHeads),
      areSpread(shape.areSpread) {
  auto generic = dyn_cast<GenericOp>(root);
  LoopNest nest;
  Index counts;
  if (generic) {
    nest = LoopNest::classify(generic);
    kind = nest.kind;
    counts = sizes.getTripCounts(generic);
  } else {
    // An update has a point for each element of its slice.
    counts =
        sizes.getShape(findUpdate(root->getResult(0)) ? root->getOperand(0)
                                                      : root->getResult(0));
    llvm::append_range(nest.loops[Row], llvm::seq<unsigned>(counts.size()));
  }
  if (kind == LoopNest::Elementwise) {
    rootShape = pickLoops(counts, nest.loops[Row]);
    for (auto [dim, loop] : llvm::enumerate(std::exchange(nest.loops[Row], {})))
      nest.loops[dim >= shape.firstRowDim && dim < shape.endRowDim ? Row
                                                                   : Column]
          .push_back(loop);
  }
  if (kind == LoopNest::Contraction) {
    rootShape = pickLoops(counts, nest.loops[Row]);
    if (!shape.isAttention)
      findGroups(generic, nest, counts);
  }
  rootColumns = product(pickLoops(counts, nest.loops[Column]));
  setExtent(Batch, space.floorDiv(product(pickLoops(counts, nest.loops[Batch])),
                                  sharingHeads));
  setExtent(Row, product(pickLoops(counts, nest.loops[Row])) * sharingHeads);
  setExtent(Column, rootColumns + shape.excess);
  setExtent(K, product(pickLoops(counts, nest.loops[K])));

  Placement placement{Index(counts.size()), {}, kind != LoopNest::Reduction};
  for (Axis axis : {Batch, Row, Column, K})
    bind(axis, nest.loops[axis], counts, placement.loops);
  if (generic)
    placeResults(generic, placement);
  else
    placement.results = {std::exchange(placement.loops, {})};
  add(root, placement);
}

Bounds Domain::getBounds(const Placement &placement) const {
  Bounds bounds;
  Poly columns = sizes.resolve(placement.columns.value_or(rootColumns));
  if (columns != sizes.resolve(extents[Column]))
    bounds.requireNonNegative(columns - 1 - positions[Column], space);
  return bounds;
}

int64_t Domain::getExcess() const {
  int64_t excess = 0;
  for (const Placement &placement : llvm::make_second_range(members))
    excess = std::max(excess, placement.excess);
  return excess;
}

/// A tile covers the longest of a kernel's rows, so that must be known and not
/// much longer than those that are folded.
bool Domain::setColumns(Placement &placement, const Poly &columns,
                        std::optional<int64_t> excess) {
  constexpr int64_t kLeastRoom = 128;
  Poly root = sizes.resolve(rootColumns);
  if (columns == root)
    return true;
  if (kind != LoopNest::Reduction)
    return false;
  if (std::optional<int64_t> known = (columns - root).asConstant())
    excess = known;
  placement.columns = columns;
  placement.excess = std::max<int64_t>(excess.value_or(0), 0);
  return excess &&
         *excess <= std::max(kLeastRoom, root.asConstant().value_or(0));
}

void Domain::setExtent(Axis axis, const Poly &extent) {
  extents[axis] = extent;
  Interval range = Interval::nonNegative();
  if (std::optional<int64_t> size = extent.asConstant())
    range.high = std::max<int64_t>(*size - 1, 0);
  if (extent != 1 || (axis == Row && kind == LoopNest::Contraction))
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

std::pair<Poly, Poly> Domain::getAsWritten(Axis axis) {
  if (sharingHeads == 1 || axis > Row)
    return {positions[axis], extents[axis]};
  Poly rows = space.floorDiv(extents[Row], sharingHeads);
  Poly head = space.floorDiv(positions[Row], rows);
  if (std::optional<AtomId> quotient = head.asAtom())
    space.narrow(*quotient, {0, sharingHeads - 1});
  if (axis == Row)
    return {positions[Row] - head * rows, rows};
  return {areSpread ? head * extents[Batch] + positions[Batch]
                    : positions[Batch] * sharingHeads + head,
          extents[Batch] * sharingHeads};
}

bool Domain::bind(Axis axis, ArrayRef<unsigned> loops, ArrayRef<Poly> counts,
                  Index &loopPositions) {
  Index shape = pickLoops(counts, loops);
  auto [whole, extent] = getAsWritten(axis);
  for (auto [loop, position] :
       llvm::zip_equal(loops, space.delinearize(whole, shape)))
    loopPositions[loop] = position;
  return product(shape) == sizes.resolve(extent);
}

void Domain::placeResults(GenericOp op, Placement &placement) {
  for (OpOperand &init : op.getDpsInitsMutable())
    placement.results.push_back(
        applyMap(op.getMatchingIndexingMap(&init), placement.loops, space));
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

std::optional<Domain::Placement> Domain::placeProduct(GenericOp op,
                                                      bool verify) {
  LoopNest nest = LoopNest::classify(op);
  Index counts = sizes.getTripCounts(op);
  Placement placement{Index(counts.size()), {}};
  bool agrees = groupLength == 0 &&
                llvm::none_of(getUsedValues(op),
                              [&](Value value) { return find(value); });
  for (Axis axis : {Batch, Row, Column, K})
    agrees &= bind(axis, nest.loops[axis], counts, placement.loops);
  placeResults(op, placement);
  if (verify && !agrees)
    return std::nullopt;
  return placement;
}

std::optional<Domain::Placement> Domain::placeGeneric(GenericOp op,
                                                      bool verify) {
  LoopNest nest = LoopNest::classify(op);
  if (nest.kind == LoopNest::Contraction && kind == nest.kind)
    return placeProduct(op, verify);
  bool reduces = nest.kind == LoopNest::Reduction && kind == nest.kind;
  if (nest.kind != LoopNest::Elementwise && !reduces && op != groupSum)
    return std::nullopt;
  if (!nest.taps.empty() && kind != LoopNest::Elementwise)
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
    if (const Placement &read = *find(operand.get().getDefiningOp());
        read.spansColumns && !std::exchange(placement.spansColumns, true)) {
      placement.columns = read.columns;
      placement.excess = read.excess;
    }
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
    bind(Column, open, counts, placement.loops);
    agrees &= setColumns(placement, product(pickLoops(counts, open)));
    placement.spansColumns = true;
  }
  placeResults(op, placement);

  if (reduces) {
    agrees &= std::exchange(placement.spansColumns, false);
    agrees &= !std::exchange(placement.columns, {});
    for (auto [axis, other] : {std::pair{Row, Column}, {Column, Row}})
      for (unsigned loop : nest.loops[axis])
        agrees &= !(space.getTags(placement.loops[loop]) & bitOf(other));
  }
  if (std::optional<AtomId> folded = positions[reduces ? Column : K].asAtom();
      folded && (reduces || op == groupSum))
    for (Index &index : placement.results)
      for (Poly &position : index)
        position = space.substitute(position, {{*folded, 0}});
  if (verify && !agrees)
    return std::nullopt;
  return placement;
}

std::optional<Domain::Placement> Domain::place(Operation *op, bool verify) {
  if (isReshape(op)) {
    Value source = op->getOperand(0);
    if (!find(source))
      return std::nullopt;
    Placement placement = *find(source.getDefiningOp());
    placement.loops.clear();
    placement.results = {
        reshapeIndex(op, *find(source), /*toResult=*/true, sizes, space)};
    return placement;
  }
  auto generic = dyn_cast<GenericOp>(op);
  bool gathers = llvm::any_of(getUsedValues(op), [&](Value value) {
    return find(value) &&
           (!generic || llvm::any_of(value.getUsers(), [&](Operation *user) {
             return op->isProperAncestor(user);
           }));
  });
  std::optional<Placement> placement;
  if (generic && !gathers)
    placement = placeGeneric(generic, verify || kind == LoopNest::Reduction);
  if (!placement && kind == LoopNest::Reduction)
    placement = placeInRow(op, verify);
  // A kernel may know of fewer equal sizes than its caller did.
  if (!placement && generic && !verify)
    placement = placeGeneric(generic, /*verify=*/false);
  return placement;
}
