// How the runtime reports failure. It throws nothing and never exits.

#ifndef RADDLE_GPU_RUNTIME_STATUS_H
#define RADDLE_GPU_RUNTIME_STATUS_H

#include <string>
#include <utility>

namespace raddle_runtime {

/// Success, or the cause of a failure in words.
class [[nodiscard]] Status {
public:
  Status() = default;
  static Status failure(std::string cause) {
    Status status;
    status.cause = std::move(cause);
    return status;
  }

  bool failed() const { return !cause.empty(); }
  const std::string &getCause() const { return cause; }

private:
  std::string cause;
};

} // namespace raddle_runtime

/// Returns from the enclosing function if the Status is a failure.
#define RADDLE_TRY(expression)                                                 \
  do {                                                                         \
    ::raddle_runtime::Status triedStatus = (expression);                       \
    if (triedStatus.failed())                                                  \
      return triedStatus;                                                      \
  } while (false)

#endif // RADDLE_GPU_RUNTIME_STATUS_H
