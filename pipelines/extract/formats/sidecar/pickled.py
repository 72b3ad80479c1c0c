"""Read a pickle as plain data. Nothing that it names is imported or called: an object is read as its fields."""

import io
import pickletools
import warnings
from dataclasses import dataclass
from typing import Any

from runlake.pipelines.extract.errors import Unreadable
from runlake.pipelines.extract.limits import MAX_NESTING

MAX_BYTES = 1 << 20
MAX_EXPANDED = 1 << 20
"""The limit on values and characters. A shared value counts at each use, since a few bytes can expand to billions."""

_LITERALS = {
    *("INT", "BININT", "BININT1", "BININT2", "LONG", "LONG1", "LONG4", "FLOAT", "BINFLOAT"),
    *("UNICODE", "BINUNICODE", "SHORT_BINUNICODE", "BINUNICODE8", "STRING", "BINSTRING", "SHORT_BINSTRING"),
}
_CONSTANTS = {"NONE": None, "NEWTRUE": True, "NEWFALSE": False}
_CONSTANTS |= dict.fromkeys(("BINBYTES", "SHORT_BINBYTES", "BINBYTES8", "BYTEARRAY8"))


@dataclass(eq=False)
class _Object:
    """A class or function, or what calling it would give."""

    name: str
    arguments: Any = None
    state: Any = None


def load(stream: io.BytesIO) -> Any:
    """Read the next pickle in the stream as dicts, lists, text, numbers and None."""
    interpreter = _Interpreter()
    try:
        # Text of protocol 0 with a wrong escape in it gives a warning.
        with warnings.catch_warnings(action="ignore"):
            for opcode, argument, _ in pickletools.genops(stream):
                interpreter.step(opcode.name, argument)
        return _Expansion().plain(interpreter.stack.pop(), depth=1)
    except (ValueError, LookupError, TypeError, OverflowError):
        raise Unreadable(f"its pickle is damaged near byte {stream.tell():,}.") from None


class _Interpreter:
    """Interprets the pickle opcodes that build data. Tuples and sets become lists, so that nothing is hashed."""

    def __init__(self) -> None:
        self.stack: list[Any] = []
        self._below_marks: list[list[Any]] = []
        self._memo: dict[int, Any] = {}

    def step(self, opcode: str, argument: Any) -> None:
        stack = self.stack
        match opcode:
            case "BINPUT" | "LONG_BINPUT" | "PUT":
                self._memo[argument] = stack[-1]
            case _ if opcode in _LITERALS:
                stack.append(argument)
            case _ if opcode in _CONSTANTS:
                stack.append(_CONSTANTS[opcode])
            case "MEMOIZE":
                self._memo[len(self._memo)] = stack[-1]
            case "BINGET" | "LONG_BINGET" | "GET":
                stack.append(self._memo[argument])
            case "MARK":
                self._below_marks.append(stack)
                self.stack = []
            case "EMPTY_LIST" | "EMPTY_TUPLE" | "EMPTY_SET":
                stack.append([])
            case "EMPTY_DICT":
                stack.append({})
            case "TUPLE1" | "TUPLE2" | "TUPLE3":
                stack.append(self._pop(int(opcode[-1])))
            case "TUPLE" | "FROZENSET":
                items = self._pop_to_mark()
                self.stack.append(items)
            case "APPEND" | "APPENDS" | "ADDITEMS":
                items = self._pop(1) if opcode == "APPEND" else self._pop_to_mark()
                self._top(list).extend(items)
            case "SETITEM" | "SETITEMS":
                items = self._pop(2) if opcode == "SETITEM" else self._pop_to_mark()
                pairs = zip(items[::2], items[1::2], strict=True)
                self._top(dict).update((key, value) for key, value in pairs if _is_name(key))
            case "GLOBAL":
                stack.append(_Object(argument.replace(" ", ".")))
            case "STACK_GLOBAL":
                stack.append(_Object(".".join(name[:200] for name in self._pop(2))))
            case "REDUCE" | "NEWOBJ":
                called, arguments = self._pop(2)
                stack.append(_Object(called.name if isinstance(called, _Object) else "", arguments))
            case "BUILD":
                if isinstance(state := stack.pop(), dict) and isinstance(stack[-1], _Object):
                    stack[-1].state = stack[-1].state or state
            case "BINPERSID":
                stack[-1] = None  # A tensor's storage.
            case "PROTO" | "FRAME" | "STOP":
                pass
            case _:
                raise Unreadable(f"its pickle has the opcode {opcode}, which saved arguments do not need.")

    def _pop(self, count: int) -> list[Any]:
        return [self.stack.pop() for _ in range(count)][::-1]

    def _pop_to_mark(self) -> list[Any]:
        items, self.stack = self.stack, self._below_marks.pop()
        return items

    def _top(self, kind: type) -> Any:
        """Return the list or dict being filled at the top of the stack.

        For an `OrderedDict` and the like, that is its state.
        """
        top = self.stack[-1]
        if isinstance(top, _Object):
            top.state = kind() if top.state is None else top.state
            top = top.state
        if not isinstance(top, kind):
            raise TypeError
        return top


def _is_name(key: Any) -> bool:
    return isinstance(key, str) or (isinstance(key, int) and abs(key) < 1 << 60)


class _Expansion:
    """Converts the unpickled objects to plain data, within the limits on size and nesting."""

    def __init__(self) -> None:
        self._left = MAX_EXPANDED

    def plain(self, value: Any, depth: int) -> Any:
        self._left -= len(value) + 16 if type(value) is str else 16
        if self._left < 0 or depth >= MAX_NESTING:
            raise Unreadable("its pickle expands or nests too far.")
        if value is None or type(value) in (str, bool, float):
            return value
        if isinstance(value, list):
            return [self.plain(item, depth + 1) for item in value]
        if isinstance(value, dict):
            return {self.plain(key, depth): self.plain(item, depth + 1) for key, item in value.items()}
        if isinstance(value, _Object):
            return self._of_object(value, depth + 1)
        return value if value.bit_length() <= 256 else None

    def _of_object(self, value: _Object, depth: int) -> Any:
        if value.state is not None or value.arguments is None:
            return self.plain(value.name if value.state is None else value.state, depth)
        arguments = self.plain(value.arguments, depth)
        if not isinstance(arguments, list) or not arguments:
            return None
        if value.name.startswith("pathlib."):
            return "/".join(map(str, arguments)).replace("//", "/")
        # An enum's member is made from its value, or is looked up by its name.
        return arguments[-1] if len(arguments) == 1 or value.name.endswith(".getattr") else None
