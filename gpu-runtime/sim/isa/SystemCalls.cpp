//===- SystemCalls.cpp - The functions that the driver supplies -----------===//

#include "isa/SystemCalls.h"

#include "machine/Access.h"

#include <cstdio>

namespace raddle::sim {

template <typename T>
static T readValue(Warp &warp, uint32_t lane, uint64_t address) {
  T value;
  std::memcpy(
      &value,
      locateRange(warp, lane, {Space::Generic, sizeof(T)}, address, sizeof(T)),
      sizeof(T));
  return value;
}

static std::string readString(Warp &warp, uint32_t lane, uint64_t address) {
  if (address == 0)
    return "(null)";
  std::string text;
  while (char next = readValue<char>(warp, lane, address++))
    text += next;
  return text;
}

namespace {

/// Formats one thread's `printf`. Its arguments lie in memory, each aligned to
/// its size.
class Printer {
public:
  Printer(Warp &warp, uint32_t lane, uint64_t arguments)
      : warp(warp), lane(lane), cursor(arguments) {}

  void print(std::string_view format) {
    while (!format.empty()) {
      size_t start = std::min(format.find('%'), format.size());
      text += format.substr(0, start);
      format.remove_prefix(start);
      size_t end = std::min(
          format.find_first_not_of("-+ #0123456789.*hlzjt", 1), format.size());
      if (end == format.size()) {
        text += format;
        return;
      }
      convert(format.substr(0, end), format[end]);
      format.remove_prefix(end + 1);
    }
  }

  std::string text;
  uint32_t argumentsUsed = 0;

private:
  template <typename T>
  T next() {
    cursor = alignUp(cursor, sizeof(T)) + sizeof(T);
    ++argumentsUsed;
    return readValue<T>(warp, lane, cursor - sizeof(T));
  }

  template <typename T>
  void append(const std::string &specification, T value) {
    std::array<char, 4096> buffer{};
    std::snprintf(buffer.data(), buffer.size(), specification.c_str(), value);
    text += buffer.data();
  }

  void convert(std::string_view prefix, char conversion) {
    // The host sees only flags, a width and a precision from the kernel.
    std::string flags;
    for (char c : prefix) {
      if (c == '*')
        flags += std::to_string(next<int32_t>());
      else if (c < 'a')
        flags += c;
    }
    auto isAmong = [&](std::string_view letters) {
      return letters.find(conversion) != std::string_view::npos;
    };
    bool isLong = prefix.find_first_of("lzjt") != std::string_view::npos;
    if (conversion == '%')
      text += '%';
    else if (isAmong("diouxX") && isLong)
      append(flags + "ll" + conversion, next<long long>());
    else if (isAmong("diouxX"))
      append(
          flags +
              std::string(std::min<size_t>(std::ranges::count(prefix, 'h'), 2),
                          'h') +
              conversion,
          next<int>());
    else if (conversion == 'c')
      append(flags + 'c', next<int>());
    else if (isAmong("eEfFgGaA"))
      append(flags + conversion, next<double>());
    else if (conversion == 'p')
      append(flags + 'p', reinterpret_cast<void *>(next<uintptr_t>()));
    else if (conversion == 's')
      append(flags + 's', readString(warp, lane, next<uint64_t>()).c_str());
    else
      text += std::string(prefix) + conversion;
  }

  Warp &warp;
  uint32_t lane;
  uint64_t cursor;
};

} // namespace

static Lanes<uint64_t> printFormatted(Warp &warp, Mask lanes,
                                      const SystemCall::Arguments &arguments) {
  Lanes<uint64_t> counts{};
  for (uint32_t lane : LanesOf{lanes}) {
    Printer printer(warp, lane, arguments[lane][1]);
    printer.print(readString(warp, lane, arguments[lane][0]));
    std::fputs(printer.text.c_str(), stdout);
    counts[lane] = printer.argumentsUsed;
  }
  std::fflush(stdout);
  return counts;
}

/// Each thread's line is worded as the driver words it, since tests match on
/// it.
static Lanes<uint64_t> failAssertion(Warp &warp, Mask lanes,
                                     const SystemCall::Arguments &arguments) {
  auto list = [](const Dim3 &id) {
    return concat("[", id[0], ",", id[1], ",", id[2], "]");
  };
  std::string lines;
  for (uint32_t lane : LanesOf{lanes}) {
    auto [message, file, line, function, characterBytes] = arguments[lane];
    lines += concat(lines.empty() ? "" : "\n", readString(warp, lane, file),
                    ":", static_cast<uint32_t>(line), ": ",
                    readString(warp, lane, function),
                    ": block: ", list(warp.block.id),
                    ", thread: ", list(warp.threadIds[lane]), " Assertion `",
                    readString(warp, lane, message), "` failed.");
  }
  warp.fault(CUDA_ERROR_ASSERT, firstLane(lanes), lines);
}

std::span<const SystemCall> systemCalls() {
  static constexpr std::array<SystemCall, 2> all = {
      {{"vprintf", 2, printFormatted}, {"__assertfail", 5, failAssertion}}};
  return all;
}

} // namespace raddle::sim
