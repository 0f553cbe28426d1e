"""Finds the stages of a shell line that write to a pipe. It reads only as much of the grammar as that takes."""

import re
from dataclasses import dataclass

_BLANKS = re.compile(r"(?:[ \t]|\\\n)+|#[^\n]*")
_REDIRECTION = re.compile(r"\d*(<<<|<<-?|>>|>\||[<>]&|<>|[<>](?!\())|&>>?")
_OPERATOR = re.compile(r"&&|\|\||;;&?|;&|\|&|[;&|()\n]")
_TEST = re.compile(r"\[\[\s.*?\s\]\](?![^\s;&|)])", re.DOTALL)
_QUOTED = re.compile(r"\\.|'[^']*'|\$'(?:\\.|[^'\\])*'", re.DOTALL)
_BACKQUOTED = re.compile(r"`((?:\\.|[^`\\])*)`", re.DOTALL)

# Each word that opens a compound command, with the one that closes it.
_COMPOUNDS = {
    "{": "}",
    "if": "fi",
    "case": "esac",
    **dict.fromkeys(("for", "select", "while", "until"), "done"),
}
_BEFORE_A_PIPELINE = ("then", "else", "elif", "do", "!", "time")


class _UnreadableError(Exception):
    pass


def writing_stages(line: str) -> list[tuple[int, int]]:
    """Where each starts and ends. A line that cannot be followed has none: the shell will say what is wrong."""
    scanner = _Scanner(line)
    try:
        scanner.commands("")
    except (_UnreadableError, RecursionError):
        return []
    return scanner.stages


@dataclass
class _Stage:
    start: int | None = None
    before_name: bool = True  # only there is a word such as `if` a keyword


class _Scanner:
    def __init__(self, line: str) -> None:
        self.stages: list[tuple[int, int]] = []
        self._line, self._at = line, 0
        self._documents: list[str] = []  # the words that end the here-documents of this line

    def commands(self, closer: str) -> None:
        """Read up to and past `closer`, which is empty for the line's end."""
        stage, in_pattern = _Stage(), closer == "esac"
        while True:
            while self._take(_BLANKS):
                pass
            start = self._at
            if start == len(self._line):
                if closer:
                    raise _UnreadableError
                return
            if redirection := self._take(_REDIRECTION):
                self._redirection(redirection[1])
            elif stage.before_name and self._line.startswith("((", start) and not in_pattern:
                self._arithmetic()
            elif operator := self._take(_OPERATOR):
                if operator[0] == "\n":
                    self._skip_documents()
                if in_pattern:
                    in_pattern, stage = operator[0] != ")", _Stage()
                    continue
                if operator[0] == ")":
                    if closer != ")":
                        raise _UnreadableError
                    return
                if operator[0] != "(":
                    if operator[0] in ("|", "|&") and stage.start is not None:
                        self.stages.append((stage.start, start))
                    stage, in_pattern = _Stage(), operator[0] in (";;", ";&", ";;&")
                    continue
                self.commands(")")
                stage.before_name = True  # a function's body may follow
            elif not (stage.before_name and self._take(_TEST)):
                word = self._word()
                if word == closer and (stage.before_name or in_pattern):
                    return
                if in_pattern:
                    continue
                if stage.before_name and word in _BEFORE_A_PIPELINE:
                    stage = _Stage()
                    continue
                if stage.before_name and word in _COMPOUNDS:
                    self.commands(_COMPOUNDS[word])
                elif stage.before_name and word in ("function", "coproc"):
                    self._take(_BLANKS)
                    self._word()
                else:
                    stage.before_name = False
            if stage.start is None:
                stage.start = start

    def _take(self, pattern: re.Pattern[str]) -> re.Match[str] | None:
        if found := pattern.match(self._line, self._at):
            self._at = found.end()
        return found

    def _redirection(self, operator: str | None) -> None:
        self._take(_BLANKS)
        target = self._word()
        if operator in ("<<", "<<-"):
            self._documents.append("\t*" * (operator == "<<-") + re.escape(re.sub(r"""['"\\]""", "", target)))

    def _skip_documents(self) -> None:
        while self._documents:
            last_line = re.compile(f"^{self._documents.pop(0)}$", re.MULTILINE).search(self._line, self._at)
            self._at = last_line.end() if last_line else len(self._line)

    def _word(self) -> str:
        line, start = self._line, self._at
        while self._at < len(line):
            if line.startswith(("<(", ">("), self._at):
                self._at += 2
                self.commands(")")
            elif line[self._at] in " \t\n;&|<>()":
                break
            else:
                self._piece()
        return line[start : self._at]

    def _piece(self, quoted: bool = False) -> None:
        """Read a character, or all of the quotation or substitution that it opens."""
        line, at = self._line, self._at
        if at >= len(line):
            raise _UnreadableError
        if (line[at] == "\\" or not quoted) and self._take(_QUOTED):
            return
        if line.startswith("$((", at):
            self._at += 1
            self._arithmetic()
        elif line.startswith("$(", at):
            self._at += 2
            self.commands(")")
        elif line.startswith("${", at):
            self._at += 2
            self._until("}", quoted)
        elif line[at] == '"':
            self._at += 1
            self._until('"', quoted=True)
        elif inner := self._take(_BACKQUOTED):
            if not re.search(r'\\[`\\$"]', inner[1]):  # the shell would take those backslashes out first
                self.stages += [(at + 1 + start, at + 1 + end) for start, end in writing_stages(inner[1])]
        elif line[at] in "`'" and not (quoted and line[at] == "'"):
            raise _UnreadableError
        else:
            self._at += 1

    def _until(self, closer: str, quoted: bool) -> None:
        while not self._line.startswith(closer, self._at):
            self._piece(quoted)
        self._at += 1

    def _arithmetic(self) -> None:
        """From a bracket to its partner. In there, `|` is no pipe."""
        self._at += 1
        while not self._line.startswith(")", self._at):
            if self._line.startswith("(", self._at):
                self._arithmetic()
            else:
                self._piece()
        self._at += 1
