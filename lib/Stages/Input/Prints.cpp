// In a kernel, vector.print writes what it writes on the host, through printf.

#include "GpuOps.h"

#include "mlir/Dialect/Arith/Utils/Utils.h"

using namespace mlir;
using namespace mlir::raddle;

/// The device's printf takes no more.
constexpr size_t kMaxArguments = 32;

namespace {
class Printer {
public:
  explicit Printer(vector::PrintOp op) : b(op.getLoc(), op) {}

  void addText(StringRef text);
  void addValue(Value value, SmallVector<int64_t> position = {});
  void flush();

private:
  void addScalar(Value value);

  ImplicitLocOpBuilder b;
  std::string format;
  SmallVector<Value> arguments;
};
} // namespace

void Printer::addText(StringRef text) {
  for (char c : text)
    format.append(c == '%' ? 2 : 1, c);
}

void Printer::flush() {
  if (!format.empty())
    gpu::PrintfOp::create(b, std::exchange(format, {}),
                          std::exchange(arguments, {}));
}

void Printer::addScalar(Value value) {
  if (arguments.size() == kMaxArguments)
    flush();
  Type type = value.getType();
  if (type.isIndex())
    value = arith::IndexCastOp::create(b, b.getI64Type(), value);
  bool isUnsigned = type.isIndex() || type.isInteger(1);
  format += isa<FloatType>(type) ? "%g" : isUnsigned ? "%llu" : "%lld";
  arguments.push_back(convertScalarToDtype(
      b, b.getLoc(), value,
      isa<FloatType>(type) ? Type(b.getF64Type()) : b.getI64Type(),
      isUnsigned));
}

void Printer::addValue(Value value, SmallVector<int64_t> position) {
  auto type = dyn_cast<VectorType>(value.getType());
  if (!type)
    return addScalar(value);
  size_t dim = position.size();
  if (dim == type.getShape().size() && dim != 0)
    return addScalar(vector::ExtractOp::create(b, value, position));
  format += "( ";
  if (type.getRank() == 0)
    addScalar(vector::ExtractOp::create(b, value, position));
  position.push_back(0);
  for (; type.getRank() != 0 && position.back() < type.getDimSize(dim);
       ++position.back()) {
    format += position.back() == 0 ? "" : ", ";
    addValue(value, position);
  }
  format += " )";
}

LogicalResult raddle::convertPrint(vector::PrintOp op) {
  Printer printer(op);
  if (Value source = op.getSource()) {
    if (!getElementTypeOrSelf(source).isSignlessIntOrIndexOrFloat())
      return emitError(op.getLoc())
             << "a kernel cannot print " << source.getType();
    printer.addValue(source);
  }
  using enum vector::PrintPunctuation;
  vector::PrintPunctuation mark = op.getPunctuation();
  std::optional<StringAttr> text = op.getStringLiteral();
  printer.addText(text              ? text->getValue()
                  : mark == NewLine ? "\n"
                  : mark == Comma   ? ", "
                  : mark == Open    ? "( "
                  : mark == Close   ? " )"
                                    : "");
  printer.flush();
  op.erase();
  return success();
}
