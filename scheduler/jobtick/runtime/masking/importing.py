"""The same rules, as the importers use them on other schedulers' files."""

from jobtick.runtime.masking import known, patterns

# The mask in imported commands, where stars would read as a shell pattern.
HIDDEN = "(hidden)"


def is_secret(name: str, value: str) -> bool:
    """Whether the value of an environment variable should not be written down."""
    return bool(known.of_variable(name, value))


def in_command(command: str | list[str]) -> bool:
    return any(patterns.find(_line(command)))


def masked(text: str) -> str:
    return patterns.covered(text, patterns.find(text), HIDDEN)


def masked_command(command: str | list[str]) -> str | list[str]:
    """A command fit for a screen. A list with a secret becomes one line: the pattern may span words."""
    return masked(_line(command)) if in_command(command) else command


def _line(command: str | list[str]) -> str:
    return command if isinstance(command, str) else " ".join(command)
