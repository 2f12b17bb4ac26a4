// Products of block-sparse matrices with dense ones, on `mma.sync`.

#include "Reducer.h"

#include "mlir/Dialect/LLVMIR/NVVMDialect.h"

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
  if (!product || !chip.findInstruction("mma.m16n8k16.f16") || !isBlocked() ||
      !sumType.isF32() || fold.identity || columnLoops.size() != 1 ||
      !innerLoops.empty() || pattern.format.getBlockSize(0) % kMmaSide != 0 ||
      pattern.format.getBlockSize(1) % kMmaSide != 0)
    return std::nullopt;
  auto lhs = dyn_cast<BlockArgument>(stripWidening(product.getLhs()));
  auto rhs = dyn_cast<BlockArgument>(stripWidening(product.getRhs()));
  Block *own = body.op.getBody();
  if (!lhs || !rhs || lhs.getOwner() != own || rhs.getOwner() != own ||
      lhs.getType() != rhs.getType() ||
      !isa<Float16Type, BFloat16Type>(lhs.getType()))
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

/// Here a row is a row of blocks, and a warp has 16 of its lines by 32 columns.
/// Depth and columns are renumbered, so that a thread's part of each operand
/// and of the result lies in runs.
void Reducer::launchTensorCores(Tiles &tiles, int64_t width, unsigned sparse,
                                unsigned dense) {
  constexpr int64_t warpColumns = kMmaColumns * kMmaRepeats;
  constexpr int64_t ownColumns = 2 * kMmaRepeats;
  const Format &format = pattern.format;
  int64_t height = format.getBlockSize(rowDims[0]);
  int64_t depth = format.getBlockSize(summedDims[0]);
  unsigned rowLoop = problem.loops[rowDims[0]];
  unsigned columnLoop = columnLoops[0];
  Num columns = b.of(problem.extents[columnLoop]);
  Num warpsPerSlab = divideUp(columns, warpColumns);
  struct Lane {
    Num line, firstColumn, group, member;
  };
  auto getLane = [&](Num worker) -> Lane {
    Num warp = worker / kWarpSize;
    Num group = (worker % kWarpSize) / 4;
    return {((warp / warpsPerSlab) * kMmaSide) + group,
            (warp % warpsPerSlab) * warpColumns, group, worker % 4};
  };
  auto join = [&](Value lhs, Value rhs) { return combine(lhs, rhs); };
  auto finish = [&](Num band, Num worker, const Values &sums) {
    Lane lane = getLane(worker);
    for (int64_t first = 0; first < 2 * ownColumns; first += width) {
      Values loops(problem.extents.size());
      Num row = (band * height) + lane.line + (first / ownColumns * 8);
      Num column =
          lane.firstColumn + (lane.member * ownColumns) + (first % ownColumns);
      loops[rowLoop] = row;
      loops[columnLoop] = column;
      b.when(column < columns, [&] {
        finishRun(row, loops,
                  llvm::to_vector(ArrayRef(sums).slice(first, width)));
      });
    }
  };

  Value values = problem.values[sparse];
  bool isHalf = getElementTypeOrSelf(values).isF16();
  auto makeWord = [&](Value low, Value high) -> Value {
    Value pair = kernel->pack({low, high});
    return isHalf ? pair : LLVM::BitcastOp::create(b, b.getI32Type(), pair);
  };
  auto multiplySlice = [&](const Lane &lane, Num block, Num slice,
                           Values sums) {
    Num firstDepth = slice + (lane.member * 4);
    std::array<Values, 2> lines;
    for (auto [half, elements] : llvm::enumerate(lines)) {
      Num line = lane.line + (half * 8);
      Num base = block * (height * depth);
      if (format.levels[3].key.dim == summedDims[0])
        elements =
            kernel->load(values, (base + (line * depth) + firstDepth).value, 4);
      for (int64_t step = elements.size(); step < 4; ++step)
        elements.push_back(kernel->load(
            values, (base + ((firstDepth + step) * height) + line).value,
            1)[0]);
    }
    std::array<Values, 4> factors;
    Values loops(problem.extents.size());
    for (auto [step, elements] : llvm::enumerate(factors)) {
      loops[problem.loops[summedDims[0]]] =
          (b.at(pattern.coordinates[1], block) * depth) + firstDepth + step;
      for (int64_t first = 0; first < kMmaRepeats; first += width)
        llvm::append_range(
            elements,
            kernel->mapRun(
                least(lane.firstColumn + (lane.group * kMmaRepeats) + first,
                      columns - width),
                width, [&](Num column, int64_t) {
                  loops[columnLoop] = column;
                  return kernel->read(body.op->getOperand(dense),
                                      b.apply(body.getMap(dense), loops));
                }));
    }
    Values lhs;
    for (int64_t word = 0; word < 4; ++word)
      lhs.push_back(
          makeWord(lines[word % 2][word & 2], lines[word % 2][(word & 2) + 1]));
    auto kind = isHalf ? NVVM::MMATypes::f16 : NVVM::MMATypes::bf16;
    for (int64_t repeat = 0; repeat < kMmaRepeats; ++repeat) {
      Values rhs = {makeWord(factors[0][repeat], factors[1][repeat]),
                    makeWord(factors[2][repeat], factors[3][repeat])};
      Values patch;
      for (int64_t number = 0; number < 4; ++number)
        patch.push_back(sums[(number * kMmaRepeats) + repeat]);
      Value result = NVVM::MmaOp::create(
          b,
          LLVM::LLVMStructType::getLiteral(b.getContext(),
                                           SmallVector<Type>(4, sumType)),
          lhs, rhs, patch, ArrayRef<int64_t>{kMmaSide, kMmaColumns, kMmaSide},
          std::nullopt, std::nullopt, std::array{kind, kind},
          std::array{NVVM::MMALayout::row, NVVM::MMALayout::col});
      for (int64_t number = 0; number < 4; ++number)
        sums[(number * kMmaRepeats) + repeat] =
            LLVM::ExtractValueOp::create(b, result, number);
    }
    return sums;
  };
  auto foldBand = [&](Num, Num worker, Num first, Num end) {
    Lane lane = getLane(worker);
    return b.loop(first, end, 1, Values(2 * ownColumns, identity),
                  [&](Num block, const Values &sums) {
                    return b.loop(b.index(0), b.index(depth), kMmaSide, sums,
                                  [&](Num slice, Values inner) {
                                    return multiplySlice(lane, block, slice,
                                                         std::move(inner));
                                  });
                  });
  };
  Num workers = warpsPerSlab * (height / kMmaSide * kWarpSize);
  tiles.launchWalkers(
      *kernel, {workers, 2 * ownColumns, identity, join, finish}, foldBand);
}
