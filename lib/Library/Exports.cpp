#include "Exports.h"

#include "mlir/Dialect/Bufferization/IR/Bufferization.h"
#include "mlir/IR/TypeUtilities.h"
#include "mlir/Interfaces/ViewLikeInterface.h"
#include "raddle/Dialect/Raddle.h"
#include "llvm/Support/FormatVariadic.h"
#include "llvm/Support/JSON.h"

using namespace mlir;
using namespace mlir::raddle;
namespace json = llvm::json;

static_assert(raddle_runtime::kDynamic == ShapedType::kDynamic);

ArrayRef<int64_t> ExportedValue::getShape() const {
  auto shaped = dyn_cast<ShapedType>(type);
  return shaped ? shaped.getShape() : ArrayRef<int64_t>();
}

std::string ExportedValue::getElementName() const {
  Type element = getElementTypeOrSelf(type);
  if (auto complex = dyn_cast<ComplexType>(element))
    return llvm::formatv("complex_{0}", complex.getElementType());
  return llvm::formatv("{0}", element);
}

static bool isPassableElement(Type type) {
  if (auto complex = dyn_cast<ComplexType>(type))
    return isa<Float32Type, Float64Type>(complex.getElementType());
  if (auto integer = dyn_cast<IntegerType>(type))
    return type.isSignlessInteger(1) ||
           llvm::is_contained({8U, 16U, 32U, 64U}, integer.getWidth());
  return isa<IndexType, Float16Type, BFloat16Type, Float32Type, Float64Type,
             Float8E4M3FNType, Float8E5M2Type>(type);
}

static bool isPassable(Type type) {
  if (auto vector = dyn_cast<VectorType>(type); vector && vector.isScalable())
    return false;
  if (auto memref = dyn_cast<MemRefType>(type)) {
    SmallVector<int64_t> strides;
    int64_t offset = 0;
    auto isNegative = [](int64_t n) {
      return ShapedType::isStatic(n) && n < 0;
    };
    if (failed(memref.getStridesAndOffset(strides, offset)) ||
        isNegative(offset) || llvm::any_of(strides, isNegative))
      return false;
  }
  if (auto tensor = dyn_cast<RankedTensorType>(type);
      tensor && tensor.getEncoding() &&
      tensor.getEncoding().getDialect().getNamespace() == "sparse_tensor")
    return false;
  return !isa<UnrankedTensorType, UnrankedMemRefType>(type) &&
         isPassableElement(getElementTypeOrSelf(type));
}

static bool mayWrite(OpOperand &use) {
  Operation *user = use.getOwner();
  if (auto tensor = dyn_cast<bufferization::ToTensorOp>(user))
    return tensor.getWritable();
  if (auto linalg = dyn_cast<DestinationStyleOpInterface>(user))
    return linalg.isDpsInit(&use);
  if (user->hasTrait<OpTrait::IsTerminator>())
    return !isa<func::ReturnOp>(user);
  if (!isa<MemoryEffectOpInterface>(user) ||
      hasEffect<MemoryEffects::Write>(user, use.get()))
    return true;
  return llvm::any_of(user->getResults(), [](Value view) {
    return isa<BaseMemRefType>(view.getType()) &&
           llvm::any_of(view.getUses(), mayWrite);
  });
}

static bool isWritten(func::FuncOp function, BlockArgument argument) {
  if (isa<MemRefType>(argument.getType()))
    return llvm::any_of(argument.getUses(), mayWrite);
  auto writable = function.getArgAttrOfType<BoolAttr>(
      argument.getArgNumber(),
      bufferization::BufferizationDialect::kWritableAttrName);
  return writable && writable.getValue() && isa<TensorType>(argument.getType());
}

FailureOr<std::vector<Export>> raddle::findExports(ModuleOp module) {
  std::vector<Export> exports;
  for (auto function : module.getOps<func::FuncOp>()) {
    if (function.isExternal() || !function.isPublic())
      continue;
    FunctionType type = function.getFunctionType();
    for (Type passed :
         llvm::concat<const Type>(type.getInputs(), type.getResults()))
      if (!isPassable(passed))
        return function.emitError()
               << "a library cannot pass " << passed
               << ": its functions take and return i1, numbers of 8, 16, 32 or "
                  "64 bits, and ranked tensors, memrefs and vectors of them";
    Export &entry = exports.emplace_back(function.getName(), type);
    for (BlockArgument argument : function.getArguments())
      entry.arguments.push_back({argument.getArgNumber(), argument.getType(),
                                 isWritten(function, argument)});
    for (auto [position, result] : llvm::enumerate(type.getResults()))
      entry.results.push_back({position, result});
  }
  if (exports.empty())
    return emitError(module.getLoc(), "the program has no public function");
  return exports;
}

static raddle_runtime::Parameter
getParameter(StringRef role, const ExportedValue &value, Type compiled) {
  raddle_runtime::Parameter parameter{
      llvm::formatv("{0} {1} ({2})", role, value.position, value.type),
      value.isArray(), value.isWritten,
      getStorageBytes(getElementTypeOrSelf(value.type)), value.getShape()};
  auto memref = dyn_cast<MemRefType>(compiled);
  if (memref && !memref.getLayout().isIdentity()) {
    auto [strides, offset] = memref.getStridesAndOffset();
    parameter.strides.assign(strides.begin(), strides.end());
    parameter.offset = offset;
  }
  return parameter;
}

raddle_runtime::Signature raddle::getSignature(const Export &function,
                                               FunctionType compiled) {
  raddle_runtime::Signature signature{"@" + function.name.str(),
                                      function.arguments.size()};
  for (auto [value, type] :
       llvm::zip_equal(function.arguments, compiled.getInputs()))
    signature.parameters.push_back(getParameter("argument", value, type));
  for (auto [value, type] :
       llvm::zip_equal(function.results, compiled.getResults()))
    signature.parameters.push_back(getParameter("result", value, type));
  return signature;
}

static json::Array toJSON(ArrayRef<ExportedValue> values) {
  json::Array list;
  for (const ExportedValue &value : values) {
    json::Array shape;
    for (int64_t size : value.getShape())
      shape.push_back(ShapedType::isDynamic(size) ? json::Value(nullptr)
                                                  : size);
    list.push_back(
        json::Object{{"position", value.position},
                     {"type", llvm::formatv("{0}", value.type).str()},
                     {"element", value.getElementName()},
                     {"shape", std::move(shape)},
                     {"array", value.isArray()},
                     {"written", value.isWritten}});
  }
  return list;
}

std::string raddle::formatAsJSON(ArrayRef<Export> functions) {
  json::Array list;
  for (const Export &function : functions) {
    StringRef name = function.name;
    list.push_back(json::Object{
        {"name", json::isUTF8(name) ? name.str() : json::fixUTF8(name)},
        {"arguments", toJSON(function.arguments)},
        {"results", toJSON(function.results)}});
  }
  return llvm::formatv("{0}", json::Value(std::move(list)));
}
