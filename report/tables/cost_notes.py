"""What a statement says beside its figures: how they were worked out, and what has no price."""

from collections.abc import Iterator, Sequence

from msgspec import structs

from report.accounting.statement import ExactCosts, Unpriced
from report.notices import Notice
from report.tables.usage import UnpricedRow
from report.units import join_names, number_text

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
