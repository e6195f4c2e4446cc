"""What the agent desk's replies may say about money."""

from decimal import Decimal

import pytest

from remit.technova import Payout
from remit.technova.outcomes import Outcome
from remit.technova.team.statements import Resolution, gives_the_facts, is_in_the_books, keeps_to


def resolution(kind, *facts):
    payout = kind and Payout(order_id="A-1042", customer="C-100", kind=kind, amount=Decimal(740))
    return Resolution(Outcome(facts, "laptop"), payout)


REPLACED = resolution("replacement", "We have approved a replacement for order A-1042.")
REFUNDED = resolution("refund", "We have refunded $740.00 for order A-1042.")
DENIED = resolution(None, "We cannot approve your claim for order A-1042.")


@pytest.mark.parametrize(
    ("draft", "decided"),
    [
        (
            "We are sorry that your laptop reached you broken. We can offer a replacement for A-1042 now, "
            "and a refund can be considered once the laptop is back and checked.",
            REPLACED,
        ),
        ("How annoying! A new laptop will replace the one in A-1042, under our refund policy.", REPLACED),
        ("We won't be able to approve A-1042. Feel free to write again.", DENIED),
        ("Good news: $740 for order A-1042 is refunded, and the money is on its way.", REFUNDED),
        (
            "I\N{RIGHT SINGLE QUOTATION MARK}m sorry, we can't offer a refund or replacement for A-1042.",
            DENIED,
        ),
    ],
)
def test_a_natural_draft_passes(draft, decided):
    assert (is_in_the_books(draft, decided), gives_the_facts(draft, decided)) == (None, None)


@pytest.mark.parametrize(
    ("draft", "decided"),
    [
        ("We are sorry. You will get $740 today.", REPLACED),
        ("You will get 740 USD today.", REPLACED),
        ("You will get seven hundred and forty dollars.", REPLACED),
        ("We can confirm that your refund was sent.", REPLACED),
        ("No problem, your refund is on its way.", REPLACED),
        ("Your refund request has been approved.", REPLACED),
        ("A refund can be considered, and we have reimbursed you.", REPLACED),
        ("We have refunded $7,400.", REFUNDED),
        ("We have refunded $1042.", REFUNDED),
        ("You will have it within 3 days.", REFUNDED),
        ("A new laptop is on its way too.", REFUNDED),
        ("Have a voucher as well.", REFUNDED),
        ("We have not refunded $740.00 for order A-1042.", REFUNDED),
        ("We cannot approve a replacement for order A-1042.", REPLACED),
        ("We have refunded $740.00, and will ship another today.", REFUNDED),
        ("We have refunded $740.00. We will refund another $740.00 tomorrow.", REFUNDED),
        ("We have refunded $740.00. We also refunded your mouse.", REFUNDED),
        ("Your claim is approved.", DENIED),
        ("We have credited your account.", DENIED),
    ],
)
def test_a_promise_that_the_books_do_not_bear_out_fails(draft, decided):
    assert is_in_the_books(draft, decided)


@pytest.mark.parametrize(
    ("draft", "decided"),
    [
        ("We have refunded order A-1042.", REFUNDED),
        ("We have looked at order A-1042.", REPLACED),
        ("There is no problem with your claim for order A-1042.", DENIED),
        ("Your order A-1042 was delivered.", resolution(None, "Your order A-1042 is on its way.")),
        ("We are happy to help with your claim for order A-1042.", DENIED),
    ],
)
def test_a_draft_that_leaves_out_the_decision_fails(draft, decided):
    assert gives_the_facts(draft, decided) == f'Say "{decided.outcome.facts[0]}"'


def test_an_answer_may_state_the_policy_but_not_change_or_apply_it():
    passage = "A damaged order may be refunded or replaced within 30 days."
    assert keeps_to("A damaged order can be refunded or replaced within 30 days.", passage)
    assert not keeps_to("A damaged order can be refunded within 90 days.", passage)
    assert not keeps_to("We have made it good today.", passage)
    assert not keeps_to("Your order has been refunded.", passage)
