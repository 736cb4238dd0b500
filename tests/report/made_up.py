"""Small matrices for the reports' tests."""

from torchwhen.model.results import CaseInfo, Cell, Change, Finding, Matrix, Sample, Setup, Step

AWKWARD = "<script>x</script> a|b `c` *d* [e](f) $\\bad{$ &amp; \"q' \x1b[31m\udcff"
AWKWARD_SHOWN = AWKWARD.replace("\x1b[31m\udcff", "\ufffd")
HALVED = Step(ratio=0.5, low=0.4, high=0.6, before_value=2, after_value=1)


def cell(release, outcome="pass", **fields):
    return Cell(**{"case": "prelu", "device": "cpu", **fields}, release=release, outcome=outcome)


def timed(release, *seconds, peak=2e6, **fields):
    samples = [Sample(seconds=value, peak_bytes=peak) for value in seconds]
    return cell(release, samples=samples, **fields)


def finding(**fields):
    usual = {"case": "prelu", "device": "cpu", "metric": "outcome", "status": "found"}
    return Finding(**{**usual, "summary": "It changed.", **fields})


def matrix(*cells, kernel=False, **fields):
    usual = {
        "date": "2027-01-04",
        "host": "2 cores",
        "releases": (),
        "devices": ["cpu"],
        "cases": [CaseInfo(name=name, kernel=kernel) for name in {c.case: 0 for c in cells}],
        "findings": (),
    }
    return Matrix(**{**usual, **fields}, cells=cells)


def awkward_matrix():
    """AWKWARD in every field that holds free text."""

    def fill(names):
        return dict.fromkeys(names.split(), AWKWARD)

    pair = {AWKWARD: AWKWARD}
    setup = Setup(
        build="whole",
        source="pypi",
        dependencies=pair,
        **fill("whole_because wheel python host commit"),
    )
    change = Change(
        kind="faster",
        before="1.0.0",
        after="2.0.0",
        step=HALVED,
        rivals=[AWKWARD],
        **fill("diff shared compare"),
    )
    named = fill("case variant")
    return matrix(
        timed("1.0.0", 2, setup=setup, **named, **fill("detail stack stdout stderr date")),
        timed("2.0.0", 1, **named),
        cell("2.1.0", "unavailable", detail=AWKWARD, **named),
        cases=[CaseInfo(kernel=True, variants=pair, **fill("name title link reported"))],
        findings=[
            finding(
                metric="time",
                changes=[change],
                notes=[AWKWARD],
                **fill("case variant summary failure command"),
            )
        ],
        notes=[AWKWARD],
        **fill("host date"),
    )
