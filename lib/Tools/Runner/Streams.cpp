// A test may have kernels that run side by side, so here tokens keep their
// meaning. The runtime has a current stream, on which all of an op's work goes.

#include "Runner.h"

using namespace mlir;
using namespace mlir::raddle;

namespace {
class StreamOrder {
public:
  explicit StreamOrder(ModuleOp module) : symbols(module) {}

  void rewrite(gpu::AsyncOpInterface op);

private:
  Value call(ImplicitLocOpBuilder &b, StringRef name, ValueRange arguments = {},
             Type result = {});

  SymbolTable symbols;
};
} // namespace

Value StreamOrder::call(ImplicitLocOpBuilder &b, StringRef name,
                        ValueRange arguments, Type result) {
  std::string symbol = "raddleStandalone" + name.str();
  auto function = symbols.lookup<func::FuncOp>(symbol);
  if (!function) {
    function = func::FuncOp::create(
        b.getLoc(), symbol,
        b.getFunctionType(arguments.getTypes(),
                          result ? TypeRange(result) : TypeRange()));
    function.setPrivate();
    symbols.insert(function);
  }
  auto op = func::CallOp::create(b, function, arguments);
  return result ? op.getResult(0) : Value();
}

void StreamOrder::rewrite(gpu::AsyncOpInterface op) {
  ImplicitLocOpBuilder b(op.getLoc(), op);
  Value token = op.getAsyncToken();
  SmallVector<Value> dependencies = op.getAsyncDependencies();
  if (token)
    call(b, "BeginAsync");
  else if (isa<gpu::WaitOp>(op) && dependencies.empty())
    call(b, "AwaitAll");
  for (Value dependency : dependencies)
    call(b, "Follow", dependency);

  if (!isa<gpu::WaitOp>(op)) {
    // The dependencies are the first operands, and the token is the last
    // result.
    OperationState state(
        op.getLoc(), op->getName(),
        op->getOperands().drop_front(dependencies.size()),
        TypeRange(op->getResultTypes()).drop_back(token ? 1 : 0),
        op->getAttrs());
    StringRef name =
        OpTrait::AttrSizedOperandSegments<void>::getOperandSegmentSizeAttr();
    if (auto segments = op->getAttrOfType<DenseI32ArrayAttr>(name)) {
      SmallVector<int32_t> sizes(segments.asArrayRef());
      sizes.front() = 0;
      state.attributes.set(name, b.getDenseI32ArrayAttr(sizes));
    }
    for (Region &region : op->getRegions())
      state.addRegion()->takeBody(region);
    for (auto [own, result] :
         llvm::zip(b.create(state)->getResults(), op->getResults()))
      result.replaceAllUsesWith(own);
  }
  if (token)
    token.replaceAllUsesWith(call(b, "EndAsync", {}, token.getType()));
  else
    gpu::WaitOp::create(b, Type(), ValueRange());
  op.erase();
}

void raddle::orderOnStreams(ModuleOp module) {
  SmallVector<gpu::AsyncOpInterface> ops;
  module.walk([&](gpu::AsyncOpInterface op) { ops.push_back(op); });
  StreamOrder order(module);
  for (gpu::AsyncOpInterface op : ops)
    order.rewrite(op);

  AttrTypeReplacer replacer;
  replacer.addReplacement([](gpu::AsyncTokenType type) -> Type {
    return LLVM::LLVMPointerType::get(type.getContext());
  });
  replacer.recursivelyReplaceElementsIn(module, /*replaceAttrs=*/true,
                                        /*replaceLocs=*/false,
                                        /*replaceTypes=*/true);
}
