#include "Reducer.h"

#include "mlir/Dialect/Complex/IR/Complex.h"
#include "mlir/Dialect/SparseTensor/IR/SparseTensor.h"
#include "mlir/Dialect/Utils/IndexingUtils.h"
#include "raddle/Core/Dialect/Raddle.h"

using namespace mlir;
using namespace mlir::raddle;
using linalg::GenericOp;

/// The entries and rows that one worker walks through, or the blocks.
constexpr int64_t kWalkLength = 64;
constexpr int64_t kBlockWalkLength = 16;
/// The entries whose loads a worker has in flight together.
constexpr int64_t kBatch = 4;
constexpr size_t kMaxEpilogueOps = 16;

static std::optional<Fold> matchFold(const Body &body) {
  Value start = body.op.getMatchingBlockArgument(&body.getInit());
  Operation *op = body.getYielded().getDefiningOp();
  if (!op || op->getNumOperands() < 2 || !start.hasOneUse() ||
      !llvm::is_contained(op->getOperands().take_front(2), start))
    return std::nullopt;
  bool isFirst = op->getOperand(0) == start;
  Value term = op->getOperand(isFirst ? 1 : 0);
  if (auto custom = dyn_cast<sparse_tensor::ReduceOp>(op)) {
    Block &region = custom.getRegion().front();
    op = &region.front();
    if (op->getNumResults() != 1 ||
        region.back().getOperand(0) != op->getResult(0) ||
        !std::ranges::is_permutation(
            Values(op->getOperands()),
            Values(ValueRange(region.getArguments()))) ||
        isa<arith::SubFOp, arith::SubIOp>(op))
      return std::nullopt;
  }
  Type type = start.getType();
  if (isa<FloatType>(type) && type.getIntOrFloatBitWidth() < 16)
    return std::nullopt;
  if (isFirst && isa<arith::SubFOp, arith::SubIOp>(op)) {
    StringRef add = isa<FloatType>(type) ? arith::AddFOp::getOperationName()
                                         : arith::AddIOp::getOperationName();
    return Fold{term, {add, op->getContext()}, op->getName(), {}};
  }
  if (isa<arith::AddFOp, arith::AddIOp, complex::AddOp>(op))
    return Fold{term, op->getName(), op->getName(), {}};
  if (!type.isIntOrFloat() ||
      !isa<arith::MulFOp, arith::MulIOp, arith::MaximumFOp, arith::MinimumFOp,
           arith::MaxNumFOp, arith::MinNumFOp, arith::MaxSIOp, arith::MinSIOp,
           arith::MaxUIOp, arith::MinUIOp, arith::AndIOp, arith::OrIOp,
           arith::XOrIOp>(op))
    return std::nullopt;
  return Fold{term, op->getName(), op->getName(),
              *arith::getNeutralElement(op)};
}

Reducer::Reducer(const OnePattern &problem, const Fold &fold)
    : problem(problem), body(problem.body), pattern(problem.pattern),
      fold(fold), b(body.op), init(body.getInit().getOperandNumber()),
      sumType(fold.term.getType()) {
  if (isHalf(sumType))
    sumType = b.getF32Type();
  AffineMap map = body.getMap(init);
  for (Key key : pattern.format.getKeys()) {
    auto &dims =
        map.isFunctionOfDim(problem.loops[key.dim]) ? rowDims : summedDims;
    if (!llvm::is_contained(dims, key.dim))
      dims.push_back(key.dim);
  }
  for (unsigned dim = 0; dim < map.getNumResults(); ++dim)
    if (!llvm::is_contained(problem.loops, map.getDimPosition(dim)))
      columnLoops.push_back(map.getDimPosition(dim));
  for (unsigned loop = 0; loop < map.getNumDims(); ++loop)
    if (!llvm::is_contained(problem.loops, loop) && !map.isFunctionOfDim(loop))
      innerLoops.push_back(loop);
}

/// Absent entries either add nothing, or all add the same term to their row.
bool Reducer::canSkipAbsent() {
  if (body.getEffect(body.getYielded(), problem.getSparseOperands()) ==
      Effect::Unchanged)
    return true;
  hasAbsentTerms = true;
  auto [operands, indexed] = body.findSources(fold.term);
  operands.reset(problem.getSparseOperands());
  return !body.seesPresence() && llvm::none_of(summedDims, [&](unsigned dim) {
    unsigned loop = problem.loops[dim];
    return indexed[loop] ||
           llvm::any_of(operands.set_bits(), [&](unsigned operand) {
             return body.getMap(operand).isFunctionOfDim(loop);
           });
  });
}

//===----------------------------------------------------------------------===//
// Rows
//===----------------------------------------------------------------------===//

/// Whether the rows lie in a dense list of rows of dense blocks.
bool Reducer::isBlocked() const {
  ArrayRef<Level> levels = pattern.format.levels;
  auto isInBlock = [](Level level) {
    return level.kind == Level::Dense && level.key.modulus != 0;
  };
  return levels.size() == 4 && rowDims.size() == 1 && summedDims.size() == 1 &&
         levels[0].kind == Level::Dense && levels[0].key.dim == rowDims[0] &&
         levels[1].kind == Level::Compressed && isInBlock(levels[2]) &&
         isInBlock(levels[3]);
}

Rows Reducer::findRows() {
  const Format &format = pattern.format;
  Values rowSizes = llvm::map_to_vector(
      rowDims, [&](unsigned dim) { return pattern.sizes[dim]; });
  Num count = b.product(rowSizes);
  Num entries = pattern.countPlaces(b, format.levels.size());
  if (isBlocked()) {
    int64_t height = format.getBlockSize(rowDims[0]);
    int64_t width = format.getBlockSize(summedDims[0]);
    return {
        count, entries, [=, this](Num row) {
          Num band = row / height;
          Num first = b.at(pattern.positions[1], band);
          Num end = b.at(pattern.positions[1], least(band + 1, count / height));
          return ((first * height) + ((row % height) * (end - first))) * width;
        }};
  }
  auto listStarts = [&](function_ref<Num(Num)> findStart) -> Rows {
    Value starts = b.tabulate(
        count + 1, [&](Num row) { return Values{findStart(row)}; })[0];
    return {count, entries,
            [this, starts](Num row) { return b.at(starts, row); }};
  };
  if (rowDims.size() == 1 && format.levels.size() == pattern.sizes.size() &&
      format.levels[0].key.dim == rowDims[0] && pattern.positions[1] &&
      format.skipSingletons(1) == format.levels.size()) {
    auto getStart = [this](Num row) { return b.at(pattern.positions[1], row); };
    if (!pattern.coordinates[0])
      return {count, entries, getStart};
    Num stored = pattern.countPlaces(b, 1);
    return listStarts([&](Num row) {
      return getStart(b.search(b.index(0), stored, [&](Num place) {
        return b.at(pattern.coordinates[0], place) < row;
      }));
    });
  }

  SmallVector<Key> keys = getWholeKeys(rowDims);
  sorted = &pattern.getSorted(keys);
  if (keys.empty())
    return {count, entries, [entries](Num row) { return row * entries; }};
  return listStarts([&](Num row) {
    return b.search(b.index(0), entries, [&](Num entry) {
      return b.linearize(readKeys(b, sorted->coordinates, keys, entry),
                         rowSizes) < row;
    });
  });
}

Entry Reducer::getEntry(Num row, Num entry) {
  if (sorted)
    return {b.at(sorted->coordinates.lists, entry),
            sorted->places ? b.at(sorted->places, entry) : entry};
  const Format &format = pattern.format;
  Values place(pattern.sizes.size(), row);
  if (!isBlocked()) {
    for (size_t level = 1; level < format.levels.size(); ++level)
      place[format.levels[level].key.dim] =
          b.at(pattern.coordinates[level], entry);
    return {place, entry};
  }
  int64_t width = format.getBlockSize(summedDims[0]);
  Num inRow = entry - rows.getStart(row);
  Num block =
      b.at(pattern.positions[1], row / format.getBlockSize(rowDims[0])) +
      (inRow / width);
  place[summedDims[0]] =
      (b.at(pattern.coordinates[1], block) * width) + (inRow % width);
  for (Level level : ArrayRef(format.levels).take_back(2))
    block = (block * level.key.modulus) +
            (b.of(place[level.key.dim]) % level.key.modulus);
  return {place, block};
}

//===----------------------------------------------------------------------===//
// Dense neighbours
//===----------------------------------------------------------------------===//

/// Neighbouring workers must read and write neighbouring elements.
void Reducer::placeColumnsLast() {
  GenericOp op = body.op;
  unsigned column = columnLoops.back();
  for (unsigned operand : body.findSources(fold.term).first.set_bits())
    if (!problem.values[operand])
      makeContiguous(b, op, operand, column);
  SmallVector<int64_t> order = moveLoopLast(body.getMap(init), column);
  if (order.empty())
    return;
  body.getInit().set(b.transpose(body.getInit().get(), order));
  permuteMap(op, init, order);
  Value result = op.getResult(body.result);
  result.setType(body.getInit().get().getType());
  b.setInsertionPointAfter(op);
  Value back = b.transpose(result, invertPermutationVector(order));
  result.replaceAllUsesExcept(back, back.getDefiningOp());
}

/// The last of the ops that take the result element by element.
Value Reducer::findEpilogue() {
  Value last = body.op.getResult(body.result);
  for (size_t count = 0; count < kMaxEpilogueOps && !isShared(last); ++count) {
    auto reader =
        llvm::find_if_not(last.getUsers(), llvm::IsaPred<tensor::DimOp>);
    if (reader == last.user_end() || !isa<GenericOp>(*reader) ||
        reader->getBlock() != body.op->getBlock() ||
        reader->getNumResults() != 1)
      break;
    GenericOp next = getDenseProducer(reader->getResult(0));
    if (!next || !Body(next, 0).isElementwise() ||
        !llvm::all_of(last.getUses(), [&](OpOperand &use) {
          return use.getOwner() != next ||
                 next.getMatchingIndexingMap(&use) ==
                     next.getIndexingMapsArray().back();
        }))
      break;
    last = next.getResult(0);
    epilogue.insert(next);
  }
  return last;
}

//===----------------------------------------------------------------------===//
// One thread's code
//===----------------------------------------------------------------------===//

Value Reducer::apply(OperationName name, Value lhs, Value rhs) {
  OperationState state(b.getLoc(), name);
  state.addOperands({lhs, rhs});
  state.addTypes(lhs.getType());
  return static_cast<OpBuilder &>(b).create(state)->getResult(0);
}

/// A null `slot` stands for an absent entry.
Value Reducer::getTerm(Values loops, Value slot) {
  auto read = [&](unsigned operand) -> Element {
    if (Value values = problem.values[operand])
      return {slot ? kernel->read(values, slot)
                   : b.zero(getElementTypeOrSelf(values))};
    return {kernel->read(body.op->getOperand(operand),
                         b.apply(body.getMap(operand), loops))};
  };
  const auto *open =
      llvm::find_if(innerLoops, [&](unsigned loop) { return !loops[loop]; });
  if (open == innerLoops.end())
    return b.convert(body.emit(b, fold.term, loops, read).value, sumType);
  return b.loop(b.index(0), problem.extents[*open], 1, identity,
                [&](Num step, Values sum) -> Values {
                  loops[*open] = step;
                  return {combine(sum[0], getTerm(loops, slot))};
                })[0];
}

/// Folds in one term for each absent entry, by repeated doubling.
Value Reducer::addAbsentTerms(Value sum, Num row, const Values &loops) {
  Num absent = b.of(rowLength) - (rows.getStart(row + 1) - rows.getStart(row));
  auto add = [&]() -> Values {
    return {b.loopWhile(
        {sum, getTerm(loops, {}), absent},
        [&](Values now) { return b.of(now[2]) > 0; },
        [&](Values now) -> Values {
          Num left = b.of(now[2]);
          return {choose(equal(left & 1, 1), combine(now[0], now[1]), now[0]),
                  combine(now[1], now[1]), left / 2};
        })[0]};
  };
  return b.branch(absent > 0, add, [&] { return Values{sum}; })[0];
}

Num Reducer::countColumns() {
  return b.product(llvm::map_to_vector(
      columnLoops, [&](unsigned loop) { return problem.extents[loop]; }));
}

/// The loops of the first of `width` results that a worker has in `row`.
Values Reducer::getLoops(Num row, Num worker, int64_t width) {
  Values loops(problem.extents.size());
  auto assign = [&](ArrayRef<unsigned> which, Num flat, int64_t step) {
    if (which.empty())
      return;
    Values counts = llvm::map_to_vector(
        which, [&](unsigned loop) { return problem.extents[loop]; });
    counts.back() = b.of(counts.back()) / step;
    for (auto [loop, value] : llvm::zip(which, b.delinearize(flat, counts)))
      loops[loop] = value;
    loops[which.back()] = b.of(loops[which.back()]) * step;
  };
  assign(llvm::map_to_vector(rowDims,
                             [&](unsigned dim) { return problem.loops[dim]; }),
         row, 1);
  assign(columnLoops, worker, width);
  return loops;
}

void Reducer::finishRun(Num row, Values loops, const Values &sums) {
  Values first = b.apply(body.getMap(init), loops);
  auto finishLane = [&](Num column, int64_t lane) {
    if (!columnLoops.empty())
      loops[columnLoops.back()] = column;
    Values place = b.apply(body.getMap(init), loops);
    Value start = kernel->read(body.getInit().get(), place);
    Value sum =
        hasAbsentTerms ? addAbsentTerms(sums[lane], row, loops) : sums[lane];
    kernel->known[body.op.getResult(body.result)] = b.convert(
        apply(fold.last, b.convert(start, sumType), sum), start.getType());
    return kernel->read(output, place);
  };
  Values elements = columnLoops.empty()
                        ? Values{finishLane({}, 0)}
                        : kernel->mapRun(b.of(loops[columnLoops.back()]),
                                         sums.size(), finishLane);
  kernel->store(elements, kernel->getDest(), first);
}

void Reducer::launchVector(Tiles &tiles) {
  auto join = [&](Value lhs, Value rhs) { return combine(lhs, rhs); };
  auto finish = [&](Num row, Num worker, const Values &sums) {
    finishRun(row, getLoops(row, worker, 1), sums);
  };
  tiles.launchStaged(*kernel, {b.index(1), 1, identity, join, finish},
                     [&](Num row, Num number) {
                       Entry entry = getEntry(row, number);
                       Values loops(problem.extents.size());
                       for (auto [loop, value] :
                            llvm::zip(problem.loops, entry.place))
                         loops[loop] = value;
                       return getTerm(loops, entry.slot);
                     });
}

void Reducer::launchMatrix(Tiles &tiles, int64_t width) {
  auto join = [&](Value lhs, Value rhs) { return combine(lhs, rhs); };
  auto finish = [&](Num row, Num worker, const Values &sums) {
    finishRun(row, getLoops(row, worker, width), sums);
  };
  auto foldRow = [&](Num row, Num worker, Num first, Num end) {
    Values loops = getLoops(row, worker, width);
    Num firstColumn = b.of(loops[columnLoops.back()]);
    auto foldBatch = [&](Num batch, Values sums) {
      // Past the end the last entry repeats, so that no load waits for a
      // branch.
      for (int64_t step = 0; step < kBatch; ++step) {
        Entry entry =
            getEntry(row, step == 0 ? batch : least(batch + step, end - 1));
        for (unsigned dim : summedDims)
          loops[problem.loops[dim]] = entry.place[dim];
        Num isLive = step == 0 ? b.truth(true) : batch + step < end;
        sums =
            kernel->mapRun(firstColumn, width, [&](Num column, int64_t lane) {
              loops[columnLoops.back()] = column;
              return choose(isLive,
                            combine(sums[lane], getTerm(loops, entry.slot)),
                            sums[lane]);
            });
      }
      return sums;
    };
    return b.loop(first, end, kBatch, Values(width, identity), foldBatch);
  };
  Num columns = countColumns();
  tiles.launchWalkers(*kernel, {columns / width, width, identity, join, finish},
                      foldRow);
}

//===----------------------------------------------------------------------===//
// The kernel
//===----------------------------------------------------------------------===//

/// Whether the user lets them stand in for sorting the entries by row.
bool Reducer::wantsAtomics() const {
  Type type = fold.term.getType();
  return body.op->hasAttr(kAtomicsAttr) && !fold.identity &&
         fold.combine == fold.last && !hasAbsentTerms && type.isIntOrFloat() &&
         type.getIntOrFloatBitWidth() >= 32 && !rowDims.empty() &&
         pattern.format.levels[0].key.dim != rowDims[0];
}

void Reducer::runWithAtomics() {
  if (!columnLoops.empty())
    placeColumnsLast();
  const CoordinateLists &entries = pattern.getCoordinates();
  b.setInsertionPoint(body.op);
  Value start = body.getInit().get();
  kernel.emplace(b,
                 b.transpose(start, llvm::to_vector(llvm::seq<int64_t>(
                                        body.getMap(init).getNumResults()))));
  identity = b.zero(sumType);
  Num columns = countColumns();
  kernel->launchThreads(columns * entries.count, [&](Num thread) {
    Num entry = thread / columns;
    Values loops = getLoops(b.index(0), thread % columns, 1);
    for (auto [loop, list] : llvm::zip_equal(problem.loops, entries.lists))
      loops[loop] = b.at(list, entry);
    Value term = getTerm(loops, entry);
    auto kind = isa<FloatType>(sumType) ? arith::AtomicRMWKind::addf
                                        : arith::AtomicRMWKind::addi;
    memref::AtomicRMWOp::create(b, kind, term, kernel->getDest(),
                                b.apply(body.getMap(init), loops))
        ->setAttr(kAtomicsAttr, b.getUnitAttr());
  });
  body.op.getResult(body.result)
      .replaceAllUsesWith(kernel->call(
          "sparse_scatter",
          "one thread for each entry and column, adding atomically"));
}

void Reducer::run(const Chip &chip) {
  if (!columnLoops.empty())
    placeColumnsLast();
  auto operands = matchTensorCores(chip);
  b.setInsertionPoint(pattern.getAnchor());
  int64_t length = columnLoops.empty() ? Tiles::kStagedLength : kWalkLength;
  if (operands) {
    length = kBlockWalkLength;
    rows = {pattern.countPlaces(b, 1), pattern.countPlaces(b, 2),
            [this](Num band) { return b.at(pattern.positions[1], band); }};
  } else {
    rows = findRows();
  }
  Tiles tiles(b, rows, length);

  output = findEpilogue();
  b.setInsertionPoint(output.getDefiningOp());
  if (hasAbsentTerms)
    rowLength =
        multiplySizes(b, llvm::map_to_vector(summedDims, [&](unsigned dim) {
                        return pattern.sizes[dim];
                      }));
  kernel.emplace(b, b.empty(b.getSizes(body.getInit().get()),
                            cast<RankedTensorType>(output.getType())));
  kernel->inlined = epilogue;
  identity =
      fold.identity
          ? b.convert(arith::ConstantOp::create(b, fold.identity), sumType)
          : b.zero(sumType);
  std::string note = "sparse rows, shared out in tiles of " +
                     std::to_string(length) +
                     (operands ? " blocks" : " entries");
  if (sorted && sorted->places)
    note += "; the entries are first sorted by row";
  if (!epilogue.empty())
    note += "; the elementwise ops after it are fused in";

  if (columnLoops.empty()) {
    launchVector(tiles);
  } else {
    Num columns = b.of(problem.extents[columnLoops.back()]);
    int64_t width =
        operands ? kWarpVectorWidth : getWidestRun(fold.term.getType());
    while (columns.getConstant().value_or(0) % width != 0)
      width /= 2;
    auto launch = [&](int64_t run) {
      operands
          ? launchTensorCores(tiles, run, operands->first, operands->second)
          : launchMatrix(tiles, run);
    };
    b.when(
        equal(columns % width, 0), [&] { launch(width); }, [&] { launch(1); });
  }
  output.replaceAllUsesWith(kernel->call("sparse_reduce", note));
  // Only dead ops and questions about its size are left.
  body.op.getResult(body.result).replaceAllUsesWith(body.getInit().get());
}

bool raddle::reduceEntries(const OnePattern &problem, const Chip &chip) {
  std::optional<Fold> fold = matchFold(problem.body);
  if (!fold || problem.body.dropsEntries())
    return false;
  Reducer reducer(problem, *fold);
  if (!reducer.canSkipAbsent())
    return false;
  if (reducer.wantsAtomics())
    reducer.runWithAtomics();
  else
    reducer.run(chip);
  return true;
}
