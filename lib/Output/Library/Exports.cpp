#include "Exports.h"

#include "mlir/Dialect/Bufferization/IR/Bufferization.h"
#include "mlir/IR/TypeUtilities.h"
#include "mlir/Interfaces/ViewLikeInterface.h"
#include "raddle/Core/Dialect/Raddle.h"
#include "raddle/Core/Sparse/Format.h"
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

std::string ExportedValue::describe() const {
  if (sparse)
    return "the " + part + " of a sparse tensor";
  return llvm::formatv("{0}", type);
}

bool Export::takesPatterns() const {
  return llvm::any_of(type.getInputs(), isSparse);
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
  return !isa<UnrankedTensorType, UnrankedMemRefType>(type) &&
         isPassableElement(getElementTypeOrSelf(type));
}

static bool mayWrite(Value buffer, DenseSet<Value> &seen);

static bool mayWrite(OpOperand &use, DenseSet<Value> &seen) {
  Operation *user = use.getOwner();
  auto mayWriteView = [&](Value view) {
    return isa<BaseMemRefType>(view.getType()) && mayWrite(view, seen);
  };
  if (auto call = dyn_cast<func::CallOp>(user)) {
    auto callee = cast<func::FuncOp>(call.resolveCallable());
    return callee.isExternal() ||
           mayWrite(callee.getArgument(use.getOperandNumber()), seen) ||
           llvm::any_of(call.getResults(), mayWriteView);
  }
  if (auto tensor = dyn_cast<bufferization::ToTensorOp>(user))
    return tensor.getWritable();
  if (auto linalg = dyn_cast<DestinationStyleOpInterface>(user))
    return linalg.isDpsInit(&use);
  if (user->hasTrait<OpTrait::IsTerminator>())
    return !isa<func::ReturnOp>(user);
  if (!isa<MemoryEffectOpInterface>(user) ||
      hasEffect<MemoryEffects::Write>(user, use.get()))
    return true;
  return llvm::any_of(user->getResults(), mayWriteView);
}

static bool mayWrite(Value buffer, DenseSet<Value> &seen) {
  return seen.insert(buffer).second &&
         llvm::any_of(buffer.getUses(),
                      [&](OpOperand &use) { return mayWrite(use, seen); });
}

static bool isWritten(func::FuncOp function, BlockArgument argument) {
  if (DenseSet<Value> seen; isa<MemRefType>(argument.getType()))
    return mayWrite(argument, seen);
  auto writable = function.getArgAttrOfType<BoolAttr>(
      argument.getArgNumber(),
      bufferization::BufferizationDialect::kWritableAttrName);
  return writable && writable.getValue() && isa<TensorType>(argument.getType());
}

/// In the order of Format::getFlatTypes.
static SmallVector<std::string> nameParts(const Format &format) {
  SmallVector<std::string> names;
  for (auto [index, level] : llvm::enumerate(format.levels)) {
    if (level.kind == Level::Compressed)
      names.push_back("positions" + std::to_string(index));
    if (level.kind != Level::Dense)
      names.push_back("coordinates" + std::to_string(index));
  }
  names.emplace_back("values");
  for (size_t index = 0; index < format.levels.size(); ++index)
    names.push_back("size" + std::to_string(index));
  return names;
}

static LogicalResult addValue(ExportedValue value, Location loc,
                              std::vector<ExportedValue> &values) {
  if (!isPassable(value.type))
    return emitError(loc)
           << "a library cannot pass " << value.type
           << ": its functions take and return i1, numbers of 8, 16, 32 or "
              "64 bits, and ranked tensors, memrefs and vectors of them";
  if (!isSparse(value.type)) {
    values.push_back(std::move(value));
    return success();
  }
  if (failed(Format::verify(value.type, loc)))
    return failure();
  Format format(value.type);
  for (auto [type, part] :
       llvm::zip_equal(format.getFlatTypes(), nameParts(format)))
    values.push_back(
        {value.position, type, /*isWritten=*/false, value.type, part});
  return success();
}

FailureOr<std::vector<Export>> raddle::findExports(ModuleOp module) {
  std::vector<Export> exports;
  for (auto function : module.getOps<func::FuncOp>()) {
    if (function.isExternal() || !function.isPublic())
      continue;
    Export &entry =
        exports.emplace_back(function.getName(), function.getFunctionType());
    for (BlockArgument argument : function.getArguments())
      if (failed(addValue({argument.getArgNumber(), argument.getType(),
                           isWritten(function, argument)},
                          function.getLoc(), entry.arguments)))
        return failure();
    for (auto [position, result] : llvm::enumerate(function.getResultTypes()))
      if (failed(
              addValue({position, result}, function.getLoc(), entry.results)))
        return failure();
  }
  if (exports.empty())
    return emitError(module.getLoc(), "the program has no public function");
  return exports;
}

static raddle_runtime::Parameter
getParameter(StringRef role, const ExportedValue &value, Type compiled) {
  raddle_runtime::Parameter parameter{
      llvm::formatv("{0} {1} ({2})", role, value.position, value.describe()),
      value.isArray(),
      isa<MemRefType>(value.type),
      value.isWritten,
      getStorageBytes(getElementTypeOrSelf(value.type)),
      value.getShape()};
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
  signature.takesPatterns = function.takesPatterns();
  for (auto [value, type] : llvm::zip_equal(
           function.arguments,
           compiled.getInputs().drop_back(signature.takesPatterns ? 1 : 0)))
    signature.parameters.push_back(getParameter("argument", value, type));
  for (auto [value, type] :
       llvm::zip_equal(function.results, compiled.getResults()))
    signature.parameters.push_back(getParameter("result", value, type));
  return signature;
}

static json::Array toJSON(ArrayRef<int64_t> shape) {
  json::Array sizes;
  for (int64_t size : shape)
    sizes.push_back(ShapedType::isDynamic(size) ? json::Value(nullptr) : size);
  return sizes;
}

static json::Object toJSON(const Format &format) {
  constexpr std::array kKinds = {"dense", "compressed", "singleton"};
  json::Array levels;
  for (auto [kind, key] : format.levels)
    levels.push_back(
        json::Array{kKinds[kind], key.dim, key.divisor, key.modulus});
  return json::Object{{"shape", toJSON(format.type.getShape())},
                      {"levels", std::move(levels)}};
}

static json::Array toJSON(ArrayRef<ExportedValue> values) {
  json::Array list;
  for (const ExportedValue &value : values) {
    json::Object fields{{"position", value.position},
                        {"type", value.describe()},
                        {"element", value.getElementName()},
                        {"shape", toJSON(value.getShape())},
                        {"array", value.isArray()},
                        {"written", value.isWritten}};
    if (value.sparse)
      fields["sparse"] = toJSON(Format(value.sparse));
    list.push_back(std::move(fields));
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
