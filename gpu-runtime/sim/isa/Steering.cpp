//===- Steering.cpp - What a dry run has to compute -----------------------===//

#include "isa/Steering.h"

#include "isa/Registers.h"

#include <map>
#include <utility>

namespace raddle::sim {

/// Its role if nothing needs its result.
static DryRole findOwnRole(const ptx::Statement &statement) {
  std::string_view opcode = statement.opcode;
  std::string_view name = mnemonicOf(statement);
  auto has = [&](const char *part) {
    return opcode.find(part) < opcode.size();
  };
  if (isAnyOf(name, {"atom", "red", "call", "tensormap"}) ||
      opcode.starts_with("st.async"))
    return DryRole::Refused;
  if (isAnyOf(name, {"ld", "ldu", "st"}) || opcode.starts_with("wmma.load") ||
      opcode.starts_with("wmma.store"))
    return has(".shared") || has(".local") || has(".param") || has(".const")
               ? DryRole::Skipped
               : DryRole::Located;
  if (isAnyOf(name, {"ldmatrix", "stmatrix"}))
    return DryRole::Skipped;
  bool synchronizes = isAnyOf(name, {"mbarrier", "bar", "barrier", "elect",
                                     "alloca", "setmaxnreg"}) ||
                      (name == "wgmma" && !has(".mma_async"));
  return hasResult(statement) && !synchronizes ? DryRole::Skipped
                                               : DryRole::Run;
}

using Writers = std::vector<std::vector<uint32_t>>;

/// Where the arithmetic ends that the statement at `branch` may jump around, or
/// else 0.
static size_t findDetour(const ptx::Function &function, size_t branch) {
  const std::vector<ptx::Statement> &all = function.statements;
  if (!all[branch].guard || mnemonicOf(all[branch]) != "bra")
    return 0;
  uint64_t target = all[branch].operands[0].value;
  size_t end = branch + 1;
  while (end != target &&
         isAnyOf(mnemonicOf(all[end]), {"add", "sub", "mul", "fma", "mov"}))
    ++end;
  bool rejoins =
      end == target || (mnemonicOf(all[end]) == "bra" && !all[end].guard &&
                        all[end].operands[0].value == target);
  return rejoins && end > branch + 1 ? end : 0;
}

static bool needsProduct(const ptx::Function &function, const Writers &writers,
                         const ptx::Expr &guard) {
  std::vector<bool> seen(writers.size());
  std::vector<uint32_t> pending;
  auto need = [&](uint64_t reg) {
    if (!seen[reg])
      pending.insert(pending.end(), writers[reg].begin(), writers[reg].end());
    seen[reg] = true;
  };
  forEachRegister(guard, need);
  while (!pending.empty()) {
    const ptx::Statement &statement = function.statements[pending.back()];
    pending.pop_back();
    if (isAnyOf(mnemonicOf(statement), {"mma", "wgmma"}))
      return true;
    forEachSource(statement, need);
  }
  return false;
}

static std::vector<DryRole> findRoles(const ptx::Function &function,
                                      Writers writers,
                                      const std::map<size_t, size_t> &detours) {
  std::vector<DryRole> roles;
  std::vector<uint32_t> pending;
  auto need = [&](uint64_t reg) {
    for (uint32_t writer : std::exchange(writers[reg], {}))
      pending.push_back(writer);
  };
  auto needInputs = [&](const ptx::Statement &statement, DryRole role) {
    if (role != DryRole::Skipped && statement.guard)
      forEachRegister(*statement.guard, need);
    if (role == DryRole::Run)
      return forEachSource(statement, need);
    if (role != DryRole::Located)
      return;
    // Fragments are vectors, and `wmma` ends in a stride.
    for (const ptx::Expr &operand : statement.operands)
      if (operand.is(ptx::Expr::Kind::Address) ||
          (mnemonicOf(statement) == "wmma" && operand.items.empty()))
        forEachRegister(operand, need);
  };

  for (const ptx::Statement &statement : function.statements)
    if (detours.contains(roles.size()))
      roles.push_back(DryRole::Taken);
    else
      needInputs(statement, roles.emplace_back(findOwnRole(statement)));
  while (!pending.empty()) {
    const ptx::Statement &statement = function.statements[pending.back()];
    DryRole &role = roles[pending.back()];
    pending.pop_back();
    if (role == DryRole::Run || role == DryRole::Refused)
      continue;
    // It reads shared memory by itself, and nothing has filled that.
    role = mnemonicOf(statement) == "wgmma" ? DryRole::Refused : DryRole::Run;
    needInputs(statement, role);
  }
  return roles;
}

/// A floor may leave out arithmetic that only some products call for. That
/// saves computing all of them.
std::vector<DryRole> findDryRoles(const ptx::Function &function) {
  Writers writers = findWriters(function);
  std::map<size_t, size_t> detours;
  for (size_t index = 0; index < function.statements.size(); ++index)
    if (size_t end = findDetour(function, index);
        end != 0 &&
        needsProduct(function, writers, *function.statements[index].guard))
      detours[index] = end;
  std::vector<DryRole> roles = findRoles(function, writers, detours);
  for (auto [branch, end] : detours)
    for (size_t index = branch + 1; index < end; ++index)
      if (roles[index] != DryRole::Skipped)
        return findRoles(function, writers, {});
  return roles;
}

} // namespace raddle::sim
