//===- Control.cpp - Branches and calls -----------------------------------===//

#include "isa/Decoder.h"
#include "isa/SystemCalls.h"

namespace raddle::sim {

using Kind = ptx::Expr::Kind;
using CallSlots = std::vector<CallSlot>;

static void decodeBranch(Decoder &decoder) {
  decoder.accept("uni");
  decoder.emit([target = &decoder.label(decoder.take())](
                   Warp &warp, Mask lanes) { warp.jump(lanes, *target); });
}

/// Calls `body` once for each distinct value of `selector`, with its lanes.
template <typename Body>
static void forEachChoice(Warp &warp, Operand selector, Mask lanes, Body body) {
  while (lanes != 0) {
    uint64_t choice = warp.readLane(selector, firstLane(lanes));
    Mask agreeing = 0;
    for (uint32_t lane : LanesOf{lanes})
      agreeing |= warp.readLane(selector, lane) == choice ? laneBit(lane) : 0;
    body(choice, agreeing);
    lanes &= ~agreeing;
  }
}

static void decodeIndexedBranch(Decoder &decoder) {
  decoder.accept("uni");
  Operand selector = decoder.source(Type::U32);
  std::vector<const Instruction *> targets;
  for (const ptx::Expr &label : decoder.take().items)
    targets.push_back(&decoder.label(label));
  decoder.emit([=](Warp &warp, Mask lanes) {
    uint64_t &divergent = warp.cluster.counters.divergentBranches;
    uint64_t before = divergent;
    forEachChoice(warp, selector, lanes, [&](uint64_t choice, Mask agreeing) {
      if (choice >= targets.size())
        warp.fault(CUDA_ERROR_INVALID_PC, firstLane(agreeing),
                   concat("branch to target ", choice, " of ", targets.size()));
      warp.jump(agreeing, *targets[choice]);
    });
    divergent = std::min(divergent, before + 1);
  });
}

//===----------------------------------------------------------------------===//
// Calls
//===----------------------------------------------------------------------===//

static CallSlots decodeCallSlots(Decoder &decoder) {
  CallSlots slots;
  if (decoder.operandsLeft() == 0 || !decoder.peek().is(Kind::List))
    return slots;
  for (const ptx::Expr &item : decoder.take().items) {
    if (item.is(Kind::Variable) || item.is(Kind::Register))
      slots.push_back(decoder.scope.callSlot(item));
    else
      slots.push_back(
          {false, 8, 0,
           decoder.source(item,
                          item.is(Kind::Float32) ? Type::B32 : Type::B64)});
  }
  return slots;
}

static uint64_t readSlot(Warp &warp, const Frame &frame, const CallSlot &slot,
                         uint32_t lane) {
  if (!slot.onStack)
    return warp.readLane(slot.operand, lane);
  uint64_t value = 0;
  std::memcpy(&value, warp.stackOf(lane) + frame.stackStart + slot.stackOffset,
              std::min(slot.bytes, 8U));
  return value;
}

static void writeSlot(Warp &warp, const Frame &frame, const CallSlot &slot,
                      const Lanes<uint64_t> &values, Mask lanes) {
  if (!slot.onStack)
    return warp.writeBits(slot.operand, values, lanes);
  for (uint32_t lane : LanesOf{lanes})
    std::memcpy(warp.stackOf(lane) + frame.stackStart + slot.stackOffset,
                &values[lane], std::min(slot.bytes, 8U));
}

/// Copies arguments or results out of the current frame and into `to`.
static void transfer(Warp &warp, const CallSlots &sources, Frame &to,
                     const CallSlots &targets, Mask lanes) {
  if (sources.size() != targets.size())
    warp.fault(CUDA_ERROR_ILLEGAL_INSTRUCTION, firstLane(lanes),
               "the call does not match the function's signature");
  Frame &from = warp.frame();
  for (size_t index = 0; index < sources.size(); ++index) {
    const CallSlot &source = sources[index];
    const CallSlot &target = targets[index];
    if (source.onStack && target.onStack) {
      for (uint32_t lane : LanesOf{lanes})
        std::memcpy(warp.stackOf(lane) + to.stackStart + target.stackOffset,
                    warp.stackOf(lane) + from.stackStart + source.stackOffset,
                    std::min(source.bytes, target.bytes));
      continue;
    }
    Lanes<uint64_t> values{};
    for (uint32_t lane : LanesOf{lanes})
      values[lane] = readSlot(warp, from, source, lane);
    warp.bind(to);
    writeSlot(warp, to, target, values, lanes);
    warp.bind(from);
  }
}

static void emitSystemCall(Decoder &decoder, std::string_view name,
                           const CallSlots &results,
                           const CallSlots &arguments) {
  auto found = std::ranges::find(systemCalls(), name, &SystemCall::name);
  if (found == systemCalls().end())
    decoder.fail(
        concat("'", name, "' has no body, and the driver does not supply it"));
  decoder.scope.routine.callsPrintf |= name == "vprintf";
  decoder.require(arguments.size() == found->arguments,
                  "wrong number of arguments");
  decoder.emit([=, run = found->run](Warp &warp, Mask lanes) {
    SystemCall::Arguments values{};
    for (uint32_t lane : LanesOf{lanes})
      for (size_t index = 0; index < arguments.size(); ++index)
        values[lane][index] =
            readSlot(warp, warp.frame(), arguments[index], lane);
    Lanes<uint64_t> returned = run(warp, lanes, values);
    for (const CallSlot &result : results)
      writeSlot(warp, warp.frame(), result, returned, lanes);
  });
}

static void decodeCall(Decoder &decoder) {
  decoder.accept("uni");
  CallSlots results = decodeCallSlots(decoder);
  decoder.require(std::ranges::none_of(results,
                                       [](const CallSlot &slot) {
                                         return slot.operand.isConstant;
                                       }),
                  "a result cannot be a constant");
  const ptx::Expr &callee = decoder.take();
  CallSlots arguments = decodeCallSlots(decoder);
  std::optional<Symbol> symbol = decoder.scope.findSymbol(callee);
  if (symbol && symbol->function &&
      !decoder.scope.findRoutine(*symbol->function))
    return emitSystemCall(decoder, callee.name, results, arguments);
  if (!symbol && decoder.operandsLeft() != 0)
    decoder.take(); // The prototype, or the list of possible targets.

  Action onReturn = Action::of([results](Warp &warp, Mask lanes) {
    transfer(warp, warp.frame().routine->results, *warp.frame().caller, results,
             lanes);
  });
  decoder.emit(
      [=, target = decoder.source(callee, Type::U64)](Warp &warp, Mask lanes) {
        forEachChoice(warp, target, lanes, [&](uint64_t address, Mask callers) {
          auto routine = std::find_if(warp.kernel.routines.begin() + 1,
                                      warp.kernel.routines.end(),
                                      [&](const Routine &candidate) {
                                        return candidate.address == address;
                                      });
          if (routine == warp.kernel.routines.end())
            warp.fault(CUDA_ERROR_INVALID_PC, firstLane(callers),
                       concat("call to ", Hex{address},
                              ", which is no function that this kernel names"));
          transfer(warp, arguments, warp.call(callers, *routine, &onReturn),
                   routine->parameters, callers);
        });
      });
}

static void decodeAlloca(Decoder &decoder) {
  decoder.accept("local");
  Type type = decoder.type();
  Operand result = decoder.result(type);
  Operand size = decoder.source(type);
  uint64_t alignment =
      decoder.operandsLeft() ? decoder.immediate(0, 1 << 23) : 0;
  decoder.require(alignment == 0 || std::has_single_bit(alignment),
                  "the alignment must be a power of two");
  alignment = std::max<uint64_t>(alignment, 8);
  decoder.emit([=](Warp &warp, Mask lanes) {
    Lanes<uint64_t> starts{};
    for (uint32_t lane : LanesOf{lanes}) {
      starts[lane] = alignUp(warp.frame().stackEnds[lane], alignment);
      warp.resizeStack(
          lane, starts[lane] +
                    std::min<uint64_t>(warp.readLane(size, lane), UINT32_MAX));
    }
    warp.writeBits(result, starts, lanes);
  });
}

static void decodeStackSave(Decoder &decoder) {
  decoder.emit(
      [result = decoder.result(decoder.type())](Warp &warp, Mask lanes) {
        Lanes<uint64_t> ends;
        std::ranges::copy(warp.frame().stackEnds, ends.begin());
        warp.writeBits(result, ends, lanes);
      });
}

static void decodeStackRestore(Decoder &decoder) {
  decoder.emit([end = decoder.source(decoder.type())](Warp &warp, Mask lanes) {
    for (uint32_t lane : LanesOf{lanes})
      warp.resizeStack(lane, warp.readLane(end, lane));
  });
}

static void decodeReturn(Decoder &decoder) {
  decoder.accept("uni");
  decoder.emit([](Warp &warp, Mask lanes) { warp.leave(lanes); });
}

static void decodeExit(Decoder &decoder) {
  decoder.emit([](Warp &warp, Mask lanes) { warp.exit(lanes); });
}

static void decodeTrap(Decoder &decoder) {
  decoder.emit([](Warp &warp, Mask lanes) {
    warp.fault(CUDA_ERROR_LAUNCH_FAILED, firstLane(lanes), "trap");
  });
}

static void decodeSleep(Decoder &decoder) {
  decoder.source(decoder.type());
  decoder.emit([](Warp &warp, Mask) { warp.polls.note(0, 0); });
}

/// Kernels of one stream never overlap here, so a wait only ends the check on
/// what the launch before writes.
static void decodeGridDependency(Decoder &decoder) {
  if (decoder.expectAny("launch_dependents wait") != "wait")
    return decoder.emitNothing();
  decoder.emit([](Warp &warp, Mask) { warp.cluster.isEarly = false; });
}

Family controlFamily() {
  return {"Control flow",
          {{"bra", decodeBranch},
           {"brx.idx", decodeIndexedBranch},
           {"call", decodeCall},
           {"alloca", decodeAlloca, "u32 u64"},
           {"stacksave", decodeStackSave, "u32 u64"},
           {"stackrestore", decodeStackRestore, "u32 u64"},
           {"ret", decodeReturn},
           {"exit", decodeExit},
           {"trap", decodeTrap},
           {"brkpt", decodeTrap},
           {"nanosleep", decodeSleep, "u32"},
           {"griddepcontrol", decodeGridDependency, {}, 90}}};
}

} // namespace raddle::sim
