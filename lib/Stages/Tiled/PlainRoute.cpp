// The plain route: one thread for each independent point of a linalg.generic,
// which runs the other loops in their order, on the body as it was written.

#include "TileEmitter.h"

#include "mlir/Dialect/Affine/Utils.h"
#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "mlir/Dialect/Bufferization/IR/Bufferization.h"
#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/Dialect/UB/IR/UBOps.h"
#include "mlir/IR/IRMapping.h"
#include "mlir/IR/Matchers.h"

using namespace mlir;
using namespace mlir::raddle;
using Values = SmallVector<Value>;

namespace {
class PlainTiler {
public:
  explicit PlainTiler(func::FuncOp kernel);
  void run();

private:
  Value constant(int64_t value) {
    return arith::ConstantIndexOp::create(b, value);
  }
  Values loop(Value first, Value end, Value step, ValueRange inits,
              function_ref<Values(Value, Values)> body);
  Values forEachPoint(ArrayRef<Value> counts, ValueRange dests,
                      function_ref<Values(Values, Values)> body);
  Value read(Value tensor, ValueRange index);
  Values indexOf(OpOperand &operand) {
    return *affine::expandAffineMap(b, b.getLoc(),
                                    op.getMatchingIndexingMap(&operand), loops);
  }
  Values runSerialLoops(ArrayRef<unsigned> serial, Values accumulators);
  Values runBody(Values accumulators);

  func::FuncOp kernel;
  linalg::GenericOp op;
  ImplicitLocOpBuilder b;
  Values counts, loops;
  SmallVector<unsigned> parallelLoops, serialLoops;
  /// Whether each thread owns exactly one element of each result.
  bool ownsOneElement = true;
};
} // namespace

PlainTiler::PlainTiler(func::FuncOp kernel)
    : kernel(kernel), op(*kernel.getOps<linalg::GenericOp>().begin()),
      b(op.getLoc(), op) {
  counts.resize(op.getNumLoops());
  for (auto [number, count] : llvm::enumerate(counts)) {
    count = emitTripCount(b, op, number);
    // Points that differ in a loop that indexes every result never collide.
    AffineExpr own = b.getAffineDimExpr(number);
    bool isParallel =
        llvm::all_of(op.getDpsInitsMutable(), [&, own](OpOperand &init) {
          return llvm::is_contained(
              op.getMatchingIndexingMap(&init).getResults(), own);
        });
    (isParallel ? parallelLoops : serialLoops).push_back(number);
  }
  for (OpOperand &init : op.getDpsInitsMutable())
    ownsOneElement &= op.getMatchingIndexingMap(&init).getNumResults() ==
                      parallelLoops.size();
}

Values PlainTiler::loop(Value first, Value end, Value step, ValueRange inits,
                        function_ref<Values(Value, Values)> body) {
  auto loop =
      scf::ForOp::create(b, first, end, step, inits,
                         [](OpBuilder &, Location, Value, ValueRange) {});
  OpBuilder::InsertionGuard guard(b);
  b.setInsertionPointToStart(loop.getBody());
  scf::YieldOp::create(
      b, body(loop.getInductionVar(),
              llvm::to_vector_of<Value>(loop.getRegionIterArgs())));
  return loop.getResults();
}

Values PlainTiler::forEachPoint(ArrayRef<Value> counts, ValueRange dests,
                                function_ref<Values(Values, Values)> body) {
  ScheduleAttr schedule = getSchedule(kernel);
  Value points = constant(1);
  for (Value count : counts)
    points = b.createOrFold<arith::MulIOp>(points, count);
  Value threads = constant(schedule.getWarps() * 32);
  Value blocks = b.createOrFold<arith::MinUIOp>(
      b.createOrFold<arith::CeilDivUIOp>(points, threads), constant(INT32_MAX));
  Value stride = b.createOrFold<arith::MulIOp>(
      b.createOrFold<arith::MaxUIOp>(blocks, constant(1)), threads);
  return createBlockForall(
             b, blocks, dests, schedule,
             [&](Value block, const Values &outs) {
               Value first = arith::MulIOp::create(b, block, threads);
               first = arith::AddIOp::create(
                   b, first, gpu::ThreadIdOp::create(b, gpu::Dimension::x));
               return loop(
                   first, points, stride, outs,
                   [&](Value point, Values carried) {
                     Values index(counts.size());
                     for (size_t dim = counts.size(); dim-- > 1;) {
                       index[dim] =
                           arith::RemUIOp::create(b, point, counts[dim]);
                       point = arith::DivUIOp::create(b, point, counts[dim]);
                     }
                     if (!index.empty())
                       index[0] = point;
                     return body(index, std::move(carried));
                   });
             })
      ->getResults();
}

/// Reads an element. An empty or splat tensor needs no memory for that.
Value PlainTiler::read(Value tensor, ValueRange index) {
  Type type = getElementTypeOrSelf(tensor);
  if (tensor.getDefiningOp<tensor::EmptyOp>())
    return ub::PoisonOp::create(b, type);
  if (SplatElementsAttr splat;
      type.isIntOrIndexOrFloat() && matchPattern(tensor, m_Constant(&splat)))
    return arith::ConstantOp::create(b, splat.getSplatValue<TypedAttr>());
  return tensor::ExtractOp::create(b, tensor, index);
}

Values PlainTiler::runBody(Values accumulators) {
  auto placeOf = [&](OpOperand &init) {
    return ownsOneElement ? Values() : indexOf(init);
  };
  IRMapping mapping;
  for (OpOperand *input : op.getDpsInputOperands())
    if (op.payloadUsesValueFromOperand(input))
      mapping.map(op.getMatchingBlockArgument(input),
                  op.isScalar(input) ? input->get()
                                     : read(input->get(), indexOf(*input)));
  for (auto [init, accumulator] :
       llvm::zip_equal(op.getDpsInitsMutable(), accumulators))
    mapping.map(op.getMatchingBlockArgument(&init),
                read(accumulator, placeOf(init)));

  for (Operation &inner : op.getBody()->without_terminator())
    b.clone(inner, mapping);
  b.getBlock()->walk([&](linalg::IndexOp index) {
    for (OpOperand &yielded : op.getBody()->getTerminator()->getOpOperands())
      if (mapping.lookupOrNull(yielded.get()) == index)
        mapping.map(yielded.get(), loops[index.getDim()]);
    index.replaceAllUsesWith(loops[index.getDim()]);
    index.erase();
  });
  for (auto [init, accumulator, yielded] :
       llvm::zip_equal(op.getDpsInitsMutable(), accumulators,
                       op.getBody()->getTerminator()->getOperands()))
    accumulator = tensor::InsertOp::create(b, mapping.lookupOrDefault(yielded),
                                           accumulator, placeOf(init));
  return accumulators;
}

Values PlainTiler::runSerialLoops(ArrayRef<unsigned> serial,
                                  Values accumulators) {
  if (serial.empty())
    return runBody(std::move(accumulators));
  Value first = constant(0);
  return loop(first, counts[serial.front()], constant(1), accumulators,
              [&](Value step, Values carried) {
                loops[serial.front()] = step;
                return runSerialLoops(serial.drop_front(), std::move(carried));
              });
}

void PlainTiler::run() {
  Values dests(kernel.getArguments().take_back(op->getNumResults()));
  if (!ownsOneElement) {
    // The results are updated where they lie, and not all of them need be.
    for (auto [init, dest] : llvm::zip_equal(op.getOutputs(), dests)) {
      Values shape = getValueOrCreateConstantIndexOp(
          b, b.getLoc(), tensor::getMixedSizes(b, b.getLoc(), dest));
      dest = forEachPoint(
          shape, dest, [&](const Values &index, const Values &outs) -> Values {
            return {
                tensor::InsertOp::create(b, read(init, index), outs[0], index)};
          })[0];
    }
  }

  Values parallelCounts = llvm::map_to_vector(
      parallelLoops, [&](unsigned loop) { return counts[loop]; });
  dests = forEachPoint(
      parallelCounts, dests, [&](const Values &point, Values outs) {
        loops.assign(op.getNumLoops(), constant(0));
        for (auto [number, position] : llvm::zip_equal(parallelLoops, point))
          loops[number] = position;
        if (!ownsOneElement)
          return runSerialLoops(serialLoops, std::move(outs));

        auto space = gpu::AddressSpaceAttr::get(b.getContext(),
                                                gpu::AddressSpace::Private);
        SmallVector<Values> places;
        Values accumulators;
        for (OpOperand &init : op.getDpsInitsMutable()) {
          Value start = read(init.get(), places.emplace_back(indexOf(init)));
          Value cell = bufferization::AllocTensorOp::create(
              b, RankedTensorType::get({}, start.getType(), space),
              ValueRange());
          accumulators.push_back(
              tensor::InsertOp::create(b, start, cell, ValueRange()));
        }
        accumulators = runSerialLoops(serialLoops, accumulators);
        for (auto [out, accumulator, place] :
             llvm::zip_equal(outs, accumulators, places))
          out = tensor::InsertOp::create(b, read(accumulator, {}), out, place);
        return outs;
      });

  kernel.front().getTerminator()->setOperands(dests);
  for (Operation &old :
       llvm::make_early_inc_range(llvm::reverse(kernel.front())))
    if (&old == op || isa<bufferization::MaterializeInDestinationOp>(old) ||
        (old.getNumRegions() == 0 && isOpTriviallyDead(&old)))
      old.erase();
}

void raddle::tilePlain(func::FuncOp kernel) { PlainTiler(kernel).run(); }
