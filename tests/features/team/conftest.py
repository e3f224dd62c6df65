import pytest

from tests.support import lines
from tests.support.team import Session


@pytest.fixture
def start(home, fake, sending):
    def session(name=lines.SESSION, **variables):
        return Session(home, name, env=fake.env(**variables))

    return session
