// Products of block-sparse matrices with dense ones, on `mma.sync`.

#include "Reducer.h"

#include "raddle/Core/Dialect/Ops.h"

using namespace mlir;
using namespace mlir::raddle;

/// The sparse and the dense operand of a product whose blocks fit `mma.sync`.
std::optional<std::pair<unsigned, unsigned>>
Reducer::matchTensorCores(const Chip &chip) {
  auto stripWidening = [](Value value) {
    auto widening = value.getDefiningOp<arith::ExtFOp>();
    return widening ? widening.getIn() : value;
  };
  auto product = stripWidening(fold.term).getDefiningOp<arith::MulFOp>();
  if (!product || !isBlocked() || !sumType.isF32() || fold.identity ||
      columnLoops.size() != 1 || !innerLoops.empty() ||
      pattern.format.getBlockSize(0) % kMmaSide != 0 ||
      pattern.format.getBlockSize(1) % kMmaSide != 0)
    return std::nullopt;
  auto lhs = dyn_cast<BlockArgument>(stripWidening(product.getLhs()));
  auto rhs = dyn_cast<BlockArgument>(stripWidening(product.getRhs()));
  Block *own = body.op.getBody();
  if (!lhs || !rhs || lhs.getOwner() != own || rhs.getOwner() != own ||
      lhs.getType() != rhs.getType() ||
      !isa<Float16Type, BFloat16Type>(lhs.getType()))
    return std::nullopt;
  if (const MmaInstruction *instruction = chip.findInstruction(
          /*isAsync=*/false, lhs.getType(), rhs.getType(), sumType);
      !instruction || instruction->k != kMmaSide)
    return std::nullopt;
  unsigned sparse = lhs.getArgNumber();
  unsigned dense = rhs.getArgNumber();
  if (problem.values[dense])
    std::swap(sparse, dense);
  if (!problem.values[sparse] || problem.values[dense] ||
      !isa<TensorType>(body.op->getOperand(dense).getType()) ||
      body.getMap(dense).isFunctionOfDim(problem.loops[rowDims[0]]))
    return std::nullopt;
  return std::pair(sparse, dense);
}

namespace {
/// A warp's tiles. K and the columns are renumbered, so that a thread's part of
/// each lies in vectors.
struct WarpTiles {
  Layout lhs, rhs, acc;

  WarpTiles() {
    Layout product = Layout::mmaAccumulator({kMmaSide, kWarpColumns}, 1);
    Layout left = product.mmaOperand(0, kMmaSide, /*perWord=*/2);
    Layout right = product.mmaOperand(1, kMmaSide, /*perWord=*/2);
    lhs = left.renumber(1, left);
    rhs = right.renumber(0, left).renumber(1, right);
    acc = product.renumber(1, right);
  }
};
} // namespace

/// What the lane adds to its registers' coordinates along `dim`. Its bits that
/// count along one dimension are neighbours.
static Num getCoordinate(const Layout &layout, unsigned dim, Num lane) {
  uint32_t along = layout.shape.getDimBits(dim);
  const auto *first = llvm::find_if(
      layout.lanes.columns, [&](uint32_t column) { return column & along; });
  int64_t skipped = int64_t{1} << (first - layout.lanes.columns.begin());
  return ((lane / skipped) % (int64_t{1} << layout.lanes.getRank(along))) *
         layout.shape.unpack(*first)[dim];
}

/// Calls `visit` with the start and the registers of each of a thread's vectors
/// of `width` columns.
static void forEachVector(
    const Layout &layout, int64_t width,
    function_ref<void(int64_t row, int64_t column, ArrayRef<int64_t>)> visit) {
  for (int64_t reg = 0; reg < layout.getNumRegisters(); ++reg) {
    Coordinates at = layout.getCoordinates(reg);
    if (at[1] % width != 0)
      continue;
    SmallVector<int64_t> registers;
    for (int64_t next = 0; next < width; ++next)
      registers.push_back(layout.findRegister({at[0], at[1] + next}));
    visit(at[0], at[1], registers);
  }
}

static void put(Values &fragment, ArrayRef<int64_t> registers,
                const Values &elements) {
  for (auto [reg, element] : llvm::zip_equal(registers, elements))
    fragment[reg] = element;
}

/// Here a row is a row of blocks, and a warp has 16 of its lines by 32 columns.
void Reducer::launchTensorCores(Tiles &tiles, int64_t width, unsigned sparse,
                                unsigned dense) {
  const WarpTiles warp;
  const Format &format = pattern.format;
  int64_t height = format.getBlockSize(rowDims[0]);
  int64_t blockK = format.getBlockSize(summedDims[0]);
  unsigned rowLoop = problem.loops[rowDims[0]];
  unsigned columnLoop = columnLoops[0];
  Num columns = b.of(problem.extents[columnLoop]);
  Num warpsPerSlab = divideUp(columns, kWarpColumns);
  auto getLine = [&](Num worker, const Layout &layout) {
    return ((worker / kWarpSize / warpsPerSlab) * kMmaSide) +
           getCoordinate(layout, 0, worker);
  };
  auto getColumn = [&](Num worker, const Layout &layout) {
    return (((worker / kWarpSize) % warpsPerSlab) * kWarpColumns) +
           getCoordinate(layout, 1, worker);
  };
  auto join = [&](Value lhs, Value rhs) { return combine(lhs, rhs); };
  auto finish = [&](Num band, Num worker, const Values &sums) {
    forEachVector(
        warp.acc, width,
        [&](int64_t down, int64_t right, ArrayRef<int64_t> registers) {
          Values loops(problem.extents.size());
          Num row = (band * height) + getLine(worker, warp.acc) + down;
          Num column = getColumn(worker, warp.acc) + right;
          loops[rowLoop] = row;
          loops[columnLoop] = column;
          b.when(column < columns, [&] {
            finishRun(row, loops,
                      llvm::map_to_vector(
                          registers, [&](int64_t reg) { return sums[reg]; }));
          });
        });
  };

  Value values = problem.values[sparse];
  auto loadBlock = [&](Num worker, Num block, Num slice) {
    Values fragment(warp.lhs.getNumRegisters());
    bool isKInner = format.levels[3].key.dim == summedDims[0];
    forEachVector(
        warp.lhs, isKInner ? 4 : 1,
        [&](int64_t down, int64_t right, ArrayRef<int64_t> registers) {
          Num line = getLine(worker, warp.lhs) + down;
          Num k = slice + getCoordinate(warp.lhs, 1, worker) + right;
          Num place = (block * (height * blockK)) +
                      (isKInner ? (line * blockK) + k : (k * height) + line);
          put(fragment, registers,
              kernel->load(values, place.value, std::ssize(registers)));
        });
    return kernel->pack(fragment);
  };
  auto loadDense = [&](Num worker, Num block, Num slice) {
    Values fragment(warp.rhs.getNumRegisters());
    Values loops(problem.extents.size());
    Num firstK = (b.at(pattern.coordinates[1], block) * blockK) + slice +
                 getCoordinate(warp.rhs, 0, worker);
    auto read = [&](Num column, int64_t) {
      loops[columnLoop] = column;
      return kernel->read(body.op->getOperand(dense),
                          b.apply(body.getMap(dense), loops));
    };
    forEachVector(
        warp.rhs, width,
        [&](int64_t down, int64_t right, ArrayRef<int64_t> registers) {
          loops[problem.loops[summedDims[0]]] = firstK + down;
          Num first =
              least(getColumn(worker, warp.rhs) + right, columns - width);
          put(fragment, registers, kernel->mapRun(first, width, read));
        });
    return kernel->pack(fragment);
  };
  Type element = getElementTypeOrSelf(values);
  StringRef instruction =
      getChip(body.op)
          .findInstruction(/*isAsync=*/false, element, element, sumType)
          ->name;
  auto multiplySlice = [&](Num worker, Num block, Num slice, Values sums) {
    Value lhs = loadBlock(worker, block, slice);
    Value rhs = loadDense(worker, block, slice);
    Value acc = kernel->pack(sums);
    acc = MmaOp::create(b, acc.getType(), instruction, lhs, rhs, acc);
    for (auto [reg, sum] : llvm::enumerate(sums))
      sum = vector::ExtractOp::create(b, acc, static_cast<int64_t>(reg));
    return sums;
  };
  int64_t held = warp.acc.getNumRegisters();
  auto foldBand = [&](Num, Num worker, Num first, Num end) {
    return b.loop(first, end, 1, Values(held, identity),
                  [&](Num block, const Values &sums) {
                    return b.loop(b.index(0), b.index(blockK), kMmaSide, sums,
                                  [&](Num slice, Values inner) {
                                    return multiplySlice(worker, block, slice,
                                                         std::move(inner));
                                  });
                  });
  };
  Num workers = warpsPerSlab * (height / kMmaSide * kWarpSize);
  tiles.launchWalkers(*kernel, {workers, held, identity, join, finish},
                      foldBand);
}
