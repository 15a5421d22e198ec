from tests.history.conftest import history  # noqa: F401
from tests.support.command import command  # noqa: F401
