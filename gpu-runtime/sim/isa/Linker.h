//===- Linker.h - A kernel and all that it reaches --------------*- C++ -*-===//
//
// Each kernel gets its own copy of the functions that it calls, because shared
// variables have other addresses in each kernel.
//
//===----------------------------------------------------------------------===//

#ifndef RADDLE_SIM_ISA_LINKER_H
#define RADDLE_SIM_ISA_LINKER_H

#include "isa/RegisterLayout.h"

#include <unordered_map>

namespace raddle::sim {

struct Symbol {
  Space space = Space::Global;
  uint64_t address = 0;
  /// The address counts from the start of the call's stack.
  bool isOnStack = false;
  const ptx::Variable *variable = nullptr;
  const ptx::Function *function = nullptr;
};

using SymbolTable = std::unordered_map<std::string_view, Symbol>;

/// Lists a module's functions and variables. The caller gives addresses to the
/// global and constant ones. Throws if the module is not for `chip`.
SymbolTable collectSymbols(const ptx::Module &module, const Chip &chip);

/// Throws CUDA_ERROR_INVALID_PTX with the line and the cause.
std::unique_ptr<Kernel> link(const ptx::Module &module,
                             const ptx::Function &entry,
                             const SymbolTable &symbols);

/// What the decoder needs to know about the function that it is in.
struct RoutineScope {
  Operand constant(uint64_t bits, bool isWide);
  std::optional<Symbol> findSymbol(const ptx::Expr &expr) const;
  /// Null for a function with no body.
  const Routine *findRoutine(const ptx::Function &callee) const;
  CallSlot callSlot(const ptx::Expr &declared);

  Kernel &kernel;
  Routine &routine;
  const SymbolTable &symbols;
  const std::unordered_map<const ptx::Variable *, Symbol> &placed;
  std::map<std::pair<uint64_t, bool>, uint32_t> &constantRows;
  RegisterLayout registers;
};

} // namespace raddle::sim

#endif // RADDLE_SIM_ISA_LINKER_H
