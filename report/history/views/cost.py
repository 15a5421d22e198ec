"""From a day's billed seconds and the stored prices to cost. Views and reports both run this, and nothing else.

The parts are common table expressions. They start from `days` (as in `billed_sql`), `held` (like
`daily_usage`) and `machines` (like `daily_nodes`). A rate is for one second of a millicore, a MiB or a GPU.
A cost is NULL where no price is known.

The public views of cost and real usage. Only a statement rounds to cents, once for its period.
"""

from collections.abc import Callable, Mapping

from report.accounting.team_rules import IDLE, SHARED
from report.history.schema import BILLED, MIB, SECONDS
from report.history.views.daily_usage import FARGATE, NO_NODE, RESOURCES
from report.history.views.dialect import SECONDS_PER_HOUR, Dialect, in_hours, real, summed
from report.history.views.teams import OWNER, team_joins

_BILLED = {
    r: f"COALESCE(u.{b}, u.{plain}, 0)" for r, b, plain in zip(RESOURCES, BILLED, SECONDS, strict=False)
}
_PER_HOUR = dict(zip(RESOURCES, SECONDS_PER_HOUR, strict=False))
_RATE_COLUMN = {"cpu": "core_hour", "memory": "gib_hour", "gpu": "gpu_hour"}
_SIZE = {
    "cpu": f"{real('k.cpu_allocatable_millis')} / 1000",
    "memory": f"{real('k.memory_allocatable_bytes')} / 1073741824",
    "gpu": real("k.gpu_allocatable"),
}


def with_costs(sql: Dialect, sources: Mapping[str, str], **more: str) -> str:
    """The start of a query that may read `node_costs`, `charges`, `fixed_costs` and `lines`."""
    parts = {
        **sources,
        "node_costs": _node_costs(),
        "node_days": _node_days(),
        "rates": _rates(sql),
        "charges": _charges("held", keys="u.day_id, u.class_id", no_gpus=f"{_BILLED['gpu']} = 0"),
        "fixed_costs": _fixed_costs(sql),
        "team_days": _team_days(),
        "pots": _pots(sql),
        "lines": _lines(sql),
        **more,
    }
    return "WITH " + ", ".join(f"{name} AS MATERIALIZED ({query})" for name, query in parts.items())


def run_charges_of(runs: str) -> str:
    """A run is a part of its owner's row in `held`, so it has a price only where that has."""
    with_gpus = (
        f"SELECT u.day_id, u.owner_id FROM held u WHERE u.class_id = {NO_NODE} AND {_BILLED['gpu']} > 0"
    )
    no_gpus = f"u.class_id <> {NO_NODE} OR (u.day_id, u.owner_id) NOT IN ({with_gpus})"
    return _charges(f"({runs})", keys="u.run_id", no_gpus=no_gpus)


def _charges(usage: str, *, keys: str, no_gpus: str) -> str:
    """Each row of `usage` with its team and its cost, in all and by resource."""
    priced = f"r.cpu IS NOT NULL AND (r.gpu IS NOT NULL OR {no_gpus})"
    cost = {r: f"{_BILLED[r]} * COALESCE(r.{r}, 0)" for r in RESOURCES}
    return f"""
        SELECT {keys}, d.cluster_id, {OWNER}, {", ".join(f"u.{name}" for name in SECONDS)},
            {_each(lambda r: f"CASE WHEN {priced} THEN {cost[r]} END AS {r}_cost")},
            CASE WHEN {priced} THEN {" + ".join(cost.values())} END AS cost,
            CASE WHEN {priced} THEN 1 ELSE 0 END AS priced
        FROM {usage} u JOIN days d ON d.id = u.day_id JOIN census_owners o ON o.id = u.owner_id
        {team_joins("d.starts_at")}
        LEFT JOIN rates r ON r.day_id = u.day_id AND r.class_id = u.class_id"""


def _each(column: Callable[[str], str], joint: str = ", ") -> str:
    return joint.join(map(column, RESOURCES))


def _price(name: str, kind: str, instance_type: str = "''", capacity_type: str = "''") -> str:
    return f"""census_prices {name} ON {name}.cluster_id = d.cluster_id AND {name}.kind = '{kind}'
        AND {name}.instance_type = {instance_type} AND {name}.capacity_type = {capacity_type}
        AND {name}.starts_at <= d.starts_at AND d.starts_at < {name}.ends_at"""


def _node_costs() -> str:
    """A node's price is split by the weights. Without a price of its own, it costs its size at the fallback rates."""
    own = "COALESCE(own.hourly, general.hourly)"
    weighted = _each(lambda r: f"b.{r}_weight * COALESCE({_SIZE[r]}, 0)", " + ")
    by_size = f"""{_SIZE["cpu"]} * fallback.core_hour + {_SIZE["memory"]} * fallback.gib_hour
        + CASE WHEN k.gpu_allocatable > 0 THEN {_SIZE["gpu"]} * fallback.gpu_hour ELSE 0 END"""

    def rate(r: str) -> str:
        return f"""CASE WHEN {own} IS NOT NULL THEN COALESCE({own} * b.{r}_weight / NULLIF({weighted}, 0), 0)
            WHEN {by_size} IS NOT NULL THEN COALESCE(fallback.{_RATE_COLUMN[r]}, 0) END / {_PER_HOUR[r]} AS {r},
            {real("x.seconds")} * COALESCE({_SIZE[r]}, 0) * {_PER_HOUR[r] // 3600} AS {r}_offered"""

    return f"""
        SELECT x.day_id, x.class_id, x.seconds, x.seconds_estimated, {_each(rate)},
            COALESCE({own}, {by_size}) * {real("x.seconds")} / 3600 AS cost
        FROM machines x JOIN days d ON d.id = x.day_id JOIN census_node_classes k ON k.id = x.class_id
        LEFT JOIN census_terms b ON b.cluster_id = d.cluster_id
        LEFT JOIN {_price("own", "node", "LOWER(k.instance_type)", "k.capacity_type")}
        LEFT JOIN {_price("general", "node", "LOWER(k.instance_type)")}
        LEFT JOIN {_price("fallback", "rates")}
        WHERE NOT k.is_virtual"""


def _node_days() -> str:
    sums = _each(
        lambda r: (
            f"""SUM({r} * {r}_offered) AS {r}_cost,
            SUM(CASE WHEN cost IS NOT NULL THEN {r}_offered END) AS {r}_offered"""
        )
    )
    return f"""SELECT day_id, SUM(cost) AS cost, MIN(CASE WHEN cost IS NULL THEN 0 ELSE 1 END) AS priced, {sums}
        FROM node_costs GROUP BY day_id"""


def _rates(sql: Dialect) -> str:
    """Pods with no node pay the day's mean rate of the priced nodes, or less if that would exceed what was idle."""
    sums = _each(
        lambda r: (
            f"""COALESCE(SUM({_BILLED[r]} * c.{r}), 0) AS {r}_paid,
            SUM(CASE WHEN u.class_id = {NO_NODE} THEN {_BILLED[r]} ELSE 0 END) AS {r}_unplaced"""
        )
    )

    def mean_rate(r: str) -> str:
        idle = sql.greatest(f"n.{r}_cost - p.{r}_paid", "0")
        return f"""CASE WHEN n.{r}_offered > 0 THEN CASE WHEN p.{r}_unplaced * n.{r}_cost / n.{r}_offered > {idle}
            THEN {idle} / p.{r}_unplaced ELSE n.{r}_cost / n.{r}_offered END END"""

    return f"""
        SELECT day_id, class_id, cpu, memory, gpu FROM node_costs
        UNION ALL SELECT n.day_id, {NO_NODE}, {_each(mean_rate)} FROM node_days n JOIN (
            SELECT u.day_id, {sums} FROM held u
            LEFT JOIN node_costs c ON c.day_id = u.day_id AND c.class_id = u.class_id GROUP BY u.day_id
        ) p ON p.day_id = n.day_id
        UNION ALL SELECT d.id, {FARGATE}, {_each(lambda r: f"f.{_RATE_COLUMN[r]} / {_PER_HOUR[r]}")}
        FROM days d JOIN {_price("f", "fargate")}"""


def _fixed_costs(sql: Dialect) -> str:
    """Over the same stretch as the hours: from the first whole snapshot to the last."""
    seconds = (
        f"{sql.least('d.ends_at', 'c.last_whole_at')} - {sql.greatest('d.starts_at', 'c.first_whole_at')}"
    )
    return f"""
        SELECT d.id AS day_id, f.hourly * ({seconds}) / 3600 AS cost
        FROM days d JOIN census_clusters c ON c.id = d.cluster_id JOIN {_price("f", "fixed")}
        WHERE c.first_whole_at IS NOT NULL AND {seconds} > 0"""


def _team_days() -> str:
    """The costs by resource are those paid towards nodes, by which idle is spread."""
    on_nodes = _each(
        lambda r: f"COALESCE(SUM(CASE WHEN class_id <> {FARGATE} THEN {r}_cost END), 0) AS {r}_cost"
    )
    return f"""SELECT day_id, team, {summed(SECONDS)}, SUM(cost) AS cost, {on_nodes}, MIN(priced) AS priced
        FROM charges GROUP BY day_id, team"""


def _pots(sql: Dialect) -> str:
    """What a day has to spread, and the sums by which it is."""

    def left_over(cost: str, paid: str) -> str:
        return sql.greatest(f"COALESCE({cost}, 0) - COALESCE({paid}, 0)", "0")

    of_teams = f"CASE WHEN team <> '{SHARED}' THEN {{}} END"
    return f"""
        SELECT d.id AS day_id, n.cost AS node_cost, n.priced AS nodes_priced, f.cost AS fixed_cost, b.currency,
            CASE WHEN b.spread_idle AND n.priced = 0 OR b.spread_shared AND t.shared_priced = 0 THEN 0 ELSE 1 END
                AS spread_priced,
            COALESCE(t.shared_cost + f.cost, t.shared_cost, f.cost) AS shared,
            CASE WHEN b.spread_shared AND t.teams_cost > 0 THEN t.teams_cost END AS shared_basis,
            {left_over("n.cost", _each(lambda r: f"t.{r}_paid", " + "))} AS idle,
            {_each(lambda r: f"{left_over(f'n.{r}_cost', f't.{r}_paid')} AS {r}_idle")},
            {_each(lambda r: f"CASE WHEN b.spread_idle AND t.teams_{r} > 0 THEN t.teams_{r} END AS {r}_basis")}
        FROM days d LEFT JOIN census_terms b ON b.cluster_id = d.cluster_id
        LEFT JOIN node_days n ON n.day_id = d.id LEFT JOIN fixed_costs f ON f.day_id = d.id
        LEFT JOIN (
            SELECT day_id, SUM({of_teams.format("cost")}) AS teams_cost,
                SUM(CASE WHEN team = '{SHARED}' THEN cost END) AS shared_cost,
                MIN(CASE WHEN team = '{SHARED}' THEN priced END) AS shared_priced,
                {_each(lambda r: f"SUM({r}_cost) AS {r}_paid, SUM({of_teams.format(f'{r}_cost')}) AS teams_{r}")}
            FROM team_days GROUP BY day_id
        ) t ON t.day_id = d.id"""


def _lines(sql: Dialect) -> str:
    """A day's statement. What is not spread, or has no team to go to, stays in a line of its own.

    A cost times 0 is 0 where it is known, and NULL where it is not.
    """
    seconds = ", ".join(f"t.{name}" for name in SECONDS)
    idle_share = _each(lambda r: f"COALESCE(p.{r}_idle * t.{r}_cost / p.{r}_basis, 0)", " + ")
    idle_spread = _each(lambda r: f"CASE WHEN p.{r}_basis > 0 THEN p.{r}_idle ELSE 0 END", " + ")
    return f"""
        SELECT t.day_id, t.team, {seconds}, t.cost AS direct_cost,
            t.cost * COALESCE(p.shared / p.shared_basis, 0) AS shared_cost,
            CASE WHEN t.cost IS NOT NULL THEN {idle_share} END AS idle_cost, t.priced * p.spread_priced AS priced
        FROM team_days t JOIN pots p ON p.day_id = t.day_id WHERE t.team <> '{SHARED}'
        UNION ALL
        SELECT p.day_id, '{SHARED}', {", ".join(f"COALESCE(t.{name}, 0)" for name in SECONDS)}, p.shared * 0,
            p.shared * CASE WHEN p.shared_basis > 0 THEN 0 ELSE 1 END, p.shared * 0, COALESCE(t.priced, 1)
        FROM pots p LEFT JOIN team_days t ON t.day_id = p.day_id AND t.team = '{SHARED}'
        WHERE t.team IS NOT NULL OR p.fixed_cost IS NOT NULL
        UNION ALL
        SELECT p.day_id, '{IDLE}', {", ".join("0" for _ in SECONDS)}, p.node_cost * 0, p.node_cost * 0,
            p.node_cost * 0 + {sql.greatest(f"p.idle - ({idle_spread})", "0")}, p.nodes_priced
        FROM pots p WHERE p.currency IS NOT NULL AND p.nodes_priced IS NOT NULL"""


_HOURS = in_hours(f"SUM(x.{name})" for name in SECONDS)
_OF_DAY = """JOIN census_days d ON d.id = x.day_id JOIN census_clusters c ON c.id = d.cluster_id
    LEFT JOIN census_terms b ON b.cluster_id = c.id"""
_HEAD = "c.name AS cluster, d.day, d.sealed AS final"
_COSTS = ("direct_cost", "shared_cost", "idle_cost")


def _tidy(cost: str) -> str:
    """Ten decimals: without the doubles' noise, and still fit to be added up."""
    return f"ROUND(({cost}) * 1e10) / 1e10"


def cost_views(sql: Dialect) -> dict[str, str]:
    def all_of(subject: str) -> str:
        return f"SELECT * FROM census_daily_{subject} UNION ALL SELECT * FROM census_unsealed_{subject}"

    def fully_priced(condition: str) -> str:
        return f"CASE WHEN b.currency IS NOT NULL THEN {condition} END AS fully_priced"

    days = """SELECT d.id, d.cluster_id, d.starts_at, d.ends_at FROM census_days d
        JOIN census_clusters c ON c.id = d.cluster_id WHERE d.starts_at >= c.daily_kept_from"""
    sources = {"days": days, "held": all_of("usage"), "machines": all_of("nodes")}
    costs = with_costs(sql, sources)
    run_charges = run_charges_of(all_of("runs"))
    cost = f"b.currency, {_tidy('SUM(x.cost)')} AS cost, {fully_priced('MIN(x.priced) = 1')}"
    owner = "x.namespace, x.team, x.workload_kind, x.workload"
    return {
        "daily_costs": f"""{costs}
            SELECT {_HEAD}, {owner}, {_HOURS}, {cost} FROM charges x {_OF_DAY}
            GROUP BY c.name, d.day, d.sealed, b.currency, {owner}""",
        "daily_chargeback": f"""{costs}
            SELECT {_HEAD}, x.team, {in_hours(real(f"x.{name}") for name in SECONDS)}, b.currency,
                {", ".join(f"{_tidy(f'x.{name}')} AS {name}" for name in _COSTS)},
                {_tidy(" + ".join(f"x.{name}" for name in _COSTS))} AS total_cost,
                {fully_priced("x.priced = 1")}
            FROM lines x {_OF_DAY}""",
        "daily_node_costs": f"""{costs}
            SELECT {_HEAD}, k.pool, k.instance_type, k.capacity_type, {real("x.seconds")} / 3600 AS node_hours,
                b.currency, {_tidy("x.cost")} AS cost, {_tidy("x.cpu * 1000 * 3600")} AS core_hour,
                {_tidy("x.memory * 1024 * 3600")} AS gib_hour,
                CASE WHEN k.gpu_allocatable > 0 THEN {_tidy("x.gpu * 3600")} END AS gpu_hour
            FROM node_costs x {_OF_DAY} JOIN census_node_classes k ON k.id = x.class_id""",
        "spark_run_costs": f"""{with_costs(sql, sources, run_charges=run_charges)}
            SELECT c.name AS cluster, {owner}, r.name, r.run_id, {_HOURS}, {cost}
            FROM run_charges x JOIN census_runs r ON r.id = x.run_id JOIN census_clusters c ON c.id = x.cluster_id
            LEFT JOIN census_terms b ON b.cluster_id = c.id
            GROUP BY c.name, b.currency, r.id, {owner}""",
        "daily_real_usage": f"""
            SELECT c.name AS cluster, d.day, o.namespace, o.workload_kind, o.workload, {measured_columns()}
            FROM census_daily_measurements x {_OF_DAY} JOIN census_owners o ON o.id = x.owner_id
            GROUP BY c.name, d.day, o.namespace, o.workload_kind, o.workload""",
    }


def measured_columns() -> str:
    """Over the measurements `x` of one workload or run."""
    return f"""SUM(x.sample_count) AS sample_count,
        SUM(x.cpu_used) / SUM(x.sample_count) / 1000 AS mean_cpu_usage_cores,
        ROUND(SUM(x.memory_used) / SUM(x.sample_count) * {MIB}) AS mean_memory_usage_bytes,
        MAX(x.cpu_peak) / 1000 AS peak_cpu_usage_cores, MAX(x.memory_peak) * {MIB} AS peak_memory_usage_bytes,
        SUM(x.cpu_compared) / NULLIF(SUM(x.cpu_requested), 0) AS cpu_efficiency,
        SUM(x.memory_compared) / NULLIF(SUM(x.memory_requested), 0) AS memory_efficiency"""
