"""`chargeback.csv`, the items behind each of its lines, and the totals of all clusters.

What a statement says beside its figures: how they were worked out, and what has no price.
"""

from collections.abc import Iterator, Sequence
from typing import Any

from msgspec import structs

from report.accounting.statement import ExactCosts, RoundedCosts, Unpriced, as_money, round_to_cents
from report.accounting.team_rules import IDLE, SHARED
from report.formatting import join_names, number_text
from report.notices import Notice
from report.tables.period import ChargebackRow, ChargeRow, Hours, Statement, UnpricedRow
from report.tables.period.cost_allocation import CostAllocation, efficiencies, grouped, hours_of


def chargeback_rows(books: CostAllocation, before: ExactCosts | None) -> list[ChargebackRow]:
    terms, cents = books.ledger.terms, books.cents
    earlier = _comparable(books, before)
    items = grouped(books.items, lambda item: item.account.team)
    samples = books.samples_by(lambda account: account.team)
    rows = []
    for team in _teams(books):
        total, costs = cents.of_team(team), dict[str, Any]()
        if terms:
            costs = {"currency": terms.currency, "fully_priced": books.ledger.lines[team].fully_priced}
        if total is not None:
            costs |= {
                "direct_cost": as_money(cents.direct.get(team, 0)),
                "shared_cost": as_money(cents.shared[team]),
                "idle_cost": as_money(cents.idle[team]),
                "total_cost": as_money(total),
            }
        if before and earlier:
            costs |= _change(total, earlier.of_team(team) if team in before.lines else 0)
        hours = hours_of(item.hours for item in items.get(team, ()))
        rows.append(
            ChargebackRow(**books.head, team=team, hours=hours, **costs, **efficiencies(samples.get(team)))
        )
    return rows


def charge_rows(books: CostAllocation) -> list[ChargeRow]:
    items = grouped(books.items, lambda item: item.account.team)
    rows = []
    for team in _teams(books):
        for item in items.get(team, ()):
            run = books.details.runs.get(item.run or 0)
            cells = books.cells_of([item])
            cells["team"], cells["namespace"], cells["workload_kind"], cells["workload"] = item.account
            cells["item"] = "run" if run else "workload"
            if run:
                cells["name"], cells["run_id"] = run.name, run.run_id
            rows.append(ChargeRow(**cells))
        rows += [
            ChargeRow(**books.head, team=team, item=name, hours=Hours(), **books.cost_cells([cents], [whole]))
            for name, cents, whole in _shares(books, team)
            if cents
        ]
    return rows


def statement_of(
    clusters: Sequence[tuple[CostAllocation, ExactCosts | None]], departed: Sequence[ExactCosts] = ()
) -> Statement | None:
    """Each cluster with its period before, and that period of those retired since.

    None if nothing has a price, or if the currencies differ.
    """
    currencies = {books.ledger.terms.currency for books, _ in clusters if books.ledger.terms}
    if len(currencies) != 1 or not any(books.ledger.has_cost for books, _ in clusters):
        return None
    settled = [books.cents for books, _ in clusters]
    total, currency = sum(cents.total for cents in settled), currencies.pop()
    return Statement(
        currency=currency,
        total_cost=total / 100,
        direct_cost=sum(sum(cents.direct.values()) for cents in settled) / 100,
        shared_cost=sum(sum(cents.shared.values()) for cents in settled) / 100,
        idle_cost=sum(sum(cents.idle.values()) for cents in settled) / 100,
        node_cost=sum(sum(cents.nodes.values()) for cents in settled) / 100,
        fargate_cost=sum(cents.fargate for cents in settled) / 100,
        fixed_cost=sum(cents.fixed for cents in settled) / 100,
        fully_priced=all(books.ledger.terms and not books.ledger.unpriced for books, _ in clusters),
        **_change(total, _total_before(clusters, departed, currency)),
    )


def _teams(books: CostAllocation) -> list[str]:
    """The statement's own lines come last, and only if they hold something."""
    with_hours = {account.team for account in books.ledger.accounts}
    teams = (team for team in books.ledger.lines if team in with_hours or books.cents.of_team(team))
    return sorted(teams, key=lambda team: (team == IDLE, team == SHARED, team))


def _shares(books: CostAllocation, team: str) -> Iterator[tuple[str, int, bool]]:
    """Each with its cents, and whether all that it is a share of has a price."""
    cents, lines = books.cents, books.ledger.lines

    def whole(source: str) -> bool:
        return lines[team].fully_priced or source not in lines or lines[source].fully_priced

    if team == SHARED:
        yield "fixed", cents.fixed, True
        yield "spread", cents.shared.get(SHARED, 0) - sum(cents.shared.values()), whole(SHARED)
    else:
        yield "shared", cents.shared.get(team, 0), whole(SHARED)
        yield "idle", cents.idle.get(team, 0), whole(IDLE)


def _total_before(
    clusters: Sequence[tuple[CostAllocation, ExactCosts | None]],
    departed: Sequence[ExactCosts],
    currency: str,
) -> int | None:
    """To leave out a cluster that cannot be compared would show all its cost as growth."""
    earlier = [
        _comparable(books, before)
        for books, before in clusters
        if before and (before.has_cost or books.ledger.has_cost)
    ]
    earlier += [
        round_to_cents(gone) if gone.terms and gone.terms.currency == currency and not gone.unpriced else None
        for gone in departed
    ]
    return sum(cents.total for cents in earlier if cents) if earlier and all(earlier) else None


def _comparable(books: CostAllocation, before: ExactCosts | None) -> RoundedCosts | None:
    """Against a period that lacked more prices, or fewer, a change would show only that."""
    if before is None or not before.has_cost:
        return None
    now, then = (
        {(found.kind, found.instance_type, found.capacity_type) for found in ledger.unpriced}
        for ledger in (books.ledger, before)
    )
    return round_to_cents(before) if now == then else None


def _change(cents: int | None, previous: int | None) -> dict[str, Any]:
    change = cents / previous - 1 if cents is not None and previous else None
    return {"previous_total_cost": as_money(previous), "cost_change_fraction": change}


Ledgers = Sequence[tuple[str, ExactCosts]]  # With the cluster's name.

_PODS = {
    "fargate": ("Fargate pods", "Set `fargate_rates`."),
    "virtual": ("pods on virtual nodes", "Only Fargate pods whose provisioned size is known can be priced."),
    "no_node": (
        "pods with no known node",
        "They pay the mean rate of that day's priced nodes, and it had none.",
    ),
}


def unpriced_rows(ledgers: Ledgers) -> list[UnpricedRow]:
    return [
        UnpricedRow(cluster=name, **structs.asdict(found))
        for name, ledger in ledgers
        for found in ledger.unpriced
    ]


def cost_rules(ledgers: Ledgers) -> list[str]:
    """A sentence that holds for every priced cluster names none."""
    said = {name: list(_rules(ledger)) for name, ledger in ledgers if ledger.terms}
    sentences = (
        sentence if all(sentence in others for others in said.values()) else f"{name}: {sentence}"
        for name, sentences in said.items()
        for sentence in sentences
    )
    return list(dict.fromkeys(sentences))


def cost_notices(ledgers: Ledgers) -> Iterator[Notice]:
    currencies = {ledger.terms.currency for _, ledger in ledgers if ledger.terms}
    if len(currencies) > 1:
        message = (
            f"The clusters are priced in {join_names(currencies)}, so there is no total. Use one `currency`."
        )
        yield Notice("warning", "mixed_currencies", message)
    for name, ledger in ledgers:
        if currencies and not ledger.terms:
            message = f"{name} has no prices, so it is in no cost. Give its job the price settings."
            yield Notice("warning", "unpriced", message)
        if nodes := [found for found in ledger.unpriced if found.kind == "node"]:
            hours = number_text(sum(found.node_hours or 0 for found in nodes), 1)
            yield Notice(
                "warning",
                "unpriced",
                f"{name}: {hours} node-hours have no price and are in no cost ({join_names(map(_class_text, nodes))}). "
                "Add them to `prices`, or set `rates`.",
            )
        for kind, (what, hint) in _PODS.items():
            if found := [found.cpu_core_hours for found in ledger.unpriced if found.kind == kind]:
                message = f"{name}: {number_text(sum(found), 1)} core-hours of {what} are in no cost. {hint}"
                yield Notice("warning", "unpriced", message)


def _class_text(found: Unpriced) -> str:
    return f"{found.instance_type or 'no instance type'} {found.capacity_type or 'of unknown capacity type'}"


def _rules(ledger: ExactCosts) -> Iterator[str]:
    if (terms := ledger.terms) is None:
        return
    yield (
        f"A node's price is split over its pods' requests, weighting a core {terms.cpu_weight:g}, a GiB "
        f"{terms.memory_weight:g} and a GPU {terms.gpu_weight:g}. What nobody requested is idle."
    )
    if terms.spread_shared:
        yield "Shared namespaces and the fixed cost are spread over teams by each day's direct cost."
    if terms.spread_idle:
        yield "Idle cost is spread over teams by what they paid for the same resource that day."
    if ledger.no_node_rates:
        units = zip(ledger.no_node_rates, ("core", "GiB", "GPU"), strict=True)
        rates = ", ".join(f"{number_text(rate, 6)} a {unit}-hour" for rate, unit in units if rate is not None)
        yield (
            "Estimated Spark pods, and others with no known node, pay each day's mean node rate out of idle. "
            f"In {terms.currency}, that came to {rates}."
        )
