// The driver copies only contiguous bytes. Any other copy becomes a call to a
// kernel of the plain route, one for each element type and rank.

#include "raddle/Stages/Planned/Passes.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "raddle/Core/Analysis/Buffers.h"
#include "raddle/Core/Chips/Chip.h"
#include "raddle/Core/Dialect/Raddle.h"

namespace mlir::raddle {
#define GEN_PASS_DEF_OUTLINESTRIDEDCOPIES
#include "raddle/Stages/Planned/Passes.h.inc"
} // namespace mlir::raddle

using namespace mlir;
using namespace mlir::raddle;

constexpr int64_t kWarps = 8;
constexpr int64_t kThreads = kWarps * kWarpSize;

/// Appends the flat buffer, the offset and the strides of `view`.
static void appendView(ImplicitLocOpBuilder &b, Value view,
                       SmallVectorImpl<Value> &operands) {
  auto layout = memref::ExtractStridedMetadataOp::create(b, view);
  Value zero = arith::ConstantIndexOp::create(b, 0);
  Value one = arith::ConstantIndexOp::create(b, 1);
  Value end = arith::AddIOp::create(b, layout.getOffset(), one);
  for (auto [size, stride] :
       llvm::zip(layout.getSizes(), layout.getStrides())) {
    Value reach =
        arith::MulIOp::create(b, arith::SubIOp::create(b, size, one), stride);
    end = arith::AddIOp::create(b, end, arith::MaxSIOp::create(b, reach, zero));
  }
  MemRefType flat = MemRefType::Builder(cast<MemRefType>(view.getType()))
                        .setShape(ShapedType::kDynamic)
                        .setLayout({});
  operands.push_back(memref::ReinterpretCastOp::create(
      b, flat, layout.getBaseBuffer(), b.getIndexAttr(0), OpFoldResult(end),
      OpFoldResult(b.getIndexAttr(1))));
  operands.push_back(layout.getOffset());
  llvm::append_range(operands, layout.getStrides());
}

/// Copies element number `point`. The views are as appendView gives them.
static void copyElement(ImplicitLocOpBuilder &b, Value point, ValueRange source,
                        ValueRange target, ValueRange sizes) {
  Value from = source[1];
  Value to = target[1];
  for (size_t dim = sizes.size(); dim-- > 0;) {
    Value index = point;
    if (dim > 0) {
      index = arith::RemUIOp::create(b, point, sizes[dim]);
      point = arith::DivUIOp::create(b, point, sizes[dim]);
    }
    from = arith::AddIOp::create(
        b, from, arith::MulIOp::create(b, index, source[2 + dim]));
    to = arith::AddIOp::create(
        b, to, arith::MulIOp::create(b, index, target[2 + dim]));
  }
  memref::StoreOp::create(b, memref::LoadOp::create(b, source[0], from),
                          target[0], to);
}

/// Its arguments are the source view, the target view and the sizes.
static func::FuncOp buildKernel(Location loc, FunctionType type, int64_t rank) {
  auto kernel = func::FuncOp::create(loc, "strided_copy", type);
  ImplicitLocOpBuilder b(loc, loc.getContext());
  kernel.setPrivate();
  kernel->setAttr(kKernelAttr, b.getUnitAttr());
  b.setInsertionPointToStart(kernel.addEntryBlock());
  ValueRange arguments = kernel.getArguments();
  ValueRange sizes = arguments.take_back(rank);

  Value points = sizes.front();
  for (Value size : sizes.drop_front())
    points = arith::MulIOp::create(b, points, size);
  Value threads = arith::ConstantIndexOp::create(b, kThreads);
  Value mostBlocks = arith::ConstantIndexOp::create(b, INT32_MAX);
  Value blocks = arith::MinUIOp::create(
      b, arith::CeilDivUIOp::create(b, points, threads), mostBlocks);
  Value step = arith::ConstantIndexOp::create(b, kThreads * INT32_MAX);
  auto grid =
      scf::ForallOp::create(b, ArrayRef(OpFoldResult(blocks)), ValueRange(),
                            b.getArrayAttr(b.getAttr<gpu::GPUBlockMappingAttr>(
                                gpu::MappingId::DimX)));
  grid->setAttr(kScheduleAttr,
                ScheduleAttr::get(b.getContext(), Route::Plain, kThreads,
                                  kWarps,
                                  /*stages=*/1, /*split=*/1, /*resident=*/false,
                                  /*divisor=*/1, /*index_bits=*/64));
  func::ReturnOp::create(b);

  b.setInsertionPointToStart(grid.getBody());
  Value first = arith::MulIOp::create(b, grid.getInductionVar(0), threads);
  first = arith::AddIOp::create(b, first,
                                gpu::ThreadIdOp::create(b, gpu::Dimension::x));
  auto loop = scf::ForOp::create(b, first, points, step);
  b.setInsertionPointToStart(loop.getBody());
  copyElement(b, loop.getInductionVar(), arguments.take_front(rank + 2),
              arguments.slice(rank + 2, rank + 2), sizes);
  return kernel;
}

/// Whether only its strides at run time say if it is dense.
static bool mayBeDense(Value buffer) {
  auto type = cast<MemRefType>(buffer.getType());
  return type.getRank() != 0 &&
         llvm::all_of(type.getStridesAndOffset().first, ShapedType::isDynamic);
}

/// Lets the driver copy where both sides turn out dense, and moves `b` to where
/// they are not.
static void copyIfDense(ImplicitLocOpBuilder &b, memref::CopyOp op) {
  if (!llvm::all_of(op->getOperands(), [](Value side) {
        return mayBeDense(side) ||
               isContiguous(cast<MemRefType>(side.getType()));
      }))
    return;
  Value isDense = arith::ConstantIntOp::create(b, 1, 1);
  SmallVector<Value, 2> rows;
  for (Value side : op->getOperands()) {
    auto view = memref::ExtractStridedMetadataOp::create(b, side);
    Value count = arith::ConstantIndexOp::create(b, 1);
    for (auto [size, stride] :
         llvm::reverse(llvm::zip_equal(view.getSizes(), view.getStrides()))) {
      isDense = arith::AndIOp::create(
          b, isDense,
          arith::CmpIOp::create(b, arith::CmpIPredicate::eq, stride, count));
      count = arith::MulIOp::create(b, count, size);
    }
    rows.push_back(memref::ReinterpretCastOp::create(
        b, side, OpFoldResult(view.getOffset()), ArrayRef<OpFoldResult>(count),
        ArrayRef<OpFoldResult>(b.getIndexAttr(1))));
  }
  auto branch = scf::IfOp::create(b, isDense, /*withElseRegion=*/true);
  b.setInsertionPoint(branch.thenYield());
  memref::CopyOp::create(b, rows[0], rows[1]);
  b.setInsertionPoint(branch.elseYield());
}

static bool needsKernel(memref::CopyOp op) {
  auto source = dyn_cast<MemRefType>(op.getSource().getType());
  auto target = dyn_cast<MemRefType>(op.getTarget().getType());
  return source && target && source.isStrided() && target.isStrided() &&
         !(isContiguous(source) && isContiguous(target)) && !isInDeviceCode(op);
}

namespace {
struct OutlineStridedCopies
    : raddle::impl::OutlineStridedCopiesBase<OutlineStridedCopies> {
  void runOnOperation() override {
    SmallVector<memref::CopyOp> copies;
    getOperation().walk([&](memref::CopyOp op) {
      if (needsKernel(op))
        copies.push_back(op);
    });
    if (copies.empty())
      return markAllAnalysesPreserved();

    SymbolTable symbols(getOperation());
    DenseMap<Type, func::FuncOp> kernels;
    for (memref::CopyOp op : copies) {
      ImplicitLocOpBuilder b(op.getLoc(), op);
      copyIfDense(b, op);
      SmallVector<Value> operands;
      appendView(b, op.getSource(), operands);
      appendView(b, op.getTarget(), operands);
      int64_t rank = cast<MemRefType>(op.getSource().getType()).getRank();
      for (int64_t dim = 0; dim < rank; ++dim)
        operands.push_back(memref::DimOp::create(b, op.getSource(), dim));
      FunctionType type = b.getFunctionType(ValueRange(operands), {});
      func::FuncOp &kernel = kernels[type];
      if (!kernel) {
        kernel = buildKernel(op.getLoc(), type, rank);
        symbols.insert(kernel);
      }
      func::CallOp::create(b, kernel, operands);
      op.erase();
    }
  }
};
} // namespace
