// Turns the host ops that touch the device, or that can fail, into calls of
// gpu-runtime/HostCalls.h.

#include "HostLowering.h"

#include "mlir/Conversion/LLVMCommon/Pattern.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "raddle/Core/Dialect/Ops.h"

using namespace mlir;
using namespace mlir::raddle;

static Value createI32(OpBuilder &builder, Location loc, int32_t value) {
  return LLVM::ConstantOp::create(builder, loc, builder.getI32Type(), value);
}

static Value createI64(OpBuilder &builder, Location loc, int64_t value) {
  return LLVM::ConstantOp::create(builder, loc, builder.getI64Type(), value);
}

static Value createSpace(OpBuilder &builder, Location loc, Type type) {
  return createI32(builder, loc,
                   static_cast<int32_t>(getSpace(cast<BaseMemRefType>(type))));
}

/// In the entry block, or a launch in a loop would use up the stack.
static Value createStackBuffer(Operation *op, uint32_t bytes,
                               OpBuilder &builder) {
  OpBuilder::InsertionGuard guard(builder);
  builder.setInsertionPointToStart(
      &op->getParentOfType<FunctionOpInterface>().front());
  return LLVM::AllocaOp::create(
      builder, op->getLoc(), builder.getType<LLVM::LLVMPointerType>(),
      builder.getI8Type(), createI64(builder, op->getLoc(), bytes),
      /*alignment=*/8);
}

Value RuntimeCalls::call(OpBuilder &builder, Location loc, StringRef name,
                         ValueRange arguments, Type resultType) {
  auto type = LLVM::LLVMFunctionType::get(
      resultType ? resultType : builder.getType<LLVM::LLVMVoidType>(),
      llvm::to_vector(arguments.getTypes()));
  if (declared.insert(name).second) {
    auto atTop = OpBuilder::atBlockBegin(module.getBody());
    LLVM::LLVMFuncOp::create(atTop, module.getLoc(), name, type);
  }
  auto call = LLVM::CallOp::create(builder, loc, type, name, arguments);
  return resultType ? call.getResult() : Value();
}

Value RuntimeCalls::addSite(OpBuilder &builder, Location loc,
                            StringRef message) {
  addSite(loc, message);
  return createI32(builder, loc, countSites() - 1);
}

LogicalResult RuntimeCalls::takeGlobals() {
  llvm::StringSet<> read;
  module.walk([&](memref::GetGlobalOp op) { read.insert(op.getName()); });
  for (auto global :
       llvm::make_early_inc_range(module.getOps<memref::GlobalOp>())) {
    if (read.contains(global.getSymName())) {
      std::vector<size_t> places;
      FailureOr<StringRef> contents =
          getInitialContents(global, tables.repackedContents, places);
      if (failed(contents))
        return failure();
      MemRefType type = global.getType();
      globals[global.getSymName()] = tables.program.globals.size();
      tables.program.globals.push_back(
          {getHome(type),
           llvm::SaturatingMultiply<size_t>(type.getNumElements(),
                                            getElementBytes(type)),
           *contents, std::move(places)});
    }
    global.erase();
  }
  return success();
}

Value RuntimeCalls::getGlobal(OpBuilder &builder, Location loc, int32_t index) {
  return call(builder, loc, "raddleRtGetGlobal", createI32(builder, loc, index),
              builder.getType<LLVM::LLVMPointerType>());
}

void RuntimeCalls::takeModules() {
  for (auto kernelModule :
       llvm::make_early_inc_range(module.getOps<gpu::GPUModuleOp>())) {
    modules.try_emplace(kernelModule.getName(), modules.size());
    kernelModule.erase();
  }
}

int32_t RuntimeCalls::getKernelIndex(SymbolRefAttr kernel,
                                     ArrayRef<uint32_t> offsets,
                                     ArrayRef<uint32_t> sizes) {
  auto [entry, isNew] = kernels.try_emplace(kernel, kernels.size());
  if (isNew)
    tables.program.kernels.push_back({modules.at(kernel.getRootReference()),
                                      kernel.getLeafReference().str(),
                                      offsets.vec(), sizes.vec()});
  return entry->second;
}

namespace {

template <typename Op>
struct RuntimePattern : ConvertOpToLLVMPattern<Op> {
  // These take the place of upstream's patterns for the same ops.
  RuntimePattern(const LLVMTypeConverter &converter, RuntimeCalls &runtime)
      : ConvertOpToLLVMPattern<Op>(converter, /*benefit=*/2), runtime(runtime) {
  }

  /// The size of a contiguous buffer, checked for sign and overflow.
  Value countBytes(OpBuilder &builder, Location loc, Value site,
                   MemRefType type, ValueRange dynamicSizes) const {
    uint64_t staticBytes = getElementBytes(type);
    for (int64_t size : type.getShape())
      if (ShapedType::isStatic(size))
        staticBytes = llvm::SaturatingMultiply<uint64_t>(staticBytes, size);
    Value bytes =
        createI64(builder, loc, std::min<uint64_t>(staticBytes, INT64_MAX));
    for (Value size : dynamicSizes)
      bytes = runtime.call(builder, loc, "raddleRtScaleSize",
                           {site, bytes, size}, builder.getI64Type());
    return bytes;
  }

  /// The space that `op` allocates in or releases from.
  Value createHome(OpBuilder &builder, Operation *op, Type type) const {
    using raddle_runtime::Space;
    Space space = runtime.getHome(cast<BaseMemRefType>(type));
    if (isa<gpu::AllocOp, gpu::DeallocOp>(op))
      space = op->hasAttr("hostShared") ? Space::Managed : Space::Device;
    return createI32(builder, op->getLoc(), static_cast<int32_t>(space));
  }

  Value describeBuffer(ConversionPatternRewriter &rewriter, Location loc,
                       MemRefType type, Value address,
                       ValueRange dynamicSizes) const {
    SmallVector<Value> sizes;
    SmallVector<Value> strides;
    Value elements;
    this->getMemRefDescriptorSizes(loc, type, dynamicSizes, rewriter, sizes,
                                   strides, elements, /*sizeInBytes=*/false);
    return this->createMemRefDescriptor(loc, type, address, address, sizes,
                                        strides, rewriter);
  }

  RuntimeCalls &runtime;
};

template <typename Op>
struct LowerAllocation : RuntimePattern<Op> {
  using RuntimePattern<Op>::RuntimePattern;

  LogicalResult
  matchAndRewrite(Op op, typename Op::Adaptor adaptor,
                  ConversionPatternRewriter &rewriter) const override {
    MemRefType type = op.getMemref().getType();
    if (op->getNumResults() != 1 || !type.getLayout().isIdentity())
      return rewriter.notifyMatchFailure(op, "asynchronous, or has a layout");
    Location loc = op.getLoc();
    Value site = this->runtime.addSite(rewriter, loc);
    ValueRange sizes = adaptor.getDynamicSizes();
    Value bytes = this->countBytes(rewriter, loc, site, type, sizes);
    Value address =
        this->runtime.call(rewriter, loc, "raddleRtAllocate",
                           {site, this->createHome(rewriter, op, type), bytes},
                           this->getPtrType());
    rewriter.replaceOp(
        op, this->describeBuffer(rewriter, loc, type, address, sizes));
    return success();
  }
};

template <typename Op>
struct LowerDeallocation : RuntimePattern<Op> {
  using RuntimePattern<Op>::RuntimePattern;

  LogicalResult
  matchAndRewrite(Op op, typename Op::Adaptor adaptor,
                  ConversionPatternRewriter &rewriter) const override {
    if (op->getNumResults() != 0)
      return rewriter.notifyMatchFailure(op, "asynchronous");
    Location loc = op.getLoc();
    Type type = op.getMemref().getType();
    Value buffer = adaptor.getMemref();
    Value address =
        isa<MemRefType>(type)
            ? MemRefDescriptor(buffer).allocatedPtr(rewriter, loc)
            : UnrankedMemRefDescriptor::allocatedPtr(
                  rewriter, loc,
                  UnrankedMemRefDescriptor(buffer).memRefDescPtr(rewriter, loc),
                  rewriter.getType<LLVM::LLVMPointerType>());
    this->runtime.call(rewriter, loc, "raddleRtRelease",
                       {this->runtime.addSite(rewriter, loc),
                        this->createHome(rewriter, op, type), address});
    rewriter.eraseOp(op);
    return success();
  }
};

struct LowerGetGlobal : RuntimePattern<memref::GetGlobalOp> {
  using RuntimePattern::RuntimePattern;

  LogicalResult
  matchAndRewrite(memref::GetGlobalOp op, OpAdaptor,
                  ConversionPatternRewriter &rewriter) const override {
    Location loc = op.getLoc();
    Value address =
        runtime.getGlobal(rewriter, loc, runtime.getGlobalIndex(op.getName()));
    rewriter.replaceOp(
        op, describeBuffer(rewriter, loc, op.getType(), address, {}));
    return success();
  }
};

struct LowerCopy : RuntimePattern<gpu::MemcpyOp> {
  using RuntimePattern::RuntimePattern;

  LogicalResult
  matchAndRewrite(gpu::MemcpyOp op, OpAdaptor adaptor,
                  ConversionPatternRewriter &rewriter) const override {
    if (op.getAsyncToken())
      return rewriter.notifyMatchFailure(op, "asynchronous");
    Location loc = op.getLoc();
    MemRefType from = op.getSrc().getType();
    MemRefType to = op.getDst().getType();
    MemRefDescriptor source(adaptor.getSrc());
    MemRefDescriptor destination(adaptor.getDst());
    SmallVector<Value> sizes;
    for (int64_t dim = 0; dim < from.getRank(); ++dim)
      if (from.isDynamicDim(dim))
        sizes.push_back(source.size(rewriter, loc, dim));
    Value site = runtime.addSite(rewriter, loc);
    runtime.call(rewriter, loc, "raddleRtCopy",
                 {site, createSpace(rewriter, loc, to),
                  destination.bufferPtr(rewriter, loc, *getTypeConverter(), to),
                  createSpace(rewriter, loc, from),
                  source.bufferPtr(rewriter, loc, *getTypeConverter(), from),
                  countBytes(rewriter, loc, site, from, sizes)});
    rewriter.eraseOp(op);
    return success();
  }
};

struct LowerWait : RuntimePattern<gpu::WaitOp> {
  using RuntimePattern::RuntimePattern;

  LogicalResult
  matchAndRewrite(gpu::WaitOp op, OpAdaptor /*adaptor*/,
                  ConversionPatternRewriter &rewriter) const override {
    if (op.getAsyncToken() || !op.getAsyncDependencies().empty())
      return rewriter.notifyMatchFailure(op, "asynchronous");
    runtime.call(rewriter, op.getLoc(), "raddleRtSynchronize",
                 runtime.addSite(rewriter, op.getLoc()));
    rewriter.eraseOp(op);
    return success();
  }
};

struct LowerLaunch : RuntimePattern<gpu::LaunchFuncOp> {
  using RuntimePattern::RuntimePattern;

  LogicalResult
  matchAndRewrite(gpu::LaunchFuncOp op, OpAdaptor adaptor,
                  ConversionPatternRewriter &rewriter) const override {
    if (op.getAsyncToken() || op.hasClusterSize())
      return rewriter.notifyMatchFailure(op, "asynchronous, or has clusters");
    Location loc = op.getLoc();
    SmallVector<Value> arguments = getTypeConverter()->promoteOperands(
        loc, op.getKernelOperands(), adaptor.getKernelOperands(), rewriter);

    DataLayout layout;
    SmallVector<uint32_t> offsets;
    SmallVector<uint32_t> sizes;
    uint32_t bytes = 0;
    for (Value argument : arguments) {
      offsets.push_back(bytes);
      sizes.push_back(layout.getTypeSize(argument.getType()));
      bytes += llvm::PowerOf2Ceil(std::max<uint32_t>(sizes.back(), 8));
    }
    Value buffer = createStackBuffer(op, bytes, rewriter);
    for (auto [argument, offset] : llvm::zip_equal(arguments, offsets)) {
      Value slot =
          LLVM::GEPOp::create(rewriter, loc, getPtrType(), rewriter.getI8Type(),
                              buffer, ArrayRef<LLVM::GEPArg>(offset));
      LLVM::StoreOp::create(rewriter, loc, argument, slot, /*alignment=*/8);
    }

    SmallVector<Value> operands = {
        runtime.addSite(rewriter, loc),
        createI32(rewriter, loc,
                  runtime.getKernelIndex(op.getKernel(), offsets, sizes))};
    for (Value size : {adaptor.getGridSizeX(), adaptor.getGridSizeY(),
                       adaptor.getGridSizeZ(), adaptor.getBlockSizeX(),
                       adaptor.getBlockSizeY(), adaptor.getBlockSizeZ(),
                       Value(adaptor.getDynamicSharedMemorySize())}) {
      if (!size)
        size = createI64(rewriter, loc, 0);
      else if (!size.getType().isInteger(64))
        size = LLVM::SExtOp::create(rewriter, loc, rewriter.getI64Type(), size);
      operands.push_back(size);
    }
    operands.append(
        {createI64(rewriter, loc, op->hasAttr(kEarlyAttr)), buffer});
    runtime.call(rewriter, loc, "raddleRtLaunch", operands);
    rewriter.eraseOp(op);
    return success();
  }
};

struct LowerTensorMap : RuntimePattern<TensorMapOp> {
  using RuntimePattern::RuntimePattern;

  Value createArray(Operation *op, ArrayRef<Value> numbers,
                    ConversionPatternRewriter &rewriter) const {
    Value array = createStackBuffer(op, 8 * numbers.size(), rewriter);
    for (auto [position, number] : llvm::enumerate(numbers))
      LLVM::StoreOp::create(
          rewriter, op->getLoc(), number,
          LLVM::GEPOp::create(
              rewriter, op->getLoc(), getPtrType(), number.getType(), array,
              ArrayRef<LLVM::GEPArg>(static_cast<int32_t>(position))));
    return array;
  }

  LogicalResult
  matchAndRewrite(TensorMapOp op, OpAdaptor adaptor,
                  ConversionPatternRewriter &rewriter) const override {
    Location loc = op.getLoc();
    Value map = createStackBuffer(op, sizeof(CUtensorMap), rewriter);
    SmallVector<Value> numbers;
    for (auto [size, stride, box] :
         llvm::zip_equal(adaptor.getSizes(), adaptor.getStrides(), op.getBox()))
      numbers.append({size, stride, createI64(rewriter, loc, box)});
    int64_t bytes = op.getElementBytesAttr().getInt();
    Value start =
        LLVM::GEPOp::create(rewriter, loc, adaptor.getPointer().getType(),
                            rewriter.getIntegerType(8 * bytes),
                            adaptor.getPointer(), adaptor.getOffset());
    SmallVector<Value> operands = {
        runtime.addSite(rewriter, loc),
        map,
        start,
        createI64(rewriter, loc, bytes),
        createI64(rewriter, loc, op.getTf32()),
        createArray(op, numbers, rewriter),
        createI64(rewriter, loc, std::ssize(op.getBox()))};
    if (std::optional<ArrayRef<int64_t>> windows = op.getWindows())
      operands.push_back(createArray(
          op,
          llvm::map_to_vector(
              *windows,
              [&](int64_t number) { return createI64(rewriter, loc, number); }),
          rewriter));
    else
      operands.push_back(LLVM::ZeroOp::create(rewriter, loc, getPtrType()));
    runtime.call(rewriter, loc, "raddleRtEncodeTensorMap", operands);
    rewriter.replaceOpWithNewOp<LLVM::LoadOp>(op, op.getType(), map);
    return success();
  }
};

struct LowerMultiprocessors : RuntimePattern<MultiprocessorsOp> {
  using RuntimePattern::RuntimePattern;

  LogicalResult
  matchAndRewrite(MultiprocessorsOp op, OpAdaptor /*adaptor*/,
                  ConversionPatternRewriter &rewriter) const override {
    rewriter.replaceOp(op, runtime.call(rewriter, op.getLoc(),
                                        "raddleRtCountMultiprocessors", {},
                                        rewriter.getI64Type()));
    return success();
  }
};

struct LowerFailureRecord : RuntimePattern<FailureRecordOp> {
  using RuntimePattern::RuntimePattern;

  LogicalResult
  matchAndRewrite(FailureRecordOp op, OpAdaptor /*adaptor*/,
                  ConversionPatternRewriter &rewriter) const override {
    Location loc = op.getLoc();
    Value record =
        runtime.call(rewriter, loc,
                     op.getMessages().empty() ? "raddleRtGetSharedRecord"
                                              : "raddleRtGetFailureRecord",
                     runtime.addSite(rewriter, loc), op.getRecord().getType());
    // A site is recorded as one more than its index.
    Value first = createI32(rewriter, loc, runtime.countSites() + 1);
    for (auto [place, message] :
         llvm::zip_equal(op.getPlaces().getAsRange<LocationAttr>(),
                         op.getMessages().getAsValueRange<StringAttr>()))
      runtime.addSite(place, message);
    rewriter.replaceOp(op, {record, first});
    return success();
  }
};

struct LowerAssert : RuntimePattern<cf::AssertOp> {
  using RuntimePattern::RuntimePattern;

  LogicalResult
  matchAndRewrite(cf::AssertOp op, OpAdaptor adaptor,
                  ConversionPatternRewriter &rewriter) const override {
    Location loc = op.getLoc();
    Block *before = op->getBlock();
    Block *after = rewriter.splitBlock(before, op->getIterator());
    Block *failing =
        rewriter.createBlock(before->getParent(), before->getParent()->end());
    runtime.call(rewriter, loc, "raddleRtFail",
                 runtime.addSite(rewriter, loc, op.getMsg()));
    LLVM::UnreachableOp::create(rewriter, loc);
    rewriter.setInsertionPointToEnd(before);
    LLVM::CondBrOp::create(rewriter, loc, adaptor.getArg(), after, failing);
    rewriter.eraseOp(op);
    return success();
  }
};

} // namespace

void raddle::populateRuntimeCallPatterns(const LLVMTypeConverter &converter,
                                         RuntimeCalls &runtime,
                                         RewritePatternSet &patterns) {
  patterns.add<LowerAllocation<gpu::AllocOp>, LowerAllocation<memref::AllocOp>,
               LowerDeallocation<gpu::DeallocOp>,
               LowerDeallocation<memref::DeallocOp>, LowerGetGlobal, LowerCopy,
               LowerWait, LowerLaunch, LowerTensorMap, LowerMultiprocessors,
               LowerFailureRecord, LowerAssert>(converter, runtime);
}
