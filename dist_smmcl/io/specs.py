"""An argument that names an input: `[name=]path[#selector]`."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from glob import escape
from typing import Any

from dist_smmcl.errors import InputError
from dist_smmcl.io.failures import reading
from dist_smmcl.io.locations import Location, exists_locally, local_matches
from dist_smmcl.io.quoting import listed

AS_FEATURES, NO_ID, BY_POSITION, BY_NUMBER = "as-features", "no-id", "by-position", "by-number"
_FLAGS = (AS_FEATURES, NO_ID, BY_POSITION, BY_NUMBER, "header", "no-header")
COLUMN_KINDS = ("number", "category", "date", "text", "image")


class FrameArgument(str):
    """Stands for a DataFrame where the path of a file is expected. Its text is the name that messages use."""

    frame: Any

    @classmethod
    def of(cls, frame: Any, name: str) -> FrameArgument:
        argument = cls(name)
        argument.frame = frame
        return argument


@dataclass(frozen=True)
class Spec:
    """One `--view`, `--graph` or `--labels` argument."""

    name: str | None
    location: Location
    selector: tuple[str, ...]
    """Names or wildcards of columns or variables. One that starts with `-` is left out."""
    flags: frozenset[str] = frozenset()
    """The words after '#' that say how to read the file, such as `header`."""
    key: str | None = None
    """The id column, if `id=NAME` names it."""
    kinds: tuple[tuple[str, str], ...] = ()
    """Names or wildcards of columns, each with the kind that `NAME:KIND` gives it."""

    @classmethod
    def parse(cls, text: str) -> Spec:
        if isinstance(text, FrameArgument):
            return cls(None, Location(f"frame://{text}", str(text), text.frame), ())
        name, selector = None, ""
        named = re.fullmatch(r"([\w.\- ]+)=(.+)", text)
        if named and not any(exists_locally(path) or local_matches(path) for path in (text, text.rpartition("#")[0])):
            name, text = named.groups()
        after_credentials = text.rpartition("@")[2] if "://" in text else text
        if "#" in after_credentials and not exists_locally(text):
            text, _, selector = text.rpartition("#")
        terms = [term.strip() for term in selector.split(",") if term.strip()]
        key = next((term[3:] for term in terms if term.startswith("id=")), None)
        typed = [term for term in terms if ":" in term and term.rpartition(":")[2] in COLUMN_KINDS]
        kinds = tuple(term.rpartition(":")[::2] for term in typed)
        columns = tuple(term for term in terms if term not in (*_FLAGS, *typed) and not term.startswith("id="))
        return cls(name, Location.of(text), columns, frozenset(terms) & frozenset(_FLAGS), key, kinds)

    @property
    def origin(self) -> str:
        return self.location.origin

    @property
    def as_features(self) -> bool:
        return AS_FEATURES in self.flags

    @property
    def header(self) -> bool | None:
        """Whether the first line is a header, if that was said."""
        return True if "header" in self.flags else False if "no-header" in self.flags else None

    def at(self, location: Location) -> Spec:
        return replace(self, location=location)

    def expanded(self) -> list[Spec]:
        """Return an argument for each file that a pattern matches."""
        with reading(self.origin):
            return [self.at(location) for location in self.location.matches()]

    def without(self, names: Sequence[str]) -> Spec:
        """Return the argument with these columns left out."""
        return replace(self, selector=(*self.selector, *(f"-{escape(name).replace(',', '?')}" for name in names)))

    def portable(self) -> str:
        """Return the argument with an absolute path, and without credentials."""
        key = [] if self.key is None else [f"id={self.key}"]
        terms = ",".join([*self.selector, *map(":".join, self.kinds), *sorted(self.flags), *key])
        path = self.location.path if self.location.is_local else self.origin
        return (f"{self.name}=" if self.name else "") + path + (f"#{terms}" if terms else "")

    def chosen(self, names: Sequence[str]) -> list[str]:
        """Return the names that the selector asks for, in its order."""
        found = [self._find(term, names) for term in self.selector if not term.startswith("-")]
        return list(dict.fromkeys(name for group in found for name in group))

    def told_kinds(self, names: Sequence[str]) -> dict[str, str]:
        """Return the kinds that the selector gives to columns. A later term overrides an earlier one."""
        return {name: kind for term, kind in self.kinds for name in self._find(term, names)}

    def excluded(self, names: Sequence[str]) -> set[str]:
        """Return the names that the selector leaves out."""
        return {name for term in self.selector if term.startswith("-") for name in self._find(term[1:], names)}

    def _find(self, term: str, names: Sequence[str]) -> list[str]:
        found = [name for name in names if name == term or fnmatchcase(name, term) or name.startswith(f"{term}/")]
        found = found or [name for name in names if name.casefold() == term.casefold()]
        if not found:
            raise InputError(
                f"{self.origin}: nothing in it is called {term!r}. After '#', choose from {listed(names)}."
            )
        return found
