from __future__ import annotations

import enum
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, date, datetime
from decimal import Decimal
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple, TypedDict
from uuid import UUID

import pydantic
import pytest

import sayso


class Speed(enum.Enum):
    SLOW = "slow"
    FAST = "fast"


@dataclass
class Line:
    price: Decimal
    due: date | None = None


class Invoice(pydantic.BaseModel):
    payee: str = pydantic.Field(alias="to")
    lines: list[Line]
    memo: str = pydantic.Field("", exclude=True)


class Shouted(pydantic.BaseModel):
    word: Annotated[str, pydantic.AfterValidator(str.upper)]


class Point(NamedTuple):
    x: Decimal
    y: int


class Terms(TypedDict):
    rate: Decimal


def echo(hint, gate):
    def refund(value):
        return value

    refund.__annotations__ = {"value": hint, "return": hint}
    return sayso.wrap(refund, gate=gate)


@pytest.mark.parametrize(
    ("hint", "before", "edit", "after"),
    [
        (int, 1, "9007199254740993", 9007199254740993),
        (
            Decimal,
            Decimal("1.10"),
            "0.12345678901234567890123456789012340",
            Decimal("0.12345678901234567890123456789012340"),
        ),
        (Any, Decimal("1.10"), "2.50", Decimal("2.50")),
        (float, 1.5, "2", 2.0),
        (date | None, None, '"2030-01-31"', date(2030, 1, 31)),
        (datetime, datetime(2030, 1, 1), '"2030-01-31T09:00:00Z"', datetime(2030, 1, 31, 9, tzinfo=UTC)),
        (Speed, Speed.SLOW, '"fast"', Speed.FAST),
        (Literal["a", "b"], "a", '"b"', "b"),
        (UUID, UUID(int=1), f'"{UUID(int=2)}"', UUID(int=2)),
        (Path, Path("/a"), '"/b"', Path("/b")),
        (set[int], {1}, "[3,2]", {2, 3}),
        (Sequence[date], [], '["2030-01-31"]', [date(2030, 1, 31)]),
        (Point, Point(Decimal(1), 1), "[1.5,2]", Point(Decimal("1.5"), 2)),
        (Terms, {"rate": Decimal(1)}, '{"rate":0.10}', {"rate": Decimal("0.10")}),
        (dict[int, Decimal], {}, '{"7":0.10}', {7: Decimal("0.10")}),
        (
            pydantic.HttpUrl,
            pydantic.HttpUrl("https://a.test/"),
            '"https://b.test/"',
            pydantic.HttpUrl("https://b.test/"),
        ),
        (
            Invoice,
            Invoice(to="ann", lines=[]),
            '{"payee":"bo","lines":[{"price":0.10,"due":"2030-01-31"}],"memo":""}',
            Invoice(to="bo", lines=[Line(Decimal("0.10"), date(2030, 1, 31))]),
        ),
    ],
)
def test_edits_and_stored_results_have_their_declared_types(server, hint, before, edit, after):
    refund = echo(hint, server.editing(f'{{"value":{edit}}}'))
    with sayso.options(key="k"):
        assert repr(refund(before)) == repr(after)
        assert refund(before) == after


@pytest.mark.parametrize(
    ("hint", "before", "edit"),
    [
        (float, 1.5, "0.12345678901234567890"),
        (list[int], [1], "[1.5]"),
        (list[int], [1], "[true]"),
        (date, date(2030, 1, 1), '"2030-02-30"'),
        (Speed, Speed.SLOW, '"warp"'),
        (Line, Line(Decimal(1)), '{"price":2,"due":null,"extra":1}'),
        (Line, Line(Decimal(1)), '{"price":2}'),
        (Shouted, Shouted(word="a"), '{"word":"b"}'),
    ],
)
def test_an_edit_that_would_not_run_as_shown_does_not_run(server, hint, before, edit):
    with pytest.raises(sayso.Cancelled, match=r"was not executed\. Reason: the edited arguments do not fit"):
        echo(hint, server.editing(f'{{"value":{edit}}}'))(before)


def test_an_unfit_edit_does_not_run_for_a_caller_that_comes_back(server):
    refund = echo(Speed, server.gate())
    with sayso.options(key="k", wait=False):
        with pytest.raises(sayso.Pending) as pending:
            refund(Speed.SLOW)
        server.approve(pending.value.call.id, '{"value":"warp"}')
        with pytest.raises(sayso.Failed, match=r"it could not be started; \w+ was not executed"):
            refund(Speed.SLOW)


def test_the_reviewer_learns_at_once_of_an_edit_of_the_wrong_shape(server):
    def review(id):
        for args in ('{"value":"1"}', '{"value":1.5}', "{}", '{"value":1,"other":1}'):
            server.approve(id, args, status=422)
        server.approve(id)

    assert echo(int, server.gate(review))(7) == 7


def test_what_is_shown_runs_though_the_caller_changes_its_object(server):
    invoice = Invoice(to="ann", lines=[Line(Decimal("0.10"))], memo="rent")

    def review(id):
        invoice.lines[0].price = Decimal(1000)
        assert server.get(id)["args"] == {
            "value": {"payee": "ann", "lines": [{"price": Decimal("0.10"), "due": None}], "memo": "rent"}
        }
        server.approve(id)

    assert echo(Invoice, server.gate(review))(invoice).lines == [Line(Decimal("0.10"))]


def test_rules_see_a_decimal_as_a_number(server):
    pay = sayso.tool(lambda amount: amount, name="pay", gate=server.gate(server.deny))
    assert pay(Decimal("9.99")) == Decimal("9.99")
    assert pay(Decimal("10.00")).startswith("denied by a human")


@pytest.mark.parametrize("value", [-0.0, Decimal("-0"), 1e22, 1e-7, 10**40, "<\u2028é😀\x00>", {"b": 1, "a": (2,)}])
def test_unusual_values_pass_unchanged(server, value):
    assert repr(sayso.wrap(lambda value: value, name="safe", gate=server.gate())(value)) == repr(value)


def test_hidden_arguments_pass_through_and_cannot_be_edited(server):
    context, sentinel = object(), object()

    class Bank:
        @sayso.wrap(gate=server.editing('{"a":2,"more":[3],"note":"new"}'), hide=["ctx"])
        def refund(self, ctx, a, /, *more, unset=sentinel, **extra):
            return self, ctx, a, more, unset, extra

        @sayso.wrap(gate=server.editing('{"ctx":1}'), hide=["ctx"])
        def other(self, ctx, **extra):
            pytest.fail("it ran")

    bank = Bank()
    assert bank.refund(context, 1, note="old") == (bank, context, 2, (3,), sentinel, {"note": "new"})
    assert server.calls()[0]["edit"]["args"] == {"a": 1, "more": [], "note": "old"}
    with pytest.raises(sayso.Cancelled, match="'ctx' is not an argument that can be edited"):
        bank.other(context)


@pytest.mark.parametrize("value", [object(), b"x", float("inf"), {1: 1, "1": 2}, pydantic.SecretStr("x"), "\ud800"])
def test_what_cannot_be_shown_is_refused(server, value):
    with pytest.raises(TypeError, match="'value' of refund cannot be shown"):
        echo(Any, server.gate())(value)
    assert server.calls() == []
