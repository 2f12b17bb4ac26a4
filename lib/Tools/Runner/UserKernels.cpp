// Takes the work that a test has put on the GPU out of its host program, so
// that it goes through the same stages as under every other command.

#include "Runner.h"

#include "raddle/Core/Analysis/Buffers.h"
#include "raddle/Core/Builder/BufferTypes.h"
#include "raddle/Core/Dialect/UserSchedule.h"

using namespace mlir;
using namespace mlir::raddle;

static bool isUserKernel(Operation *op) {
  if (auto loop = dyn_cast<scf::ForallOp>(op))
    return loop.getMapping().has_value();
  if (isa<gpu::MemcpyOp>(op))
    return !llvm::all_of(op->getOperandTypes(), [](Type type) {
      return isContiguous(cast<MemRefType>(type));
    });
  return isa<gpu::LaunchOp, gpu::MemsetOp>(op);
}

static bool isKernelMemory(Type type) {
  auto buffer = dyn_cast<MemRefType>(type);
  return buffer &&
         readSpace(buffer.getMemorySpace()) != gpu::AddressSpace::Global;
}

/// The kernel gets a global of its own for one that the host cannot change.
static bool isOwnGlobal(Operation *op) {
  auto name = dyn_cast<memref::GetGlobalOp>(op);
  return name && (isKernelMemory(name.getType()) ||
                  (isInConstantSpace(name.getType()) &&
                   SymbolTable::lookupNearestSymbolFrom<memref::GlobalOp>(
                       op, name.getNameAttr())
                       .getConstant()));
}

/// Views are taken again, so that the stages see which of them share a buffer.
static bool isRepeated(Operation *op) {
  if (!op || op->getNumResults() != 1)
    return false;
  Type type = op->getResult(0).getType();
  if (op->hasTrait<OpTrait::ConstantLike>() || isKernelMemory(type) ||
      isOwnGlobal(op) || isa<tensor::EmptyOp, bufferization::AllocTensorOp>(op))
    return !isa<bufferization::AllocTensorOp>(op) || op->getNumOperands() == 0;
  return isa<memref::CastOp, memref::CollapseShapeOp, memref::ExpandShapeOp,
             memref::SubViewOp, memref::ViewOp>(op) &&
         isa<MemRefType>(op->getOperand(0).getType());
}

/// Whether each is a whole buffer, and no two are the same.
static bool areApart(ArrayRef<Value> values) {
  DenseSet<Attribute> globals;
  return llvm::all_of(values, [&](Value value) {
    if (auto global = value.getDefiningOp<memref::GetGlobalOp>())
      return globals.insert(global.getNameAttr()).second;
    return isa<TensorType, VectorType, ComplexType>(value.getType()) ||
           value.getType().isIntOrIndexOrFloat() ||
           isa_and_present<gpu::AllocOp, memref::AllocOp, memref::AllocaOp>(
               value.getDefiningOp());
  });
}

namespace {
class KernelOutliner {
public:
  KernelOutliner(ModuleOp module, ModuleOp device)
      : host(module), device(device) {}

  void outline(Operation *kernel);

private:
  void copySymbols(Operation *user);

  SymbolTable host, device;
};
} // namespace

void KernelOutliner::copySymbols(Operation *user) {
  user->walk([&](Operation *op) {
    if (isa<gpu::LaunchOp>(op))
      return;
    op->getAttrDictionary().walk([&](FlatSymbolRefAttr name) {
      Operation *symbol = host.lookup(name.getAttr());
      if (!symbol || device.lookup(name.getAttr()))
        return;
      Operation *copy = symbol->clone();
      SymbolTable::setSymbolVisibility(copy, SymbolTable::Visibility::Private);
      device.insert(copy);
      copySymbols(copy);
    });
  });
}

/// A buffer of the host's with the tensor's sizes.
static Value allocateFor(ImplicitLocOpBuilder &b, Value tensor) {
  auto type = cast<RankedTensorType>(tensor.getType());
  return allocateAs(b, MemRefType::get(type.getShape(), type.getElementType()),
                    tensor);
}

static void write(ImplicitLocOpBuilder &b, Value tensor, Value buffer) {
  bufferization::MaterializeInDestinationOp::create(b, Type(), tensor, buffer,
                                                    /*restrict=*/false,
                                                    /*writable=*/true);
}

static Value read(ImplicitLocOpBuilder &b, Type type, Value buffer) {
  return bufferization::ToTensorOp::create(b, type, buffer, /*restrict=*/true);
}

void KernelOutliner::outline(Operation *kernel) {
  kernel->walk([&](memref::GetGlobalOp global) {
    if (!isOwnGlobal(global))
      global->moveBefore(kernel);
  });
  // As under mlir-runner, a launch may reach anywhere in its buffers.
  if (isa<gpu::LaunchOp>(kernel))
    for (StringRef name : {kUncheckedAttr, kTrapsAttr})
      kernel->setAttr(name, UnitAttr::get(kernel->getContext()));

  ImplicitLocOpBuilder caller(kernel->getLoc(), kernel);
  auto function = func::FuncOp::create(kernel->getLoc(), "kernel",
                                       caller.getFunctionType({}, {}));
  auto b = ImplicitLocOpBuilder::atBlockEnd(kernel->getLoc(),
                                            function.addEntryBlock());
  SmallVector<Value> captured, operands;
  IRMapping inside;
  auto pass = [&](Value operand) -> Value {
    operands.push_back(operand);
    return function.front().addArgument(operand.getType(), operand.getLoc());
  };
  std::function<void(Value)> bring = [&](Value value) {
    if (inside.contains(value))
      return;
    if (Operation *op = value.getDefiningOp(); isRepeated(op)) {
      llvm::for_each(op->getOperands(), bring);
      b.clone(*op, inside);
      return;
    }
    captured.push_back(value);
    if (!isa<RankedTensorType>(value.getType()))
      return inside.map(value, pass(value));
    Value buffer = allocateFor(caller, value);
    write(caller, value, buffer);
    inside.map(value, read(b, value.getType(), pass(buffer)));
  };
  llvm::for_each(kernel->getOperands(), bring);
  visitUsedValuesDefinedAbove(kernel->getRegions(),
                              [&](OpOperand *use) { bring(use->get()); });

  // Only a forall has results, and they have the sizes of its last operands.
  Operation *copy = b.clone(*kernel, inside);
  SmallVector<Value> outputs;
  for (auto [result, start] : llvm::zip_equal(
           copy->getResults(),
           kernel->getOperands().take_back(kernel->getNumResults()))) {
    outputs.push_back(allocateFor(caller, start));
    write(b, result, pass(outputs.back()));
  }
  func::ReturnOp::create(b);
  function.setType(b.getFunctionType(function.front().getArgumentTypes(), {}));

  func::FuncOp declaration = function.cloneWithoutRegions();
  declaration.setPrivate();
  function.setName(host.insert(declaration));
  if (!areApart(captured))
    function->setAttr(kAnyBuffersAttr, b.getUnitAttr());
  device.insert(function);
  copySymbols(function);

  func::CallOp::create(caller, declaration, operands);
  if (isa<scf::ForallOp>(kernel))
    gpu::WaitOp::create(caller, Type(), ValueRange());
  for (auto [result, output] : llvm::zip_equal(kernel->getResults(), outputs))
    result.replaceAllUsesWith(read(caller, result.getType(), output));
  kernel->erase();
}

/// The host makes a tensor map, which reaches a kernel as its address.
static void passMapsByAddress(gpu::LaunchOp launch) {
  SetVector<Value> captured;
  getUsedValuesDefinedAbove(launch.getBody(), captured);
  ImplicitLocOpBuilder host(launch.getLoc(), launch);
  auto b = ImplicitLocOpBuilder::atBlockBegin(launch.getLoc(),
                                              &launch.getBody().front());
  for (Value map : captured) {
    if (map.getType().getDialect().getNamespace() != "nvgpu")
      continue;
    Value address = UnrealizedConversionCastOp::create(
                        host, host.getType<LLVM::LLVMPointerType>(), map)
                        .getResult(0);
    replaceAllUsesInRegionWith(
        map,
        UnrealizedConversionCastOp::create(b, map.getType(), address)
            .getResult(0),
        launch.getBody());
  }
}

void raddle::outlineUserKernels(ModuleOp module, ModuleOp device) {
  module.walk(passMapsByAddress);
  SmallVector<Operation *> kernels;
  module.walk<WalkOrder::PreOrder>([&](Operation *op) {
    if (!isUserKernel(op))
      return WalkResult::advance();
    kernels.push_back(op);
    return WalkResult::skip();
  });
  KernelOutliner outliner(module, device);
  for (Operation *kernel : kernels)
    outliner.outline(kernel);
}

void raddle::moveOffStack(ModuleOp module) {
  module.walk([](memref::AllocaOp op) {
    if (llvm::all_of(op->getUsers(),
                     llvm::IsaPred<memref::LoadOp, memref::StoreOp>))
      return;
    IRRewriter(op).replaceOpWithNewOp<memref::AllocOp>(
        op, op.getType(), op.getDynamicSizes(), op.getSymbolOperands());
  });
}
