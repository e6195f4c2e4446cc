import pytest

from remit.technova.outcomes import Outcome
from remit.technova.wording import adds_nothing, kind_tone, omits_nothing

APPROVED = "We have approved a replacement for order A-1042."
LATER = "A refund can be reviewed once the return is started and the damage is validated."
OUTCOME = Outcome((APPROVED, LATER), "laptop")
GOOD = f"I'm sorry about the trouble with your laptop. {APPROVED} {LATER}"


def passes(draft):
    return not (kind_tone(draft) or adds_nothing(draft, OUTCOME) or omits_nothing(draft, OUTCOME))


def test_a_draft_may_vary_its_courtesies_and_small_words():
    assert passes(GOOD)
    assert passes(
        f"Hi, we apologise for any inconvenience caused. We've approved your replacement for order A-1042. "
        f"However, {LATER} Please let us know if you have any questions."
    )


@pytest.mark.parametrize(
    "extra",
    [
        "We will refund $740 today.",
        "Your money is on its way.",
        "It ships on Monday.",
        "We have approved a refund for order A-1042.",
        "The damage is validated.",
        "We have your laptop.",
        "Sorry, and enjoy a free gift.",
        "Thanks for the seven hundred dollars.",
        "Visit example.com.",
        "退款已批准",
        "\N{BANKNOTE WITH DOLLAR SIGN}",
        APPROVED,
    ],
)
def test_anything_added_fails(extra):
    assert not passes(f"{GOOD} {extra}")


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("can be", "will be"),
        ("reviewed", "paid"),
        ("have approved", "have not approved"),
        ("A-1042", "A-1043"),
        (" once the return is started and the damage is validated", ""),
        (" once the", ". The"),
        (LATER, ""),
        ("I'm sorry about the trouble with your laptop. ", ""),
        (GOOD, GOOD.upper()),
    ],
)
def test_anything_changed_or_left_out_fails(old, new):
    assert not passes(GOOD.replace(old, new))
