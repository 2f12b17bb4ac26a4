#include "raddle/Output/Host/OwnNames.h"

#include "mlir/IR/AttrTypeSubElements.h"
#include "mlir/Interfaces/FunctionInterfaces.h"

using namespace mlir;

void raddle::prefixDefinedFunctions(ModuleOp module, bool keepPublic) {
  DenseMap<Attribute, Attribute> references;
  for (auto function : module.getOps<FunctionOpInterface>()) {
    if (function.isExternal() || (keepPublic && function.isPublic()))
      continue;
    auto old = FlatSymbolRefAttr::get(function.getNameAttr());
    function.setName(getPrefixedName(old.getValue()));
    references[old] = FlatSymbolRefAttr::get(function.getNameAttr());
  }

  // One walk for all: SymbolTable::rename takes one for each.
  AttrTypeReplacer replacer;
  replacer.addReplacement([&](SymbolRefAttr reference) {
    return std::pair(references.lookup_or(reference, Attribute(reference)),
                     WalkResult::skip());
  });
  for (Operation &op : module.getOps())
    if (!op.hasTrait<OpTrait::SymbolTable>())
      replacer.recursivelyReplaceElementsIn(&op);
}
