import re


class Error(Exception):
    """The base of Raddle's exceptions."""

    __module__ = "raddle"

    @property
    def location(self) -> tuple[str, int, int] | None:
        """The file, line and column in the program, if the error has a place."""
        found = re.search(
            r"^(.+?):(\d+):(\d+): (?!warning:|note:)", str(self), re.MULTILINE
        )
        return (found[1], int(found[2]), int(found[3])) if found else None


class CompileError(Error):
    """The program was refused."""

    __module__ = "raddle"


class ArgumentError(Error, TypeError, ValueError):
    """The arguments do not fit the function. Nothing has run."""

    __module__ = "raddle"


class RunError(Error, RuntimeError):
    """One of the program's checks failed, or the device did."""

    __module__ = "raddle"
