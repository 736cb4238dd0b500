"""The requirement that a bisect ends with."""

import pytest

import torchwhen

WINDOW = "assert torch.V[:2] != (1, 2)"


@pytest.mark.parametrize(
    ("body", "options", "avoid", "note"),
    [
        (WINDOW, {}, "!=1.2.*", "The newest release, 2.0.0, is clear of it."),
        (WINDOW, {"good": "1.1", "bad": "1.2.1"}, "<1.2", "up to 2.0.0, were not tried"),
        ("assert torch.V != (1, 5, 0)", {}, "!=1.5.0", "is clear"),
        ("assert torch.V >= (1, 4)", {}, ">=1.4", "is clear"),
        ("torch.added_in_1_3()\nassert torch.V >= (1, 5)", {}, ">=1.5", "is clear"),
        ("assert torch.V < (1, 4)", {}, "<1.4", "The newest release, 2.0.0, still shows it."),
        ("print(torch.V < (1, 4))", {"good": "1.0", "bad": "2.0", "metric": "output"}, "<1.4", ""),
        ("print(torch.V < (1, 4))", {"bad": "1.1", "metric": "output"}, ">=1.4", ""),
        (
            "print(torch.V[:2] == (1, 2))",
            {"good": "1.0", "metric": "output"},
            "!=1.2.*",
            "is clear",
        ),
        (
            "print(1 + (torch.V < (1, 4)))",
            {"good": "1.3", "bad": "1.4", "number": "(.)"},
            "<1.4",
            "",
        ),
        ("assert False", {}, None, ""),
    ],
)
def test_it_keeps_clear_of_what_was_seen_and_says_what_was_not(project, body, options, avoid, note):
    verdict = project.bisect(body, **options)
    assert verdict.avoid == avoid
    assert note in verdict.avoid_note
    assert (f"require torch{avoid}." in str(verdict)) == bool(avoid)


def test_a_command_whose_output_changed_is_not_called_supported_there(project):
    command = ["python", project.script("print(torch.V < (1, 4))")]
    verdict = torchwhen.bisect(command=command, metric="output", good="1.3", bad="1.4")
    assert (verdict.support, verdict.avoid) == ((), "<1.4")
