"""What a fleet's reporter does for every cluster, since those who only take snapshots do not."""

from functools import partial

from sqlalchemy import Connection

from report.history.clusters import Cluster, all_clusters, lock_cluster
from report.history.database import Database
from report.history.retention import prune
from report.settings import Settings
from report.steps.rules import bring_rules
from report.steps.storing import retention_of


def keep_up(history: Database, settings: Settings) -> None:
    """A transaction for each cluster: one that held them all would keep every writer waiting."""
    bring_rules(history, settings.model_copy(update={"cluster": None}))

    def tend(cluster: Cluster, connection: Connection) -> None:
        prune(connection, lock_cluster(connection, cluster), retention_of(settings))

    with history.read_transaction() as connection:
        clusters = [cluster for cluster in all_clusters(connection) if not cluster.retired]
    for cluster in clusters:
        history.write_transaction(partial(tend, cluster))
