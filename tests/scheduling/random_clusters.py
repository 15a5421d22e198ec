"""Small random clusters and pods, drawn from few enough values that their rules collide."""

from tests.support import builders

REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
HOST = "kubernetes.io/hostname"
NAMESPACES = {"apps": {"tier": "gold"}, "batch": {"tier": "silver"}, "other": {}}
NODE_LABELS = {"zone": "abc", "rack": "pq", "gen": ("3", "5", "7", "x")}
POD_LABELS = {"app": ("web", "db", "etl"), "rev": "12"}
TAINTS = ("t1", "t2")
EFFECTS = ("NoSchedule", "NoExecute", "PreferNoSchedule")


class RandomObjects:
    """Draws the nodes and pods of one cluster from a seeded generator."""

    def __init__(self, random, *, prefix):
        self.random = random
        self.node_names = [f"{prefix}-n{number}" for number in range(random.randint(3, 9))]

    def node(self, name):
        pick = self.random.choice
        allocatable = {
            "cpu": pick("2488"),
            "memory": pick(("4Gi", "8Gi", "16Gi")),
            "pods": pick(("4", "8", "12")),
        }
        allocatable |= self._pick_some({"nvidia.com/gpu": "12", "ephemeral-storage": ("10Gi",)}, 0.4)
        taints = [
            {"key": key, "value": pick(("", "u")), "effect": pick(EFFECTS)}
            for key in TAINTS
            if self._chance(0.15)
        ]
        spec = {"taints": taints, "unschedulable": self._chance(0.1)}
        labels = {HOST: name} | self._pick_some(NODE_LABELS, 0.85)
        return builders.node(name, allocatable=allocatable, labels=labels, spec=spec)

    def bound_pod(self, name):
        """Draw a pod that is already on a node, whatever its rules say."""
        pod = self.pod(name, rule_odds=0.5)
        pod["spec"]["nodeName"] = self.random.choice(self.node_names)
        return pod

    def pod(self, name, *, rule_odds=1.0):
        """Draw a pending pod. It may not preempt, so that the cluster changes only by binding."""
        labels = self._pick_some(POD_LABELS, 0.85)
        options = (
            (0.40, "tolerations", lambda: self._one_or_two(self._toleration)),
            (0.15, "nodeSelector", lambda: self._pick_some(NODE_LABELS, 0.4)),
            (0.15, "initContainers", lambda: [self._init_container(f"init{number}") for number in range(2)]),
            (0.50, "topologySpreadConstraints", lambda: self._spreads(labels)),
        )
        affinities = (
            (
                0.25,
                "nodeAffinity",
                lambda: {REQUIRED: {"nodeSelectorTerms": self._one_or_two(self._node_term)}},
            ),
            (0.20, "podAffinity", lambda: {REQUIRED: self._one_or_two(lambda: self._pod_term(labels))}),
            (0.25, "podAntiAffinity", lambda: {REQUIRED: self._one_or_two(lambda: self._pod_term(labels))}),
        )
        spec = {
            "containers": [self._container("app", 8080)],
            "priority": self.random.choice((0, 0, 10)),
            "preemptionPolicy": "Never",
            "affinity": {key: make() for odds, key, make in affinities if self._chance(odds * rule_odds)},
        } | {key: make() for odds, key, make in options if self._chance(odds * rule_odds)}
        namespace = self.random.choice(("apps", "apps", *NAMESPACES))
        pod = builders.pod(name, namespace=namespace, node=None, metadata={"labels": labels}, spec=spec)
        del pod["status"]
        return pod

    def _container(self, name, port):
        amounts = {"cpu": ("100m", "500m", "1", "1500m", "3"), "memory": ("256Mi", "1Gi", "1.1Gi", "5Gi")}
        wanted = self._pick_some(amounts, 0.8) | self._pick_some({"ephemeral-storage": ("6Gi",)}, 0.05)
        gpus = self._pick_some({"nvidia.com/gpu": "12"}, 0.06)
        fields = {}
        if self._chance(0.15):
            choices = {"protocol": ("TCP", "UDP"), "hostIP": ("0.0.0.0", "10.0.0.1", "10.0.0.2")}
            number = port + self.random.randint(0, 1) * 100
            fields["ports"] = [{"containerPort": number, "hostPort": number} | self._pick_some(choices, 0.4)]
        if self._chance(0.2):
            return builders.container(name, limits=wanted | gpus, **fields)
        return builders.container(name, requests=wanted, limits=gpus, **fields)

    def _init_container(self, name):
        return self._container(name, 8080) | ({"restartPolicy": "Always"} if self._chance(0.5) else {})

    def _toleration(self):
        key = self.random.choice((*TAINTS, *TAINTS, "node.kubernetes.io/unschedulable", ""))
        how = (
            {"operator": "Exists"} if not key or self._chance(0.5) else self._pick_some({"value": "uv"}, 0.7)
        )
        return {"key": key} | how | self._pick_some({"effect": EFFECTS}, 0.4)

    def _node_term(self):
        if self._chance(0.25):
            names = (*self.node_names, "gone")
            operators = ("In", "In", "In", "NotIn")
            pick = self.random.choice
            pins = self._one_or_two(
                lambda: {"key": "metadata.name", "operator": pick(operators), "values": [pick(names)]}
            )
            return {"matchFields": pins}
        if self._chance(0.2):
            rule = {"key": "gen", "operator": self.random.choice(("Gt", "Lt")), "values": ["5"]}
            return {"matchExpressions": [rule]}
        return (
            {}
            if self._chance(0.05)
            else {"matchExpressions": self._one_or_two(lambda: self._requirement(NODE_LABELS))}
        )

    def _pod_term(self, labels):
        term = {"topologyKey": self.random.choice((HOST, HOST, "zone", "rack"))}
        term |= self._label_selector(labels, self.random.choice(("matchLabelKeys", "mismatchLabelKeys")))
        if self._chance(0.2):
            term["namespaces"] = self.random.sample(list(NAMESPACES), self.random.randint(1, 2))
        if self._chance(0.2):
            tiers = {"matchExpressions": [self._requirement({"tier": ("gold", "silver")})]}
            term["namespaceSelector"] = self.random.choice(({}, tiers))
        return term

    def _spreads(self, labels):
        policies = dict.fromkeys(("nodeAffinityPolicy", "nodeTaintsPolicy"), ("Honor", "Ignore"))
        spreads = []
        for key in self.random.sample((HOST, "zone", "rack"), self.random.choice((1, 1, 2))):
            hard = {"whenUnsatisfiable": "DoNotSchedule"} | self._pick_some({"minDomains": (2, 3, 5)}, 0.35)
            spreads.append(
                {"topologyKey": key, "maxSkew": self.random.choice((1, 1, 2))}
                | (hard if self._chance(0.9) else {"whenUnsatisfiable": "ScheduleAnyway"})
                | self._label_selector(labels, "matchLabelKeys")
                | self._pick_some(policies, 0.4)
            )
        return spreads

    def _label_selector(self, labels, label_keys_field):
        if self._chance(0.05):
            return {}
        same_app = {"matchLabels": {"app": labels.get("app", "web")}}
        other = {"matchExpressions": [self._requirement({"app": POD_LABELS["app"]})]}
        selector = {} if self._chance(0.08) else self.random.choice((same_app, same_app, other))
        return {"labelSelector": selector} | ({label_keys_field: ["rev"]} if self._chance(0.2) else {})

    def _requirement(self, labels):
        key = self.random.choice(list(labels))
        operator = self.random.choice(("In", "In", "NotIn", "Exists", "DoesNotExist"))
        values = self.random.sample(list(labels[key]), self.random.randint(1, 2))
        return {"key": key, "operator": operator} | ({"values": values} if operator.endswith("In") else {})

    def _pick_some(self, choices, odds):
        return {key: self.random.choice(values) for key, values in choices.items() if self._chance(odds)}

    def _one_or_two(self, make):
        return [make() for _ in range(self.random.choice((1, 1, 2)))]

    def _chance(self, odds):
        return self.random.random() < odds
