"""Build claims, their volumes and the pods that mount them."""

from tests.support.billing import team_pod


def claim(name, gib=100, *, storage_class="gp3", phase="Bound", **metadata):
    return {
        "apiVersion": "v1",
        "kind": "PersistentVolumeClaim",
        "metadata": {"name": name, "namespace": "default", "uid": f"uid-{name}", **metadata},
        "spec": {
            "storageClassName": storage_class,
            "volumeName": f"pv-{name}",
            "accessModes": ["ReadWriteOnce"],
            "resources": {"requests": {"storage": "1Gi"}},
        },
        "status": {"phase": phase, "capacity": {"storage": f"{gib}Gi"}},
    }


def disk(claim_name, gib=100, *, phase="Bound", **source):
    return {
        "apiVersion": "v1",
        "kind": "PersistentVolume",
        "metadata": {"name": f"pv-{claim_name}", "uid": f"uid-pv-{claim_name}"},
        "spec": {
            "storageClassName": "gp3",
            "accessModes": ["ReadWriteOnce"],
            "capacity": {"storage": f"{gib}Gi"},
            "claimRef": {"namespace": "default", "name": claim_name},
            **(source or {"csi": {"driver": "ebs.csi.aws.com", "volumeHandle": f"vol-{claim_name}"}}),
        },
        "status": {"phase": phase},
    }


def mounts(*claims):
    """Return the part of a pod's spec that mounts the claims."""
    return {"volumes": [{"name": name, "persistentVolumeClaim": {"claimName": name}} for name in claims]}


def mounting(name, team, *claims, **fields):
    return team_pod(name, team, spec=mounts(*claims), **fields)
