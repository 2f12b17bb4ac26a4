// Operands that are computed from fewer bytes than they take themselves.

#include "raddle/Core/Dialect/Raddle.h"
#include "raddle/Core/Formula/Accesses.h"

using namespace mlir;
using namespace mlir::raddle;

double PackedLoad::getBytes() const {
  return static_cast<double>(getStorageBytes(load->type)) /
         static_cast<double>(grains[0] * grains[1]);
}

ProductOperand PackedLoad::coarsen(Formula &formula,
                                   const ProductOperand &whole) const {
  ProductOperand coarse = whole;
  coarse.grains = grains;
  std::map<AtomId, Poly> scaled;
  for (Axis axis : {whole.across, whole.along})
    if (const Poly &position = formula.domain->getPosition(axis); position != 0)
      scaled[*position.asAtom()] = position * coarse.getGrain(axis);
  Node node = *load;
  node.position = formula.space.substitute(node.position, scaled);
  node.index.clear();
  // Neighbours are widened in one word, so a dead one must hold something.
  if (node.operands.empty())
    node.operands = {formula.addConstant(
        Builder(node.loc.getContext()).getZeroAttr(node.type), node.loc)};
  coarse.node = formula.add(node);
  return coarse;
}

SmallVector<PackedLoad> raddle::findPackedLoads(Formula &formula,
                                                const ProductOperand &operand) {
  int64_t wholeBytes = getStorageBytes(operand.node->type);
  if (wholeBytes > 2 || operand.node->kind == Node::Load)
    return {};
  SmallVector<PackedLoad> loads;
  double bytes = 0;
  for (const Node *load : formula.collect(Node::Load, operand.node)) {
    // A table that the weights index is read where they are widened.
    if (!(load->axes & bitOf(operand.along)) ||
        llvm::any_of(formula.getInputs(load), [&](const Node *input) {
          return input->axes & operand.getAxes();
        }))
      continue;
    auto getGrain = [&](Axis axis) {
      bool isCut =
          llvm::any_of(load->mask.bounds.getLimits(), [&](auto &limit) {
            return formula.space.getTags(limit.first) & bitOf(axis);
          });
      return isCut ? 1 : findGrain(formula, load->position, axis);
    };
    Grains grains = {getGrain(operand.across), getGrain(operand.along)};
    loads.push_back(
        {load, grains,
         isContiguous(formula, load->position, operand.along, grains[1])});
    bytes += loads.back().getBytes();
  }
  if (bytes >= static_cast<double>(wholeBytes))
    loads.clear();
  return loads;
}
