"""What a run keeps of an adaptation."""

from msgspec import Struct


class Adaptation(Struct, frozen=True):
    pass
