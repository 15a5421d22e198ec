"""What we use of the `kubernetes` library.

Most of its import time goes to websockets, which we never use, and to OAuth packages that only the renewal of an
OIDC token needs. They load when they are first used.
"""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from types import ModuleType
from typing import Any

__all__ = [
    "ConfigException",
    "Configuration",
    "KubeConfigLoader",
    "KubeConfigMerger",
    "RESTClientObject",
    "load_incluster_config",
]


_PUT_OFF = ("oauthlib.oauth2", "requests_oauthlib", "kubernetes.stream", "kubernetes.dynamic")


class _StandIn(ModuleType):
    """Whoever holds one after the import reaches the real module through it."""

    def __getattr__(self, name: str) -> Any:
        if sys.modules.get(self.__name__) is not self:
            return getattr(import_module(self.__name__), name)
        if name == "OAuth2Session":  # The one name that the library takes at once.
            return lambda *arguments, **options: self.OAuth2Session(*arguments, **options)
        raise AttributeError(name)


@contextmanager
def _with_stand_ins() -> Iterator[None]:
    stand_ins = {name: _StandIn(name) for name in _PUT_OFF if name not in sys.modules}
    sys.modules.update(stand_ins)
    try:
        yield
    finally:
        for name in stand_ins:
            del sys.modules[name]


with _with_stand_ins():
    from kubernetes.client import Configuration
    from kubernetes.client.rest import RESTClientObject
    from kubernetes.config import ConfigException, load_incluster_config
    from kubernetes.config.kube_config import KubeConfigLoader, KubeConfigMerger
