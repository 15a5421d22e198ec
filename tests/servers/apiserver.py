"""What a test does to the real API server, as its administrator."""

import copy
import json
import secrets
import subprocess
from contextlib import contextmanager

import urllib3

from tests.servers.processes import program, running, wait_until

SYSTEM_NAMESPACES = {"default", "kube-system", "kube-public", "kube-node-lease"}
CRDS = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions"
RBAC = "rbac.authorization.k8s.io"
SET_BY_SERVER = ("uid", "resourceVersion", "creationTimestamp", "deletionTimestamp", "managedFields")


class ApiError(Exception):
    def __init__(self, status, message):
        super().__init__(f"{status}: {message}")
        self.status = status


class ApiServer:
    def __init__(self, *, url, token, ca_file, folder):
        self.url, self.token, self.ca_file, self.folder = url, token, ca_file, folder
        self.kubeconfig = self.write_kubeconfig({"token": token})
        self._pool = urllib3.PoolManager(ca_certs=str(ca_file), timeout=60, retries=False, maxsize=8)
        self._resources = {}
        self._namespaces = set(SYSTEM_NAMESPACES)
        self._created = []

    def request(self, method, path, body=None):
        """Return the decoded response, or raise ApiError. A PATCH is a JSON merge patch."""
        headers = {
            "Authorization": f"Bearer {self.token}",
            "Content-Type": "application/merge-patch+json" if method == "PATCH" else "application/json",
        }
        sent = None if body is None else json.dumps(body)
        answer = self._pool.request(method, self.url + path, body=sent, headers=headers)
        if answer.status >= 400:
            raise ApiError(answer.status, f"{method} {path}: {answer.data.decode()}")
        return answer.json() if "json" in answer.headers.get("Content-Type", "") else answer.data.decode()

    def get(self, target):
        """`target` is a path or an object."""
        return self.request("GET", self.path_of(target))

    def exists(self, target):
        try:
            self.get(target)
        except ApiError as error:
            if error.status != 404:
                raise
            return False
        return True

    def delete(self, target):
        """Deletes at once, since no kubelet would confirm a pod's end. `target` is a path or an object."""
        return self.request("DELETE", self.path_of(target), {"gracePeriodSeconds": 0})

    def create(self, item):
        """Stores any object with its status, and its namespace if need be. Returns it as stored."""
        item = copy.deepcopy(item)
        metadata = item["metadata"]
        for name in SET_BY_SERVER:
            metadata.pop(name, None)
        resource = self._resource(item)
        if item["kind"] == "Namespace":
            return self._put_namespace(metadata)
        if resource["namespaced"] and metadata.setdefault("namespace", "default") not in self._namespaces:
            self._put_namespace({"name": metadata["namespace"]})
        stored = self.request("POST", self._collection(item), item)
        self._created.append(self.path_of(stored))
        if item.get("status") and resource["has_status"] and item["kind"] != "Node":
            return self.request("PATCH", f"{self.path_of(stored)}/status", {"status": item["status"]})
        return stored

    def path_of(self, target):
        if isinstance(target, str):
            return target
        return f"{self._collection(target)}/{target['metadata']['name']}"

    def kubectl(self, *arguments, stdin=None):
        """Returns what it printed."""
        options = [f"--kubeconfig={self.kubeconfig}", f"--cache-dir={self.folder / secrets.token_hex(4)}"]
        command = [program("kubectl"), *options, *map(str, arguments)]
        done = subprocess.run(command, input=stdin, capture_output=True, text=True, check=False)
        assert done.returncode == 0, done.stderr
        return done.stdout

    def install_crd(self, group, kind, plural, versions=("v1",), *, scope="Namespaced"):
        schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
        served = [
            {"name": name, "served": True, "storage": name == versions[0], "schema": schema}
            for name in versions
        ]
        spec = {"group": group, "scope": scope, "names": {"kind": kind, "plural": plural}, "versions": served}
        # A group under k8s.io must say whether it is approved.
        annotations = {"api-approved.kubernetes.io": "unapproved, for tests"}
        metadata = {"name": f"{plural}.{group}", "annotations": annotations}
        self.request("POST", CRDS, {"metadata": metadata, "spec": spec})
        for version in versions:
            self._wait_for_discovery(f"/apis/{group}/{version}", plural, served=True)

    def write_kubeconfig(self, user, *, context="test", server=None):
        """`user` is a kubeconfig's user entry, such as {"token": ...}."""
        cluster = {"server": server or self.url, "certificate-authority": str(self.ca_file)}
        content = {
            "apiVersion": "v1",
            "kind": "Config",
            "current-context": context,
            "clusters": [{"name": context, "cluster": cluster}],
            "users": [{"name": context, "user": user}],
            "contexts": [{"name": context, "context": {"cluster": context, "user": context}}],
        }
        path = self.folder / f"kubeconfig-{secrets.token_hex(4)}"
        path.write_text(json.dumps(content))
        return path

    def service_account_token(self, rules):
        """A real token that is allowed what the ClusterRole `rules` say, from the moment it is returned."""
        name = f"test-{secrets.token_hex(4)}"
        # The cluster can tell when the role is in effect by a rule that no other role has.
        marker = {"apiGroups": ["tests.example"], "resources": [name], "verbs": ["get"]}
        rbac = {"apiVersion": f"{RBAC}/v1", "metadata": {"name": name}}
        account = self.create({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": name}})
        self.create(rbac | {"kind": "ClusterRole", "rules": [*rules, marker]})
        binding = {
            "kind": "ClusterRoleBinding",
            "roleRef": {"apiGroup": RBAC, "kind": "ClusterRole", "name": name},
            "subjects": [{"kind": "ServiceAccount", "name": name, "namespace": "default"}],
        }
        self.create(rbac | binding)
        question = {
            "user": f"system:serviceaccount:default:{name}",
            "resourceAttributes": {"group": "tests.example", "resource": name, "verb": "get"},
        }
        reviews = "/apis/authorization.k8s.io/v1/subjectaccessreviews"
        wait_until(lambda: self.request("POST", reviews, {"spec": question})["status"]["allowed"], "the role")
        return self.request("POST", f"{self.path_of(account)}/token", {"spec": {}})["status"]["token"]

    def service_account_kubeconfig(self, rules):
        return self.write_kubeconfig({"token": self.service_account_token(rules)})

    @contextmanager
    def scheduler(self):
        """A real kube-scheduler, for as long as the block lasts. Wait for its verdicts with `wait_until`."""
        options = [f"--kubeconfig={self.kubeconfig}", "--secure-port=0", "--leader-elect=false"]
        with running([program("kube-scheduler"), *options], log=self.folder / "kube-scheduler.log"):
            yield

    def is_ready(self):
        try:
            self.get("/readyz")
            return all(self.exists(f"/api/v1/namespaces/{name}") for name in SYSTEM_NAMESPACES)
        except (ApiError, urllib3.exceptions.HTTPError):
            return False

    def empty(self):
        """Back to a new cluster, with the same kube-system."""
        listed = ("/api/v1/pods", "/api/v1/resourcequotas", "/api/v1/nodes")
        found = [
            {"apiVersion": "v1", "kind": page["kind"].removesuffix("List"), **item}
            for page in map(self.get, listed)
            for item in page["items"]
        ]
        for path in dict.fromkeys([*map(self.path_of, found), *reversed(self._created)]):
            self._remove(path)
        for crd in self.get(CRDS)["items"]:
            self._remove_crd(crd)
        for namespace in self.get("/api/v1/namespaces")["items"]:
            self._reset_namespace(namespace["metadata"])
        self._resources, self._namespaces, self._created = {}, set(SYSTEM_NAMESPACES), []

    def _remove(self, path):
        try:
            if self.delete(path).get("metadata", {}).get("finalizers"):
                self.request("PATCH", path, {"metadata": {"finalizers": None}})
        except ApiError as error:
            if error.status != 404:
                raise

    def _remove_crd(self, crd):
        path, spec = f"{CRDS}/{crd['metadata']['name']}", crd["spec"]
        self.delete(path)
        wait_until(lambda: not self.exists(path), f"the end of {path}")
        for version in spec["versions"]:
            api = f"/apis/{spec['group']}/{version['name']}"
            self._wait_for_discovery(api, spec["names"]["plural"], served=False)

    def _wait_for_discovery(self, api, plural, *, served):
        def is_served():
            try:
                return any(each["name"] == plural for each in self.get(api)["resources"])
            except ApiError:
                return False

        def is_announced():
            groups = self.get("/apis")["groups"]
            return any(api == f"/apis/{each['groupVersion']}" for g in groups for each in g["versions"])

        wait_until(lambda: is_served() == served and is_announced() == self.exists(api), f"{plural} in {api}")

    def _reset_namespace(self, metadata):
        path = f"/api/v1/namespaces/{metadata['name']}"
        if metadata["name"] in SYSTEM_NAMESPACES:
            self.request("PUT", path, {"metadata": {"name": metadata["name"]}})
            return
        # No controller runs that would finish the deletion.
        ending = self.get(path) if "deletionTimestamp" in metadata else self.delete(path)
        self.request("PUT", f"{path}/finalize", ending | {"spec": {"finalizers": []}})

    def _put_namespace(self, metadata):
        path = f"/api/v1/namespaces/{metadata['name']}"
        self._namespaces.add(metadata["name"])
        if self.exists(path):
            return self.request("PATCH", path, {"metadata": metadata})
        return self.request("POST", "/api/v1/namespaces", {"metadata": metadata})

    def _resource(self, item):
        key = (item["apiVersion"], item["kind"])
        if key not in self._resources:
            api = "/api/v1" if key[0] == "v1" else f"/apis/{key[0]}"
            served = {each["name"]: each for each in self.get(api)["resources"]}
            name = next(name for name, each in served.items() if each["kind"] == key[1] and "/" not in name)
            self._resources[key] = served[name] | {"api": api, "has_status": f"{name}/status" in served}
        return self._resources[key]

    def _collection(self, item):
        resource = self._resource(item)
        namespace = item["metadata"].get("namespace", "default")
        scope = f"/namespaces/{namespace}" if resource["namespaced"] else ""
        return f"{resource['api']}{scope}/{resource['name']}"
