// Refuses what Raddle cannot compile, at the op that is the cause.
//
// The source is checked for what would derail the input stage itself. The rest
// is checked once that stage has dropped dead code and rewritten what it can.

#include "Generics.h"

#include "raddle/Stages/Input/Passes.h"

#include "mlir/Dialect/Affine/IR/AffineOps.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Bufferization/Transforms/BufferViewFlowAnalysis.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SparseTensor/IR/SparseTensor.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/DialectResourceBlobManager.h"
#include "raddle/Core/Analysis/Buffers.h"
#include "raddle/Core/Builder/BufferTypes.h"
#include "raddle/Core/Dialect/Ops.h"
#include "raddle/Core/Dialect/UserSchedule.h"
#include "raddle/Core/Sparse/Format.h"
#include "raddle/Stages/Input/CheckAttributes.h"
#include "llvm/Support/CheckedArithmetic.h"

namespace mlir::raddle {
#define GEN_PASS_DEF_CHECKSOURCE
#define GEN_PASS_DEF_CHECKSUPPORTED
#include "raddle/Stages/Input/Passes.h.inc"
} // namespace mlir::raddle

using namespace mlir;
using namespace mlir::raddle;

// docs/input.md states these limits.
constexpr int64_t kMaxRegionDepth = 256;
constexpr int64_t kMaxRank = 32;
constexpr int64_t kMaxVectorElements = int64_t{1} << 16;
constexpr int64_t kMaxVectorPoints = int64_t{1} << 24;
constexpr int64_t kMaxTensorElements = int64_t{1} << 56;

/// Runs `check` on each type that `op` introduces, until one fails.
static LogicalResult checkTypes(Operation *op,
                                function_ref<LogicalResult(Type)> check) {
  SmallVector<Type> types(op->getResultTypes());
  if (auto function = dyn_cast<func::FuncOp>(op)) {
    llvm::append_range(types, function.getArgumentTypes());
    llvm::append_range(types, function.getResultTypes());
  }
  for (Region &region : op->getRegions())
    for (Block &block : region)
      llvm::append_range(types, block.getArgumentTypes());
  return success(
      llvm::all_of(types, [&](Type type) { return succeeded(check(type)); }));
}

static LogicalResult checkDialect(Operation *op) {
  static constexpr StringLiteral known[] = {
      "affine",       "arith",  "bufferization", "builtin", "cf",     "complex",
      "func",         "gpu",    "index",         "linalg",  "math",   "memref",
      "scf",          "tensor", "ml_program",    "tosa",    "vector", "ub",
      "sparse_tensor"};
  StringRef dialect = op->getName().getDialectNamespace();
  // A kernel may go down to the hardware. Its callers are not inlined yet.
  bool isLow = llvm::is_contained({"llvm", "nvgpu", "nvvm"}, dialect);
  if (isa<SortOp>(op) ||
      (op->isRegistered() && (isLow || llvm::is_contained(known, dialect))))
    return success();
  InFlightDiagnostic error = emitError(op->getLoc())
                             << "'" << op->getName() << "' is not supported";
  if (dialect == "stablehlo" || dialect == "mhlo" || dialect == "chlo")
    error << "; lower it first with "
             "'stablehlo-opt --stablehlo-legalize-to-linalg'";
  else if (dialect == "torch")
    error << "; lower it first with 'torch-mlir-opt "
             "--torch-backend-to-linalg-on-tensors-backend-pipeline'";
  else if (!llvm::is_contained(known, dialect))
    error << "; lower the '" << dialect << "' dialect to linalg first";
  return error;
}

static bool hasMoreElementsThan(ShapedType type, int64_t limit) {
  std::optional<int64_t> count = 1;
  for (int64_t size : type.getShape())
    if (count && size > 0)
      count = llvm::checkedMul(*count, size);
  return !count || *count > limit;
}

/// Whether only reductions read the op's large vectors, so that these are
/// iteration spaces, which need not exist.
static bool spansReductions(Operation *op) {
  auto isLarge = [](Value value) {
    auto type = dyn_cast<VectorType>(value.getType());
    return type && hasMoreElementsThan(type, kMaxVectorElements);
  };
  auto takesAnySize = [](Operation *user) {
    return isa<vector::BroadcastOp, vector::ContractionOp, vector::MaskOp,
               vector::MultiDimReductionOp, vector::TransposeOp,
               vector::YieldOp>(user) ||
           user->hasTrait<OpTrait::Elementwise>();
  };
  return llvm::any_of(op->getResults(), isLarge) &&
         (op->getNumRegions() == 0 || isa<vector::MaskOp>(op)) &&
         !isa<func::CallOp>(op) &&
         llvm::all_of(op->getUsers(), [&](Operation *user) {
           auto mask = dyn_cast<vector::MaskOp>(user);
           return takesAnySize(user) &&
                  !(mask && isa_and_present<vector::TransferWriteOp>(
                                mask.getMaskableOp()));
         });
}

static LogicalResult checkShape(Type type, Operation *op) {
  Location loc = op->getLoc();
  auto shaped = dyn_cast<ShapedType>(type);
  if (!shaped || !shaped.hasRank())
    return success();
  if (shaped.getRank() > kMaxRank)
    return emitError(loc) << "rank " << shaped.getRank()
                          << " is past the limit of " << kMaxRank;
  int64_t limit = !isa<VectorType>(type) ? kMaxTensorElements
                  : spansReductions(op)  ? kMaxVectorPoints
                                         : kMaxVectorElements;
  if (hasMoreElementsThan(shaped, limit))
    return emitError(loc) << type << " is past the limit of " << limit
                          << " elements";
  if (auto vector = dyn_cast<VectorType>(type); vector && vector.isScalable())
    return emitError(loc) << "the scalable " << type << " is not supported";
  if (isSparse(type))
    return Format::verify(type, loc);
  if (auto tensor = dyn_cast<RankedTensorType>(type))
    if (Attribute encoding = tensor.getEncoding(); !readSpace(encoding))
      return emitError(loc)
             << "the tensor encoding " << encoding << " is not supported";
  return success();
}

/// Such a conversion takes every integer to be signed.
static LogicalResult checkSigns(Operation *op) {
  if (!isa<sparse_tensor::ConvertOp>(op))
    return success();
  Type from = getElementTypeOrSelf(op->getOperand(0));
  Type to = getElementTypeOrSelf(op->getResult(0));
  bool keepsLowBits =
      from.isInteger() && to.isInteger() &&
      to.getIntOrFloatBitWidth() <= from.getIntOrFloatBitWidth();
  if (keepsLowBits || !(from.isUnsignedInteger() ||
                        (!from.isIntOrIndex() && to.isUnsignedInteger())))
    return success();
  return emitError(op->getLoc())
         << "'sparse_tensor.convert' has no unsigned conversion from " << from
         << " to " << to << "; use an op of arith on signless integers";
}

static LogicalResult checkSourceOp(Operation *op, int64_t depth) {
  Location loc = op->getLoc();
  if (depth > kMaxRegionDepth)
    return emitError(loc) << "regions nest past the limit of "
                          << kMaxRegionDepth;
  if (depth > 0 && isa<ModuleOp>(op))
    return emitError(loc) << "a module inside a module is not supported; "
                             "move its functions to the top";
  if (failed(checkDialect(op)) || failed(checkSigns(op)) ||
      failed(checkTypes(op, [&](Type type) { return checkShape(type, op); })))
    return failure();
  for (Region &region : op->getRegions())
    for (Operation &nested : region.getOps())
      if (failed(checkSourceOp(&nested, depth + 1)))
        return failure();
  return success();
}

static bool isSupportedElement(Type type) {
  if (auto complex = dyn_cast<ComplexType>(type))
    return isa<Float32Type, Float64Type>(complex.getElementType());
  if (auto integer = dyn_cast<IntegerType>(type))
    return integer.getWidth() >= 1 && integer.getWidth() <= 64;
  return isa<IndexType, Float16Type, BFloat16Type, Float32Type, Float64Type,
             Float8E4M3FNType, Float8E5M2Type>(type);
}

/// Folding takes it out of the kernel that it was written in.
static bool isKernelConstant(Operation *op) {
  return op->hasTrait<OpTrait::ConstantLike>() &&
         isa<LLVM::LLVMDialect>(op->getDialect()) &&
         llvm::all_of(op->getUsers(), isInDeviceCode);
}

static LogicalResult checkElementType(Type type, Operation *op) {
  // A hand-written kernel has pointers, fragments and buffers of vectors too.
  Type element = getElementTypeOrSelf(type);
  if (!element.isIntOrIndexOrFloat() &&
      !isa<ComplexType, MemRefType>(element) &&
      (isInDeviceCode(op) || isKernelConstant(op) ||
       op->hasAttr(kAnyBuffersAttr) ||
       op->getParentOfType<LLVM::LLVMFuncOp>() || isa<LLVM::LLVMFuncOp>(op)))
    return success();
  // A wide product may pass through a scalar i128, but is never stored.
  if (type.isInteger(128) || isSupportedElement(getElementTypeOrSelf(type)))
    return success();
  return emitError(op->getLoc()) << "the type " << type << " is not supported";
}

static bool isSupportedOp(Operation *op) {
  StringRef dialect = op->getName().getDialectNamespace();
  if (dialect == "linalg")
    return isa<linalg::GenericOp, linalg::IndexOp, linalg::YieldOp>(op);
  if (isKernelConstant(op))
    return true;
  if (llvm::is_contained({"llvm", "nvgpu", "nvvm"}, dialect) ||
      isa<UnrealizedConversionCastOp>(op))
    return op->getParentOfType<gpu::LaunchOp>() ||
           (isInDeviceCode(op) && dialect != "builtin") ||
           isa<LLVM::GlobalOp, LLVM::LLVMFuncOp>(op) ||
           op->getParentOfType<LLVM::LLVMFuncOp>();
  if (isa<gpu::LaunchOp>(op))
    return !isInDeviceCode(op);
  if (isa<gpu::PrintfOp>(op))
    return isInParallelRegion(op);
  if (dialect == "gpu")
    return isa<gpu::BarrierOp>(op) ||
           (isInDeviceCode(op) && !isa<gpu::WarpExecuteOnLane0Op>(op));
  if (dialect == "tosa" || dialect == "ml_program")
    return false;
  return !isa<tensor::BitcastOp, tensor::GatherOp, tensor::ScatterOp,
              tensor::RankOp, tensor::ReshapeOp, func::CallIndirectOp,
              func::ConstantOp, memref::DmaStartOp, affine::AffineDmaStartOp>(
      op);
}

/// An unranked value may only be made for a call to an external function.
static LogicalResult checkRanked(Operation *op) {
  auto function = dyn_cast<func::FuncOp>(op);
  if (isa<tensor::CastOp, memref::CastOp>(op) ||
      (function && function.isExternal()))
    return success();
  return checkTypes(op, [&](Type type) -> LogicalResult {
    if (isa<UnrankedTensorType, UnrankedMemRefType>(type))
      return emitError(op->getLoc())
             << "the unranked " << type << " is not supported";
    return success();
  });
}

static LogicalResult checkData(Attribute value, Location loc) {
  auto resource = dyn_cast_if_present<DenseResourceElementsAttr>(value);
  if (!resource)
    return success();
  DenseResourceElementsHandle handle = resource.getRawHandle();
  if (!handle.getBlob())
    return emitError(loc) << "the weights '" << handle.getKey()
                          << "' have no data: they were elided when the "
                             "program was printed; export it again in full";
  int64_t expected =
      resource.getNumElements() * getStorageBytes(resource.getElementType());
  auto actual = static_cast<int64_t>(handle.getBlob()->getData().size());
  if (actual != expected)
    return emitError(loc) << "the weights '" << handle.getKey() << "' have "
                          << actual << " bytes, but " << resource.getType()
                          << " needs " << expected;
  return success();
}

/// Callers own the buffers that they get, so any other would be copied, and
/// later writes through it would be lost.
static LogicalResult checkReturnedBuffers(func::FuncOp callee) {
  if (llvm::none_of(callee.getResultTypes(), llvm::IsaPred<BaseMemRefType>))
    return success();
  BufferViewFlowAnalysis flow(callee);
  WalkResult result = callee.walk([&](func::ReturnOp exit) -> WalkResult {
    DenseSet<Value> roots;
    for (Value buffer : exit.getOperands())
      if (isa<BaseMemRefType>(buffer.getType()) &&
          !roots.insert(getRootBuffer(buffer)).second)
        return emitError(exit.getLoc()) << "a function that cannot be inlined "
                                           "may return each memref only once";
    for (Value buffer : exit.getOperands())
      if (isa<BaseMemRefType>(buffer.getType()))
        for (Value source : flow.resolveReverse(buffer))
          if (source.getDefiningOp<memref::GetGlobalOp>() ||
              llvm::is_contained(callee.getArguments(), source))
            return emitError(exit.getLoc())
                   << "a function that cannot be inlined may return only "
                      "memrefs that it allocated";
    return success();
  });
  return failure(result.wasInterrupted());
}

static LogicalResult checkSupportedOp(Operation *op) {
  Location loc = op->getLoc();
  if (failed(checkRanked(op)))
    return failure();
  if (!isSupportedOp(op))
    return emitError(loc)
           << "'" << op->getName() << "' is not supported"
           << (isa<gpu::GPUDialect, LLVM::LLVMDialect, NVVM::NVVMDialect>(
                   op->getDialect()) &&
                       !isInDeviceCode(op)
                   ? " outside a kernel"
                   : "");
  if (failed(checkTypes(op,
                        [&](Type type) { return checkElementType(type, op); })))
    return failure();
  if (isa<SortOp>(op) &&
      (isInParallelRegion(op) || op->getParentOfType<linalg::GenericOp>()))
    return emitError(loc) << "a kernel cannot sort; sort all rows before it";
  if (isa<func::CallOp>(op) && op->getParentOfType<linalg::GenericOp>())
    return emitError(loc) << "a kernel cannot call a function that is "
                             "recursive or external; write it as a loop";
  if (auto constant = dyn_cast<arith::ConstantOp>(op))
    return checkData(constant.getValue(), loc);
  if (auto global = dyn_cast<memref::GlobalOp>(op))
    return checkData(global.getInitialValueAttr(), loc);
  return success();
}

namespace {
struct CheckSource : raddle::impl::CheckSourceBase<CheckSource> {
  void runOnOperation() override {
    if (failed(checkSourceOp(getOperation(), 0)) ||
        failed(checkAttributes(getOperation())))
      signalPassFailure();
    markAllAnalysesPreserved();
  }
};

struct CheckSupported : raddle::impl::CheckSupportedBase<CheckSupported> {
  void runOnOperation() override {
    SymbolTable symbols(getOperation());
    DenseSet<Attribute> callees;
    auto check = [&](Operation *op) -> WalkResult {
      if (auto call = dyn_cast<func::CallOp>(op);
          call && callees.insert(call.getCalleeAttr()).second)
        return checkReturnedBuffers(
            symbols.lookup<func::FuncOp>(call.getCallee()));
      return checkSupportedOp(op);
    };
    if (getOperation()->walk<WalkOrder::PreOrder>(check).wasInterrupted())
      signalPassFailure();
    markAllAnalysesPreserved();
  }
};
} // namespace
