// A function that the program only declares runs on the host, so it gets its
// buffers as copies that the host can reach, and the work before it is done.

#include "raddle/Core/Analysis/Buffers.h"
#include "raddle/Core/Dialect/UserSchedule.h"
#include "raddle/Stages/Launch/Passes.h"

namespace mlir::raddle {
#define GEN_PASS_DEF_STAGEEXTERNALCALLS
#include "raddle/Stages/Launch/Passes.h.inc"
} // namespace mlir::raddle

using namespace mlir;
using namespace mlir::raddle;

namespace {
/// A buffer that is passed, as a view of its base.
struct Passed {
  OpOperand *use;
  memref::ExtractStridedMetadataOp view;
  bool isWritten;
};
} // namespace

/// The elements from the start of the view's base to behind its last.
static Value countSpan(ImplicitLocOpBuilder &b,
                       memref::ExtractStridedMetadataOp view) {
  Value zero = arith::ConstantIndexOp::create(b, 0);
  Value one = arith::ConstantIndexOp::create(b, 1);
  Value end = arith::AddIOp::create(b, view.getOffset(), one);
  for (auto [size, stride] :
       llvm::zip_equal(view.getSizes(), view.getStrides())) {
    Value reach =
        arith::MulIOp::create(b, arith::SubIOp::create(b, size, one), stride);
    end = arith::AddIOp::create(b, end, arith::MaxSIOp::create(b, reach, zero));
  }
  for (Value size : view.getSizes())
    end = arith::SelectOp::create(
        b, arith::CmpIOp::create(b, arith::CmpIPredicate::eq, size, zero), zero,
        end);
  return end;
}

/// The views of one buffer share a copy, in managed memory.
static void stage(func::CallOp call, MutableArrayRef<Passed> views) {
  ImplicitLocOpBuilder b(call.getLoc(), call);
  Value length = arith::ConstantIndexOp::create(b, 0);
  for (const Passed &passed : views)
    length = arith::MaxSIOp::create(b, length, countSpan(b, passed.view));
  Value base = views.front().view.getBaseBuffer();
  MemRefType row = MemRefType::Builder(cast<MemRefType>(base.getType()))
                       .setShape(ShapedType::kDynamic);
  Value span = memref::ReinterpretCastOp::create(
      b, row, base, b.getIndexAttr(0), OpFoldResult(length),
      OpFoldResult(b.getIndexAttr(1)));
  Value copy = gpu::AllocOp::create(
                   b, MemRefType(MemRefType::Builder(row).setMemorySpace({})),
                   Type(), ValueRange(), length, ValueRange(),
                   /*hostShared=*/true)
                   .getMemref();
  gpu::MemcpyOp::create(b, Type(), ValueRange(), copy, span);
  Value whole = memref::MemorySpaceCastOp::create(b, row, copy);
  for (auto [use, view, isWritten] : views) {
    auto type = cast<MemRefType>(view.getSource().getType());
    auto [strides, offset] = type.getStridesAndOffset();
    auto mix = [&](ArrayRef<int64_t> known, ValueRange all) {
      return llvm::map_to_vector(llvm::zip_equal(known, all),
                                 [&](auto own) -> OpFoldResult {
                                   if (ShapedType::isDynamic(std::get<0>(own)))
                                     return std::get<1>(own);
                                   return b.getIndexAttr(std::get<0>(own));
                                 });
    };
    Value part = memref::ReinterpretCastOp::create(
        b, type, whole, mix(offset, view.getOffset()).front(),
        mix(type.getShape(), view.getSizes()), mix(strides, view.getStrides()));
    use->set(b.createOrFold<memref::CastOp>(use->get().getType(), part));
  }

  b.setInsertionPointAfter(call);
  if (llvm::any_of(views,
                   [](const Passed &passed) { return passed.isWritten; }))
    gpu::MemcpyOp::create(b, Type(), ValueRange(), span, copy);
  gpu::DeallocOp::create(b, Type(), ValueRange(), copy);
}

static LogicalResult stageBuffers(func::CallOp call, func::FuncOp callee) {
  ImplicitLocOpBuilder b(call.getLoc(), call);
  llvm::MapVector<Value, SmallVector<Passed>> byBuffer;
  for (OpOperand &use : call->getOpOperands()) {
    Value buffer = use.get();
    unsigned number = use.getOperandNumber();
    if (!isGlobalBuffer(buffer.getType()))
      continue;
    if (callee.getArgAttr(number, kOnDeviceAttr)) {
      gpu::WaitOp::create(b, Type(), ValueRange());
      continue;
    }
    if (auto cast = buffer.getDefiningOp<memref::CastOp>())
      buffer = cast.getSource();
    auto type = dyn_cast<MemRefType>(buffer.getType());
    if (!type || !type.isStrided())
      return emitError(call.getLoc())
             << "an external function cannot be passed this "
             << buffer.getType();
    auto access = callee.getArgAttrOfType<StringAttr>(
        number, bufferization::BufferizationDialect::kBufferAccessAttrName);
    byBuffer[isAligned(buffer) ? getRootBuffer(buffer) : buffer].push_back(
        {&use, memref::ExtractStridedMetadataOp::create(b, buffer),
         !access || access.strref().contains("write")});
  }
  for (SmallVector<Passed> &views : llvm::make_second_range(byBuffer))
    stage(call, views);
  return success();
}

/// What a kernel prints appears when the host waits for it.
static void keepPrintsInOrder(ModuleOp module, const SymbolTable &symbols) {
  if (!module.walk([](gpu::PrintfOp) { return WalkResult::interrupt(); })
           .wasInterrupted())
    return;
  module.walk([&](Operation *op) {
    auto call = dyn_cast<func::CallOp>(op);
    if ((call ? symbols.lookup<func::FuncOp>(call.getCallee()).isExternal()
              : op->getName().getStringRef() == "vector.print") &&
        !isInDeviceCode(op)) {
      OpBuilder builder(op);
      gpu::WaitOp::create(builder, op->getLoc(), Type(), ValueRange());
    }
  });
}

namespace {
struct StageExternalCalls
    : raddle::impl::StageExternalCallsBase<StageExternalCalls> {
  void runOnOperation() override {
    SymbolTable symbols(getOperation());
    keepPrintsInOrder(getOperation(), symbols);
    auto visit = [&](func::CallOp call) -> WalkResult {
      auto callee = symbols.lookup<func::FuncOp>(call.getCallee());
      return callee.isExternal() && !isInDeviceCode(call)
                 ? stageBuffers(call, callee)
                 : success();
    };
    if (getOperation().walk(visit).wasInterrupted())
      signalPassFailure();
  }
};
} // namespace
