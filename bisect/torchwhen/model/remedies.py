"""What `explain` finds by changing torch or the script, and running both sides again."""

from torchwhen.model.record import Record


class Function(Record):
    """A Python function of torch's that ran, and that differs between the two sides."""

    name: str
    confirmed: bool = False  # putting the good side's function back cured the bad side


class Workaround(Record):
    """With this code, both sides ran and the change was gone."""

    code: str
