// Prints a formula, with each node before its uses:
//
//     axis column: 1008
//     %0 = scalar %arg1 : f32
//     %1 = load %arg0[column - 4] if column - 4 >= 0 else %0 : f32
//     store %1, %arg2[column]

#include "raddle/Core/Formula/Formula.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/FormatVariadic.h"

using namespace mlir;
using namespace mlir::raddle;

static std::string getName(Axis axis) {
  constexpr const char *names[] = {"batch", "row", "column", "k"};
  return axis <= K ? names[axis] : "k" + std::to_string(axis - K);
}

static std::string getName(Value value) {
  std::string name;
  llvm::raw_string_ostream os(name);
  value.printAsOperand(os, OpPrintingFlags());
  return name;
}

namespace {
class FormulaPrinter {
public:
  FormulaPrinter(const Formula &formula, raw_ostream &os)
      : formula(formula), os(os) {}
  void print();

private:
  std::string format(const Node *node) const {
    return "%" + std::to_string(numbers.lookup(node));
  }
  std::string format(ArrayRef<const Node *> nodes) const {
    return llvm::join(
        llvm::map_range(nodes, [&](const Node *node) { return format(node); }),
        ", ");
  }
  std::string format(const Poly &poly) const {
    return formula.space.format(poly,
                                [&](AtomId leaf) { return formatLeaf(leaf); });
  }
  std::string format(const Mask &mask) const;
  std::string formatLeaf(AtomId leaf) const;
  std::string formatGuard(const Mask &mask) const {
    return mask.isAlways() ? "" : " if " + format(mask);
  }
  void printDefinition(const Node *node);

  const Formula &formula;
  raw_ostream &os;
  DenseMap<const Node *, size_t> numbers;
};
} // namespace

std::string FormulaPrinter::formatLeaf(AtomId leaf) const {
  for (Axis axis : formula.domain->getAxes())
    if (formula.domain->getPosition(axis).asAtom() == leaf)
      return getName(axis);
  if (auto data = formula.dataLeaves.find(leaf);
      data != formula.dataLeaves.end())
    return format(data->second);
  const Sizes::Source &source = formula.sizes.getSources().at(leaf);
  std::string name = getName(source.value);
  if (isa<TensorType>(source.value.getType()))
    name = llvm::formatv("dim({0}, {1})", name, source.dim);
  if (source.divisor != 1)
    name = llvm::formatv("({0} / {1})", name, source.divisor);
  return name;
}

std::string FormulaPrinter::format(const Mask &mask) const {
  SmallVector<std::string> parts;
  if (!mask.bounds.isAlways() || mask.conditions.empty())
    parts.push_back(mask.bounds.format(
        formula.space, [&](AtomId leaf) { return formatLeaf(leaf); }));
  for (const Node *condition : mask.conditions)
    parts.push_back(format(condition));
  return llvm::join(parts, " and ");
}

void FormulaPrinter::printDefinition(const Node *node) {
  switch (node->kind) {
  case Node::Constant:
    os << "constant ";
    node->attribute.print(os, /*elideType=*/true);
    return;
  case Node::Scalar:
    os << "scalar " << getName(node->value);
    return;
  case Node::Position:
    os << "position " << format(node->position);
    return;
  case Node::Inside:
  case Node::Live:
    os << (node->kind == Node::Live ? "live " : "inside ")
       << format(node->mask);
    return;
  case Node::Load:
    os << "load " << getName(node->value) << '[' << format(node->position)
       << ']' << formatGuard(node->mask)
       << (node->operands.empty() ? "" : " else ");
    break;
  case Node::Apply:
    os << *node->name << ' ';
    break;
  case Node::Checked:
    os << "checked ";
    break;
  case Node::Reduce:
    os << "reduce " << vector::stringifyCombiningKind(node->combiner) << ' ';
    break;
  case Node::Contract:
    os << "contract over " << getName(node->summed) << ' ';
    break;
  }
  os << format(ArrayRef(node->operands));
  if (node->kind == Node::Reduce)
    os << formatGuard(node->mask);
}

void FormulaPrinter::print() {
  for (Axis axis : formula.domain->getAxes())
    if (const Poly &extent = formula.domain->getExtent(axis); extent != 1)
      os << "axis " << getName(axis) << ": " << format(extent) << '\n';
  for (const Node *node : formula.getNodes()) {
    numbers.try_emplace(node, numbers.size());
    os << format(node) << " = ";
    printDefinition(node);
    os << " : " << node->type << '\n';
  }
  for (const Store &store : formula.stores)
    os << "store " << format(store.value) << ", " << getName(store.dest) << '['
       << format(store.position) << ']' << formatGuard(store.mask) << '\n';
}

void Formula::print(raw_ostream &os) const {
  FormulaPrinter(*this, os).print();
}
