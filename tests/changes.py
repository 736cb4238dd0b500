"""A verdict's changes, in forms that are short to compare."""


def edges(verdict):
    return [(change.kind, change.before, change.after) for change in verdict.changes]


def onsets(verdict):
    return [(change.kind, change.after) for change in verdict.changes]
