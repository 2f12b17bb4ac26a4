//===- Error.h - Failures that become driver error codes --------*- C++ -*-===//

#ifndef RADDLE_SIM_SUPPORT_ERROR_H
#define RADDLE_SIM_SUPPORT_ERROR_H

#include <cstdint>
#include <cuda.h>
#include <sstream>
#include <stdexcept>
#include <string>

namespace raddle::sim {

/// Prints as a hexadecimal number.
struct Hex {
  uint64_t value;
};

inline std::ostream &operator<<(std::ostream &out, Hex hex) {
  return out << "0x" << std::hex << hex.value << std::dec;
}

template <typename... Parts>
[[gnu::noinline, gnu::cold]] std::string concat(const Parts &...parts) {
  std::ostringstream out;
  (out << ... << parts);
  return out.str();
}

/// Thrown wherever a failure is found, and caught at the driver's entry points
/// and in its threads. It never reaches the host program.
class Error : public std::runtime_error {
public:
  Error(CUresult code, const std::string &message)
      : std::runtime_error(message), code(code) {}

  CUresult code;
};

[[noreturn]] inline void failAtLine(uint32_t line, const std::string &message) {
  throw Error(CUDA_ERROR_INVALID_PTX, concat("PTX line ", line, ": ", message));
}

} // namespace raddle::sim

#endif // RADDLE_SIM_SUPPORT_ERROR_H
