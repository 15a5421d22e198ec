"""Parse JSON and YAML dumps of any size into plain data. A list's items are yielded one by one, to save memory."""

import io
import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import yaml
from yaml import MappingEndEvent, ScalarEvent

from report.cluster.decoding import parse_int
from report.cluster.dumps.files import DumpText
from report.errors import DumpError

REDACTED = "HIDDEN"
MAX_YAML_DEPTH = 200
MAX_ALIAS_RATIO = 20  # Aliases may expand a file to this many times its size, plus one object's.

_JSON_START = re.compile(r'\s*((\[\s*)?\{\s*["}]|//|/\*)')
_JSON_COMMENT = re.compile(r"(^|[\s,{\[])(//|/\*)")
_JSON_SPACE = re.compile(r"[ \t\n]*")
_JSON_DOCUMENT_SEPARATOR = re.compile(r"(?:[ \t\n\x1a\x1e]+|---)*+")
_JSON_LOOKAHEAD = 64  # A number or a keyword this near the end of a chunk may continue in the next.

_YAML_KEYWORDS = {"": None, "~": None, "null": None, "Null": None, "NULL": None, "true": True, "false": False}
_YAML_NUMBER = re.compile(r"-?[0-9]{1,19}(\.[0-9]{1,17})?")
_YAML_STRING_TAGS = ("!", "tag:yaml.org,2002:str")


@dataclass(frozen=True, slots=True)
class ParsedItem:
    """One of a document's `items`. `list_fields` holds the fields of the document that precede it."""

    value: Any
    line: int
    list_fields: dict[str, Any]


@dataclass(frozen=True, slots=True)
class ParsedDocument:
    """A top-level value. It follows its items, and has an empty list in their place."""

    value: Any
    line: int


Parsed = ParsedItem | ParsedDocument


def parse_dump(text: DumpText) -> Iterator[Parsed]:
    """Parse a dump as JSON or YAML. Its content decides which, not its file name."""
    start, is_only_chunk = text.peek()
    if not _JSON_START.match(start):
        return _YamlParser(text).parse()
    if not is_only_chunk:
        return _JsonParser(text).parse()
    try:
        return iter(list(_JsonParser(text).parse()))
    except DumpError as json_error:
        # YAML in flow style can start like JSON. However, YAML would take a /* comment */ for part of a key.
        if _JSON_COMMENT.search(start):
            raise
        stream = io.BytesIO(start.encode())
        copy = DumpText(stream, text.name, limits=text.limits, default_hint=text.default_hint)
        try:
            return iter(list(_YamlParser(copy).parse()))
        except DumpError:
            raise json_error from None


class _JsonParser:
    """Parses one JSON document or many, in a row or in an array.

    It walks the outer brackets itself, and leaves each value inside them to the standard library.
    """

    def __init__(self, text: DumpText) -> None:
        self._text = text
        self._buffer, self._position = "", 0
        self._line, self._counted = 1, 0  # The line number at the position `_counted`.
        # Numbers keep their spelling, which matters for a label such as 1.10.
        self._decode = json.JSONDecoder(parse_int=parse_int, parse_float=_parse_float).raw_decode

    def parse(self) -> Iterator[Parsed]:
        while first := self._peek(_JSON_DOCUMENT_SEPARATOR):
            if first == "[":
                for _ in self._members("]"):
                    yield from self._parse_document()
            else:
                yield from self._parse_document()

    def _parse_document(self) -> Iterator[Parsed]:
        first, line = self._peek(), self._advance_line(self._position)
        if first != "{":
            yield ParsedDocument(self._parse_value(), line)
            return
        fields: dict[str, Any] = {}
        for _ in self._members("}"):
            if self._peek() != '"':
                raise self._syntax_error("expected a name in double quotes", self._position)
            key = self._parse_value()
            self._expect(":")
            if key == "items" and self._peek() == "[":
                fields[key] = []
                yield from self._parse_items(fields)
            else:
                fields[key] = self._parse_value()
        self._text.end_object()
        yield ParsedDocument(fields, line)

    def _parse_items(self, fields: dict[str, Any]) -> Iterator[ParsedItem]:
        for _ in self._members("]"):
            self._peek()
            line = self._advance_line(self._position)
            yield ParsedItem(self._parse_value(), line, fields)
            self._text.end_object()

    def _members(self, closing: str) -> Iterator[None]:
        """Yield at each member of the array or object that opens here, so that the caller can read it."""
        self._position += 1
        if self._peek() == closing:
            self._position += 1
            return
        yield
        while self._expect("," + closing) == ",":
            yield

    def _expect(self, allowed: str) -> str:
        character = self._peek()
        if not character or character not in allowed:
            raise self._syntax_error(f"expected {' or '.join(map(repr, allowed))}", self._position)
        self._position += 1
        return character

    def _peek(self, skip: re.Pattern[str] = _JSON_SPACE) -> str:
        """Move to the next significant character and return it, or return "" at the end."""
        while True:
            if skipped := skip.match(self._buffer, self._position):
                self._position = skipped.end()
            if self._position < len(self._buffer) or not self._read_more():
                return self._buffer[self._position : self._position + 1]

    def _parse_value(self) -> Any:
        self._peek()
        while True:
            try:
                value, end = self._decode(self._buffer, self._position)
            except json.JSONDecodeError as error:
                # The standard parser reports an unfinished string at its start, and only its message says so.
                unfinished = error.msg.startswith("Unterminated string")
                if (unfinished or self._near_end(error.pos)) and self._read_more():
                    continue
                position = len(self._buffer) if unfinished else error.pos
                raise self._syntax_error(error.msg.removesuffix(" at").lower(), position) from None
            except RecursionError:
                raise self._text.error("it is nested too deeply", line=self._line) from None
            if not (self._near_end(end) and self._read_more()):
                self._position = end
                return value

    def _near_end(self, position: int) -> bool:
        return position + _JSON_LOOKAHEAD >= len(self._buffer)

    def _read_more(self) -> bool:
        if not (chunk := self._text.read()):
            return False
        self._advance_line(self._position)
        self._buffer = self._buffer[self._position :] + chunk
        self._position = self._counted = 0
        return True

    def _advance_line(self, position: int) -> int:
        self._line += self._buffer.count("\n", self._counted, position)
        self._counted = position
        return self._line

    def _syntax_error(self, problem: str, position: int) -> DumpError:
        cause = "the JSON is cut off" if position >= len(self._buffer) else f"the JSON is broken ({problem})"
        return self._text.error(cause, line=self._advance_line(position))


def _parse_float(text: str) -> float | str:
    """Return a float only if it would be written back the same way."""
    number = float(text)
    return number if repr(number) == text else text


class _YamlParser:
    """Builds plain data from the events of PyYAML's parser.

    A loader would hold an entire list in memory, and would turn `007`, `1.10`, `no` and dates into other values.
    Here a plain scalar becomes a number or a boolean only if it would be written back the same way.
    """

    def __init__(self, text: DumpText) -> None:
        self._text = text
        self._anchors: dict[str, tuple[Any, int, int]] = {}  # Each has its value, size and height.
        # These sizes are in characters, with aliases expanded.
        self._size = self._size_by_aliases = self._object_start = 0
        self._deepest = 0

    def read(self, _size: int = -1, /) -> str:
        """Give PyYAML the next chunk. troubleshoot.sh's mark for a redacted value would be a broken alias."""
        return self._text.read().replace(f"***{REDACTED}***", REDACTED)

    def parse(self) -> Iterator[Parsed]:
        try:
            self._next_event = getattr(yaml, "CBaseLoader", yaml.BaseLoader)(self).get_event
            self._next_event()  # The stream starts.
            while isinstance(self._next_event(), yaml.DocumentStartEvent):
                self._anchors.clear()
                first = self._next_event()
                is_sequence = isinstance(first, yaml.SequenceStartEvent)
                for event in self._members() if is_sequence else [first]:
                    yield from self._parse_document(event)
                self._next_event()  # The document ends.
        except yaml.MarkedYAMLError as error:
            line = error.problem_mark.line + 1 if error.problem_mark else None
            raise self._text.error(f"the YAML is broken or cut off ({error.problem})", line=line) from None
        except yaml.YAMLError:
            hint = "Give JSON or YAML, plain or in gzip; extract any other archive first"
            raise self._text.error("it has characters that are not text", hint=hint) from None

    def _parse_document(self, start: Any) -> Iterator[Parsed]:
        line = _start_line(start)
        if not isinstance(start, yaml.MappingStartEvent) or start.anchor:
            yield ParsedDocument(self._parse_value(start, 0), line)
            self._end_object()
            return
        fields: dict[str, Any] = {}
        for event in self._members():
            key = self._parse_key(event)
            if key in fields:
                if key != next(iter(fields)):
                    hint = "Put a line with --- between documents"
                    raise self._text.error("a document has a key twice", line=_start_line(event), hint=hint)
                # The first key starts a new document: `kubectl get -o yaml >> FILE` writes no `---`.
                yield ParsedDocument(_apply_merge_key(fields), line)
                self._end_object()
                fields, line = {}, _start_line(event)
            value = self._next_event()
            if key == "items" and isinstance(value, yaml.SequenceStartEvent):
                fields[key] = []
                for item in self._members():
                    yield ParsedItem(self._parse_value(item, 1), _start_line(item), fields)
                    self._end_object()
            else:
                fields[key] = self._parse_value(value, 1)
        yield ParsedDocument(_apply_merge_key(fields), line)
        self._end_object()

    def _end_object(self) -> None:
        self._text.end_object()
        self._object_start = self._size

    def _members(self) -> Iterator[Any]:
        while not isinstance(event := self._next_event(), yaml.CollectionEndEvent):
            yield event

    def _parse_key(self, event: Any) -> str:
        if not isinstance(event, yaml.CollectionStartEvent):
            key = self._parse_value(event, MAX_YAML_DEPTH)
            if not isinstance(key, dict | list):
                return str(event.value if isinstance(event, ScalarEvent) else key)
        raise self._text.error("a key is not text, as in a template's {{ }}", line=_start_line(event))

    def _parse_value(self, event: Any, depth: int) -> Any:
        if isinstance(event, yaml.AliasEvent):
            return self._expand_alias(event, depth)
        if event.anchor is None:
            return self._parse_literal(event, depth)
        size, deepest = self._size, self._deepest
        self._deepest = depth
        value = self._parse_literal(event, depth)
        self._anchors[event.anchor] = (value, self._size - size, self._deepest - depth)
        self._deepest = max(self._deepest, deepest)
        return value

    def _parse_literal(self, event: Any, depth: int) -> Any:
        if isinstance(event, ScalarEvent):
            self._size += len(event.value) + 1
            return _parse_scalar(event)
        self._size += 2
        self._check_depth(depth + 1, event)
        if isinstance(event, yaml.SequenceStartEvent):
            return [self._parse_value(item, depth + 1) for item in self._members()]
        return _apply_merge_key(self._parse_mapping(depth + 1))

    def _parse_mapping(self, depth: int) -> dict[str, Any]:
        """Parse a mapping. Scalars without an anchor make up most of a dump, so they are handled inline."""
        mapping, next_event = {}, self._next_event
        while type(event := next_event()) is not MappingEndEvent:
            if type(event) is ScalarEvent and event.anchor is None:
                key = event.value
                self._size += len(key) + 1
            else:
                key = self._parse_key(event)
            if type(event := next_event()) is ScalarEvent and event.anchor is None:
                mapping[key] = _parse_scalar(event)
                self._size += len(event.value) + 1
            else:
                mapping[key] = self._parse_value(event, depth)
        return mapping

    def _expand_alias(self, event: Any, depth: int) -> Any:
        if event.anchor not in self._anchors:
            raise self._text.error("an alias has no finished anchor before it", line=_start_line(event))
        value, size, height = self._anchors[event.anchor]
        self._check_depth(depth + height, event)
        self._size += size
        self._size_by_aliases += size
        max_object_size = self._text.limits.max_object_size
        allowed = max_object_size + MAX_ALIAS_RATIO * (self._size - self._size_by_aliases)
        if self._size - self._object_start > max_object_size or self._size > allowed:
            raise self._text.error("its aliases expand to too much data", line=_start_line(event))
        return value

    def _check_depth(self, depth: int, event: Any) -> None:
        if depth > MAX_YAML_DEPTH:
            raise self._text.error("it is nested too deeply", line=_start_line(event))
        self._deepest = max(self._deepest, depth)


def _start_line(event: Any) -> int:
    return int(event.start_mark.line) + 1


def _parse_scalar(event: Any) -> Any:
    text = event.value
    if event.tag in _YAML_STRING_TAGS or (event.style and not event.tag):
        return text
    if text in _YAML_KEYWORDS:
        return _YAML_KEYWORDS[text]
    if text[-1].isdigit() and (match := _YAML_NUMBER.fullmatch(text)):
        number = float(text) if match[1] else int(text)
        return number if repr(number) == text else text
    return text


def _apply_merge_key(mapping: dict[str, Any]) -> dict[str, Any]:
    """Resolve `<<`. The mapping's own keys win, and then those of the earliest source."""
    if "<<" in mapping:
        sources = mapping.pop("<<")
        for source in sources if isinstance(sources, list) else [sources]:
            if isinstance(source, dict):
                mapping = source | mapping
    return mapping
