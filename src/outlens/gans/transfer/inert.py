"""Reading a pickle as data. Nothing is imported or called: what the stream would call becomes a `Call` record.

`pickle.Unpickler` is not used even with `find_class` overridden, since a few bytes can still make it allocate
gigabytes for its memo or hash a tuple of any depth.
"""

import pickletools
from collections.abc import Container
from dataclasses import dataclass, field
from typing import Any

MAX_OPCODES = 2_000_000
"""Far above an official file's, which holds its tensors in a few opcodes each."""

_LITERALS = {
    *("BININT", "BININT1", "BININT2", "LONG1", "BINFLOAT", "NONE"),
    *("SHORT_BINUNICODE", "BINUNICODE", "BINUNICODE8", "SHORT_BINBYTES", "BINBYTES", "BINBYTES8", "BYTEARRAY8"),
}
_FRESH = {"EMPTY_DICT": dict, "EMPTY_LIST": list, "EMPTY_SET": list, "EMPTY_TUPLE": tuple}
_TAKES = {"TUPLE1": 1, "TUPLE2": 2, "TUPLE3": 3, "APPEND": 1, "SETITEM": 2}


class PickleError(ValueError):
    """The stream is not one that we accept. The message completes "cannot be read: ..."."""


@dataclass(frozen=True)
class Name:
    """A reference to a function or a class, such as `torch.FloatStorage`."""

    dotted: str


@dataclass(eq=False, repr=False)
class Call:
    """What would be `name(*args)`, with the entries that would be set on it."""

    name: str
    args: tuple[Any, ...]
    entries: dict[Any, Any] = field(default_factory=dict)


def read_inert(stream: Any, allowed: Container[str]) -> Any:
    """Read one pickle from a stream in memory, and leave the stream just after it. Sets become lists."""
    machine = _Machine(allowed)
    try:
        for count, (opcode, argument, _) in enumerate(pickletools.genops(stream)):
            if count > MAX_OPCODES:
                raise PickleError(f"it holds more than {MAX_OPCODES:,} pickle instructions")
            machine.run(opcode.name, argument)
        return machine.stack.pop()
    except PickleError:
        raise
    except (ValueError, LookupError, TypeError, AttributeError) as error:
        raise PickleError("it is cut short, damaged, or not a pickle") from error


def entries(mapping: Any) -> dict[Any, Any]:
    """The entries of a dict, or of a record that stands for a subclass of dict."""
    found = mapping.entries if isinstance(mapping, Call) else mapping
    if not isinstance(found, dict):
        raise PickleError("a dictionary is missing where the format has one")
    return found


class _Machine:
    def __init__(self, allowed: Container[str]) -> None:
        self.allowed = allowed
        self.stack: list[Any] = []
        self.marks: list[int] = []
        self.memo: dict[int, Any] = {}

    def run(self, opcode: str, argument: Any) -> None:
        stack = self.stack
        match opcode:
            case _ if opcode in _LITERALS:
                stack.append(argument)
            case _ if opcode in _FRESH:
                stack.append(_FRESH[opcode]())
            case "NEWTRUE" | "NEWFALSE":
                stack.append(opcode == "NEWTRUE")
            case "MARK":
                self.marks.append(len(stack))
            case "MEMOIZE":
                self.memo[len(self.memo)] = stack[-1]
            case "BINPUT" | "LONG_BINPUT":
                self.memo[argument] = stack[-1]
            case "BINGET" | "LONG_BINGET":
                stack.append(self.memo[argument])
            case "TUPLE" | "TUPLE1" | "TUPLE2" | "TUPLE3" | "FROZENSET":
                stack.append(tuple(self._take(opcode)))
            case "APPEND" | "APPENDS" | "ADDITEMS":
                values = self._take(opcode)
                stack[-1].extend(values)
            case "SETITEM" | "SETITEMS":
                values = self._take(opcode)
                if not all(isinstance(key, str | int) for key in values[::2]):
                    raise PickleError("a dictionary has a key that is neither text nor a number")
                entries(stack[-1]).update(zip(values[::2], values[1::2], strict=True))
            case "GLOBAL":
                stack.append(self._name(*argument.split(" ")))
            case "STACK_GLOBAL":
                name = stack.pop()
                stack.append(self._name(stack.pop(), name))
            case "REDUCE" | "NEWOBJ":
                args = stack.pop()
                if not isinstance(args, tuple):
                    raise TypeError("the arguments of a call are a tuple")
                stack.append(Call(stack.pop().dotted, args))
            case "BUILD":
                stack.pop()  # Only NumPy values and TensorFlow networks have such state, and neither is used.
            case "PROTO" | "FRAME" | "STOP" | "BINPERSID" | "READONLY_BUFFER":
                pass
            case _:
                raise PickleError(f"it uses the pickle instruction {opcode}, which such a file does not")

    def _take(self, opcode: str) -> list[Any]:
        start = len(self.stack) - _TAKES[opcode] if opcode in _TAKES else self.marks.pop()
        if start < 0:
            raise IndexError("the stack is too short")
        values = self.stack[start:]
        del self.stack[start:]
        return values

    def _name(self, module: object, name: object) -> Name:
        if not (isinstance(module, str) and isinstance(name, str)):
            raise TypeError("a name is text")
        dotted = f"{module}.{name}"
        if dotted not in self.allowed:
            raise PickleError(f"it refers to {dotted[:80]!r}, which such a file does not (nothing in it was run)")
        return Name(dotted)
