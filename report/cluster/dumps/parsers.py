"""What the JSON and YAML parsers make of a dump. A list is never held whole: its items come one by one.

JSON dumps of any size: one document or many, in a row or in an array.

YAML dumps of any size, built from the parser's events.

A loader would hold a whole list in memory, and turn `007`, `1.10`, `no` and dates into other values.
Here a plain scalar is a number or a boolean only if it would be written back the same; all else is text.
"""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import yaml
from yaml import MappingEndEvent, ScalarEvent

from report.cluster.decoding import MAX_ALIAS_GROWTH, MAX_OBJECT_SIZE, MAX_YAML_DEPTH, parse_int
from report.cluster.dumps.files import DumpText
from report.errors import DumpError


@dataclass(frozen=True, slots=True)
class Item:
    """One of a document's `items`. `fields` are those of the document that came before it."""

    value: Any
    line: int
    fields: dict[str, Any]


@dataclass(frozen=True, slots=True)
class Document:
    """Comes after its items, and has an empty list in their place."""

    value: Any
    line: int


Part = Item | Document


_SPACE = re.compile(r"[ \t\n]*")
_BETWEEN_DOCUMENTS = re.compile(r"(?:[ \t\n\x1a\x1e]+|---)*+")
_LOOKAHEAD = 64  # A number or a word this near the end of a piece may go on in the next.


def json_parts(text: DumpText) -> Iterator[Part]:
    return _Parser(text).parts()


class _Parser:
    """Walks the outer brackets by hand, and leaves each value inside to the standard library."""

    def __init__(self, text: DumpText) -> None:
        self._text = text
        self._buffer, self._position = "", 0
        self._line, self._counted = 1, 0
        # Numbers keep their spelling, which matters for a label such as 1.10.
        self._decode = json.JSONDecoder(parse_int=parse_int, parse_float=_number).raw_decode

    def parts(self) -> Iterator[Part]:
        while first := self._next(_BETWEEN_DOCUMENTS):
            if first == "[":
                for _ in self._members("]"):
                    yield from self._document()
            else:
                yield from self._document()

    def _document(self) -> Iterator[Part]:
        first, line = self._next(), self._line_at(self._position)
        if first != "{":
            yield Document(self._value(), line)
            return
        fields: dict[str, Any] = {}
        for _ in self._members("}"):
            if self._next() != '"':
                raise self._broken("expected a name in double quotes", self._position)
            key = self._value()
            self._take(":")
            if key == "items" and self._next() == "[":
                fields[key] = []
                yield from self._items(fields)
            else:
                fields[key] = self._value()
        self._text.object_ended()
        yield Document(fields, line)

    def _items(self, fields: dict[str, Any]) -> Iterator[Item]:
        for _ in self._members("]"):
            self._next()
            line = self._line_at(self._position)
            yield Item(self._value(), line, fields)
            self._text.object_ended()

    def _members(self, closing: str) -> Iterator[None]:
        """Stops at each member of the array or object that opens here, for the caller to read it."""
        self._position += 1
        if self._next() == closing:
            self._position += 1
            return
        yield
        while self._take("," + closing) == ",":
            yield

    def _take(self, allowed: str) -> str:
        found = self._next()
        if not found or found not in allowed:
            raise self._broken(f"expected {' or '.join(map(repr, allowed))}", self._position)
        self._position += 1
        return found

    def _next(self, skip: re.Pattern[str] = _SPACE) -> str:
        """Moves to the next character that counts and returns it; empty at the end."""
        while True:
            if skipped := skip.match(self._buffer, self._position):
                self._position = skipped.end()
            if self._position < len(self._buffer) or not self._read_more():
                return self._buffer[self._position : self._position + 1]

    def _value(self) -> Any:
        self._next()
        while True:
            try:
                value, end = self._decode(self._buffer, self._position)
            except json.JSONDecodeError as error:
                unfinished = error.msg.startswith("Unterminated string")
                if (unfinished or self._near_end(error.pos)) and self._read_more():
                    continue
                at = len(self._buffer) if unfinished else error.pos
                raise self._broken(error.msg.removesuffix(" at").lower(), at) from None
            except RecursionError:
                raise self._text.error("it is nested too deeply", line=self._line) from None
            if not (self._near_end(end) and self._read_more()):
                self._position = end
                return value

    def _near_end(self, position: int) -> bool:
        return position + _LOOKAHEAD >= len(self._buffer)

    def _read_more(self) -> bool:
        if not (piece := self._text.read()):
            return False
        self._line_at(self._position)
        self._buffer = self._buffer[self._position :] + piece
        self._position = self._counted = 0
        return True

    def _line_at(self, position: int) -> int:
        self._line += self._buffer.count("\n", self._counted, position)
        self._counted = position
        return self._line

    def _broken(self, problem: str, position: int) -> DumpError:
        cause = "the JSON is cut off" if position >= len(self._buffer) else f"the JSON is broken ({problem})"
        return self._text.error(cause, line=self._line_at(position))


def _number(text: str) -> float | str:
    return number if repr(number := float(text)) == text else text


_WORDS = {"": None, "~": None, "null": None, "Null": None, "NULL": None, "true": True, "false": False}
_NUMBER = re.compile(r"-?[0-9]{1,19}(\.[0-9]{1,17})?")
_TEXT_TAGS = ("!", "tag:yaml.org,2002:str")


def yaml_parts(text: DumpText) -> Iterator[Part]:
    try:
        yield from _Builder(text).parts()
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else None
        raise text.error(f"the YAML is broken or cut off ({error.problem})", line=line) from None
    except yaml.YAMLError:
        hint = "Give JSON or YAML, plain or in gzip; unpack any other archive first"
        raise text.error("it has characters that are not text", hint=hint) from None


class _Builder:
    def __init__(self, text: DumpText) -> None:
        self._text = text
        self._event = getattr(yaml, "CBaseLoader", yaml.BaseLoader)(text).get_event
        self._anchors: dict[str, tuple[Any, int, int]] = {}  # The value, its size and its depth.
        # In characters, with aliases written out.
        self._size = self._size_by_aliases = self._object_start = 0
        self._deepest = 0

    def parts(self) -> Iterator[Part]:
        self._event()
        while isinstance(self._event(), yaml.DocumentStartEvent):
            self._anchors.clear()
            first = self._event()
            is_sequence = isinstance(first, yaml.SequenceStartEvent)
            for event in self._members() if is_sequence else [first]:
                yield from self._document(event)
            self._event()

    def _document(self, start: Any) -> Iterator[Part]:
        line = _line(start)
        if not isinstance(start, yaml.MappingStartEvent) or start.anchor:
            yield Document(self._value(start, 0), line)
            self._object_ended()
            return
        fields: dict[str, Any] = {}
        for event in self._members():
            key = self._key(event)
            if key in fields:
                if key != next(iter(fields)):
                    hint = "Put a line with --- between documents"
                    raise self._text.error("a document has a key twice", line=_line(event), hint=hint)
                # The first key again: `kubectl get -o yaml >> FILE` puts no `---` between documents.
                yield Document(_merged(fields), line)
                self._object_ended()
                fields, line = {}, _line(event)
            value = self._event()
            if key == "items" and isinstance(value, yaml.SequenceStartEvent):
                fields[key] = []
                for item in self._members():
                    yield Item(self._value(item, 1), _line(item), fields)
                    self._object_ended()
            else:
                fields[key] = self._value(value, 1)
        yield Document(_merged(fields), line)
        self._object_ended()

    def _object_ended(self) -> None:
        self._text.object_ended()
        self._object_start = self._size

    def _members(self) -> Iterator[Any]:
        while not isinstance(event := self._event(), yaml.CollectionEndEvent):
            yield event

    def _key(self, event: Any) -> str:
        key = self._value(event, MAX_YAML_DEPTH) if not isinstance(event, yaml.CollectionStartEvent) else []
        if isinstance(key, dict | list):
            raise self._text.error("a key is not text, as in a template's {{ }}", line=_line(event))
        return str(event.value if isinstance(event, ScalarEvent) else key)

    def _value(self, event: Any, depth: int) -> Any:
        if isinstance(event, yaml.AliasEvent):
            return self._alias(event, depth)
        if event.anchor is None:
            return self._written(event, depth)
        size, deepest, self._deepest = self._size, self._deepest, depth
        value = self._written(event, depth)
        self._anchors[event.anchor] = (value, self._size - size, self._deepest - depth)
        self._deepest = max(self._deepest, deepest)
        return value

    def _written(self, event: Any, depth: int) -> Any:
        if isinstance(event, ScalarEvent):
            self._size += len(event.value) + 1
            return _scalar(event)
        self._size += 2
        self._reach(depth + 1, event)
        if isinstance(event, yaml.SequenceStartEvent):
            return [self._value(item, depth + 1) for item in self._members()]
        return _merged(self._mapping(depth + 1))

    def _mapping(self, depth: int) -> dict[str, Any]:
        """Most of a dump is scalars without an anchor in mappings, so those take no detour."""
        found, next_event = {}, self._event
        while type(event := next_event()) is not MappingEndEvent:
            if type(event) is ScalarEvent and event.anchor is None:
                key = event.value
                self._size += len(key) + 1
            else:
                key = self._key(event)
            if type(event := next_event()) is ScalarEvent and event.anchor is None:
                found[key] = _scalar(event)
                self._size += len(event.value) + 1
            else:
                found[key] = self._value(event, depth)
        return found

    def _alias(self, event: Any, depth: int) -> Any:
        if event.anchor not in self._anchors:
            raise self._text.error("an alias has no finished anchor before it", line=_line(event))
        value, size, height = self._anchors[event.anchor]
        self._reach(depth + height, event)
        self._size += size
        self._size_by_aliases += size
        allowed = MAX_OBJECT_SIZE + MAX_ALIAS_GROWTH * (self._size - self._size_by_aliases)
        if self._size - self._object_start > MAX_OBJECT_SIZE or self._size > allowed:
            raise self._refusal("its aliases expand to too much data", event)
        return value

    def _reach(self, depth: int, event: Any) -> None:
        if depth > MAX_YAML_DEPTH:
            raise self._refusal("it is nested too deeply", event)
        self._deepest = max(self._deepest, depth)

    def _refusal(self, cause: str, event: Any) -> DumpError:
        return self._text.error(cause, line=_line(event))


def _line(event: Any) -> int:
    return int(event.start_mark.line) + 1


def _scalar(event: Any) -> Any:
    text = event.value
    if event.tag in _TEXT_TAGS or (event.style and not event.tag):
        return text
    if text in _WORDS:
        return _WORDS[text]
    if text[-1].isdigit() and (found := _NUMBER.fullmatch(text)):
        number = float(text) if found[1] else int(text)
        return number if repr(number) == text else text
    return text


def _merged(mapping: dict[str, Any]) -> dict[str, Any]:
    """Applies the merge key: the mapping's own keys win, then those of the first source."""
    if "<<" in mapping:
        sources = mapping.pop("<<")
        for source in sources if isinstance(sources, list) else [sources]:
            if isinstance(source, dict):
                mapping = source | mapping
    return mapping
