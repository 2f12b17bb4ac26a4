// Runs the linalg ops and vector contractions of a host program as kernels.
//
// The phases: restate each op on tensors, in a function of a new module; take
// that module through the stages; call the functions, with copies around them.

#include "Runner.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/Dialect/Utils/StructuredOpsUtils.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "mlir/IR/IRMapping.h"
#include "mlir/IR/Matchers.h"
#include "mlir/Pass/PassManager.h"
#include "mlir/Transforms/RegionUtils.h"
#include "raddle/Core/Chips/Chip.h"
#include "raddle/Stages/Input/CheckAttributes.h"
#include "raddle/Stages/Input/Passes.h"
#include "raddle/Tools/Driver/Compilation.h"

using namespace mlir;
using namespace mlir::raddle;
using linalg::LinalgOp;

namespace {
struct Offload {
  Operation *op;
  StringAttr function;
  /// What the op reads or writes, constants aside.
  SetVector<Value> operands;
};
} // namespace

/// Filling, copying and a single vector's arithmetic would cost more in
/// transfers than they do on the host.
static bool isHeavy(Operation *op) {
  if (auto mask = dyn_cast<vector::MaskOp>(op))
    return isa_and_present<vector::ContractionOp>(mask.getMaskableOp());
  if (isa<vector::ContractionOp>(op))
    return !isa<vector::MaskOp>(op->getParentOp()) &&
           !op->getParentOfType<LinalgOp>();
  return isa<LinalgOp>(op) && !isa<linalg::FillOp, linalg::CopyOp>(op);
}

/// The buffers that the op writes.
static ValueRange getInits(Operation *op) {
  auto structured = dyn_cast<LinalgOp>(op);
  return structured ? ValueRange(structured.getDpsInits()) : ValueRange();
}

static SetVector<Value> getOperandsAndCaptures(Operation *op) {
  SetVector<Value> values(op->operand_begin(), op->operand_end());
  getUsedValuesDefinedAbove(op->getRegions(), values);
  return values;
}

static bool isDeviceType(Type type) {
  if (auto memref = dyn_cast<MemRefType>(type))
    type = memref.getElementType();
  if (auto complex = dyn_cast<ComplexType>(type))
    return isa<Float32Type, Float64Type>(complex.getElementType());
  if (isa<FloatType>(type))
    return isa<Float16Type, BFloat16Type, Float32Type, Float64Type,
               Float8E4M3FNType, Float8E5M2Type>(type);
  return isArrayElement(type);
}

/// Warns if the op has to stay on the host.
static bool canOffload(Operation *op) {
  bool isLinalg = isa<LinalgOp>(op);
  for (Value value : getOperandsAndCaptures(op)) {
    auto vector = dyn_cast<VectorType>(value.getType());
    if (isDeviceType(vector && !isLinalg && !vector.isScalable()
                         ? vector.getElementType()
                         : value.getType()))
      continue;
    op->emitWarning() << "this runs on the host, since it uses "
                      << value.getType();
    return false;
  }
  if (!isLinalg)
    return true;
  WalkResult body = op->getRegion(0).walk([&](Operation *nested) {
    if (isa<memref::LoadOp, memref::DimOp, linalg::IndexOp, linalg::YieldOp>(
            nested) ||
        llvm::is_contained(
            {"affine", "arith", "cf", "complex", "index", "math", "scf"},
            nested->getName().getDialectNamespace()))
      return WalkResult::advance();
    op->emitWarning() << "this runs on the host, since its body holds '"
                      << nested->getName() << "'";
    return WalkResult::interrupt();
  });
  return !body.wasInterrupted();
}

static Type getTensorType(Type type) {
  auto memref = dyn_cast<MemRefType>(type);
  return memref
             ? RankedTensorType::get(memref.getShape(), memref.getElementType())
             : type;
}

static void readTensorsInstead(Operation *op) {
  OpBuilder builder(op);
  if (isa<memref::LoadOp>(op))
    op->replaceAllUsesWith(
        tensor::ExtractOp::create(builder, op->getLoc(), op->getOperand(0),
                                  op->getOperands().drop_front()));
  else if (isa<memref::DimOp>(op))
    op->replaceAllUsesWith(tensor::DimOp::create(
        builder, op->getLoc(), op->getOperand(0), op->getOperand(1)));
  else
    return;
  op->erase();
}

static Offload restateOnTensors(Operation *op, SymbolTable &functions) {
  Offload offload{op, {}, getOperandsAndCaptures(op)};
  SmallVector<Operation *> constants;
  offload.operands.remove_if([&](Value value) {
    bool isConstant = matchPattern(value, m_Constant());
    if (isConstant)
      constants.push_back(value.getDefiningOp());
    return isConstant;
  });

  ImplicitLocOpBuilder builder(op->getLoc(), op->getContext());
  ValueRange operands = offload.operands.getArrayRef();
  TypeRange results =
      isa<LinalgOp>(op) ? TypeRange(getInits(op)) : TypeRange(op->getResults());
  auto function = func::FuncOp::create(
      builder, op->getName().stripDialect(),
      builder.getFunctionType(
          llvm::map_to_vector(operands.getTypes(), getTensorType),
          llvm::map_to_vector(results, getTensorType)));
  offload.function = functions.insert(function);
  builder.setInsertionPointToStart(function.addEntryBlock());

  IRMapping mapping;
  mapping.map(operands, function.getArguments());
  for (Operation *constant : constants)
    builder.clone(*constant, mapping);
  Operation *onBuffers = builder.clone(*op, mapping);
  onBuffers->walk(readTensorsInstead);
  Operation *restated = clone(builder, onBuffers, function.getResultTypes(),
                              onBuffers->getOperands());
  onBuffers->erase();
  func::ReturnOp::create(builder, restated->getResults());
  return offload;
}

static SmallVector<Value> getDynamicSizes(ImplicitLocOpBuilder &builder,
                                          Value buffer) {
  SmallVector<Value> sizes;
  auto type = cast<MemRefType>(buffer.getType());
  for (int64_t dim = 0; dim < type.getRank(); ++dim)
    if (type.isDynamicDim(dim))
      sizes.push_back(memref::DimOp::create(builder, buffer, dim));
  return sizes;
}

/// The driver copies only contiguous buffers, so a view goes through one.
static void transfer(ImplicitLocOpBuilder &builder, Value host, Value device,
                     bool toDevice) {
  auto type = cast<MemRefType>(host.getType());
  Value staged = host;
  if (!type.getLayout().isIdentity())
    staged = memref::AllocOp::create(
        builder, MemRefType::get(type.getShape(), type.getElementType()),
        getDynamicSizes(builder, host));
  if (toDevice && staged != host)
    memref::CopyOp::create(builder, host, staged);
  gpu::MemcpyOp::create(builder, Type(), ValueRange(),
                        toDevice ? device : staged, toDevice ? staged : device);
  if (!toDevice && staged != host)
    memref::CopyOp::create(builder, staged, host);
  if (staged != host)
    memref::DeallocOp::create(builder, staged);
}

static void callInstead(Offload &offload, func::FuncOp function) {
  ImplicitLocOpBuilder builder(offload.op->getLoc(), offload.op);
  SmallVector<Value> arguments;
  for (auto [operand, type] :
       llvm::zip_equal(offload.operands, function.getArgumentTypes())) {
    arguments.push_back(operand);
    if (!isa<MemRefType>(type))
      continue;
    arguments.back() =
        gpu::AllocOp::create(builder, type, Type(), ValueRange(),
                             getDynamicSizes(builder, operand), ValueRange())
            .getMemref();
    transfer(builder, operand, arguments.back(), /*toDevice=*/true);
  }
  ValueRange results =
      func::CallOp::create(builder, function, arguments).getResults();
  for (auto [init, result] : llvm::zip(getInits(offload.op), results))
    transfer(builder, init, result, /*toDevice=*/false);
  llvm::append_range(arguments, results);
  for (Value value : arguments)
    if (isa<MemRefType>(value.getType()))
      gpu::DeallocOp::create(builder, Type(), ValueRange(), value);
  offload.op->replaceAllUsesWith(
      results.take_front(offload.op->getNumResults()));
  offload.op->erase();
}

bool raddle::hasOpsToOffload(ModuleOp module) {
  auto find = [](Operation *op) {
    return isHeavy(op) ? WalkResult::interrupt() : WalkResult::advance();
  };
  return module.walk(find).wasInterrupted();
}

/// The host's buffers are managed memory, which kernels see as global.
static void passAsGlobal(func::CallOp call, func::FuncOp function) {
  ImplicitLocOpBuilder builder(call.getLoc(), call);
  for (auto [use, type] :
       llvm::zip_equal(call->getOpOperands(), function.getArgumentTypes()))
    if (use.get().getType() != type)
      use.set(UnrealizedConversionCastOp::create(builder, type, use.get())
                  .getResult(0));
}

LogicalResult raddle::offloadHeavyOps(ModuleOp module, ModuleOp device,
                                      const CompileOptions &options) {
  module.getContext()->loadDialect<gpu::GPUDialect, tensor::TensorDialect>();
  // A quotient and the floor that reads it part ways here.
  PassManager passes(module.getContext());
  passes.addPass(createMarkRoundings());
  if (failed(passes.run(module)))
    return failure();
  allowInternalAttributes(device);
  SmallVector<StringAttr> userKernels;
  for (auto function : device.getOps<func::FuncOp>())
    if (function.isPublic())
      userKernels.push_back(function.getNameAttr());
  std::vector<Offload> offloads;
  SymbolTable restated(device);
  module.walk([&](Operation *op) {
    if (isHeavy(op) && canOffload(op))
      offloads.push_back(restateOnTensors(op, restated));
  });
  if (failed(runStages(device, kLastKernelStage, options)))
    return failure();

  SymbolTable compiled(device);
  SymbolTable host(module);
  SmallVector<func::FuncOp> functions;
  for (const Offload &offload : offloads)
    functions.push_back(compiled.lookup<func::FuncOp>(offload.function));
  DenseMap<Attribute, func::FuncOp> declared;
  for (StringAttr name : userKernels) {
    declared[name] = compiled.lookup<func::FuncOp>(name);
    if (Operation *declaration = host.lookup(name))
      host.erase(declaration);
  }
  module.walk([&](func::CallOp call) {
    if (func::FuncOp function = declared.lookup(call.getCalleeAttr().getAttr()))
      passAsGlobal(call, function);
  });
  for (auto function : device.getOps<func::FuncOp>())
    function.setPrivate();
  for (Operation &symbol : device.getOps())
    if (host.lookup(SymbolTable::getSymbolName(&symbol)) &&
        failed(compiled.renameToUnique(&symbol, {&host})))
      return symbol.emitError("cannot rename this apart from the test's own");
  module.getBody()->getOperations().splice(module.getBody()->end(),
                                           device.getBody()->getOperations());
  module->setAttr(kTargetAttr, device->getAttr(kTargetAttr));
  module->setAttr(gpu::GPUDialect::getContainerModuleAttrName(),
                  UnitAttr::get(module.getContext()));
  // Last first: an op's operands were noted before its producers are replaced.
  for (auto [offload, function] :
       llvm::reverse(llvm::zip_equal(offloads, functions)))
    callInstead(offload, function);
  return success();
}
